"""Makes the CPU target's image from a module's typed entries."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence

import llvmlite.binding as llvm

from hatch_kernels.compiler.ir.tree import Function
from hatch_kernels.compiler.targets.cpu import image, scheduler
from hatch_kernels.compiler.targets.cpu.lowering import lower_entry, lower_scheduler
from hatch_kernels.compiler.targets.entries import TypedEntry
from hatch_kernels.manifest import CPU_ENTRY_PREFIX, CPU_SCHEDULER, Image, Module


def lower_module(
    module: Module, entries: Sequence[TypedEntry], type_kernel: Callable[[object], Function]
) -> dict[str, str]:
    """Each function's IR, by name. `type_kernel` types the scheduler, which is in the kernel language."""
    texts = {CPU_SCHEDULER: _scheduler(type_kernel)}
    for entry in entries:
        for record, tree in entry.bodies(entry.cpu) if entry.cpu else ():
            texts[CPU_ENTRY_PREFIX + record.symbol] = lower_entry(record, tree, module.variables)
    return texts


@functools.cache
def _scheduler(type_kernel: Callable[[object], Function]) -> str:
    return lower_scheduler(type_kernel(scheduler.schedule))


def image_of(module: Module, texts: Mapping[str, str]) -> tuple[Image, bytes]:
    """Bitcode, unlike text, stays readable by later LLVMs. It is optimised on the machine that runs it."""
    members = {}
    for name, text in texts.items():
        with llvm.create_context() as context, llvm.parse_assembly(text, context) as parsed:
            parsed.verify()
            members[f"{name}.bc"] = parsed.as_bitcode()
    return image.pack(module, members)
