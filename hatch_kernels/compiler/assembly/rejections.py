"""Explain a refusal by ptxas in the terms of the source: which kernel, whose fault, and what to do."""

from __future__ import annotations

import re

from hatch_kernels.compiler.records import Source, Translation, Unit
from hatch_kernels.compiler.toolkit import ptx
from hatch_kernels.compiler.toolkit.ptxas import Diagnostic, Rejected
from hatch_kernels.diagnostics import BuildError, InternalError
from hatch_kernels.manifest import Architecture

_SHOWN = 5


def explain(
    rejection: Rejected, source: Source, translation: Translation, unit: Unit, target: Architecture
) -> BuildError:
    first = rejection.diagnostics[0]
    module, is_generated = translation.module, translation.ptx_author == "hatch-kernels"
    names = {
        symbol: kernel.name
        for kernel in module.kernels
        for entry in kernel.entries
        for symbol in entry.symbols
    }
    symbol = _culprit(first, unit, names)
    subject = f"kernel '{names[symbol]}' in {source.label}" if symbol else source.label
    message = f"{subject} does not assemble for {target}"
    words = messages = list(dict.fromkeys(diagnostic.message for diagnostic in rejection.diagnostics))
    if symbol:  # both bodies may have the same fault
        own = {each for each, name in names.items() if name == names[symbol]}
        pattern = "|".join(map(re.escape, sorted(own, key=len, reverse=True)))
        messages = [re.sub(pattern, names[symbol], text) for text in words]
    notes = [f"ptxas: {text}" for text in dict.fromkeys(messages)][:_SHOWN]
    remedy = _remedy(" ".join(words[:_SHOWN]), source, is_generated)

    if translation.ptx_author == "user":
        return BuildError(message, source.span_at(first.line), notes, remedy)
    if statement := _inline_statement(unit.ptx, first.line):
        notes.append(f"in the inline PTX: {statement}")
        return BuildError(message, None, notes, remedy or "correct the inline PTX")
    if is_generated and not remedy:
        return InternalError(message, None, notes)
    return BuildError(message, None, notes, remedy)


def _culprit(diagnostic: Diagnostic, unit: Unit, names: dict[str, str]) -> str | None:
    suspects: list[str | None] = re.findall(r"'([^']+)'", diagnostic.message)
    if diagnostic.line:
        suspects.insert(0, ptx.entry_at(unit.ptx, diagnostic.line))
    if len({names.get(symbol, symbol) for symbol in unit.entries}) == 1:
        suspects.append(unit.entries[0])
    return next((symbol for symbol in suspects if symbol in names), None)


def _remedy(words: str, source: Source, is_generated: bool) -> str | None:
    def ask_for(sm: str) -> str:
        if is_generated:
            return f"give the kernel @kernel(min_sm={sm})"
        return f"set {source.table}.min-sm = {sm}"

    # libcu++ marks an instruction that the target lacks by calling a function that does not exist.
    floors = r"(?:requires \.target sm_|_is_not_supported_before_SM_)(\d+)(?: or higher|__)"
    if needed := [int(sm) for sm in re.findall(floors, words)]:
        return f"{ask_for(str(max(needed)))}, so that it is built only for GPUs that can run it"
    if re.search(
        r"not supported on \.target|requires \.target|cannot be compiled for arch|_supported_.*SM_", words
    ):
        return f"""name the architecture that has this instruction: {ask_for('"90a"')}, for example"""
    if "too much shared data" in words:
        return "static shared memory is limited to 48 KiB: use less, or use dynamic shared memory"
    if "too much parameter space" in words:
        return "pass large values in arrays"
    if "too much" in words:
        return "use less of that memory, or pass the data in an array"
    if "Unresolved extern" in words and not is_generated:
        return (
            "each source is compiled on its own, so define the function in it or in a file that it includes"
        )
    return None


def _inline_statement(text: str, line: int | None) -> str | None:
    """The statement at this line of the PTX, if a compiler copied it from inline assembly."""
    lines = text.split("\n")
    if not line or line > len(lines):
        return None
    # After a syntax error ptxas may point past the statement, so look from the line before.
    for start in (line - 1, line - 2, line - 3):
        marks = re.findall(r"// (begin|end) inline asm", "\n".join(lines[: start + 1]))
        if marks and marks[-1] == "begin":
            return lines[start].strip()
    return None
