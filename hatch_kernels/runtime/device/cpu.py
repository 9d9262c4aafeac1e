"""Runs the CPU target: compiles each body at its first launch, and calls the image's scheduler."""

from __future__ import annotations

import ctypes
import io
import math
import os
import re
import sys
import threading
import zipfile
from typing import Any

import llvmlite.binding as llvm

from ... import manifest
from ..errors import KernelError

Shape = tuple[int, int, int]

_ALIGN = 128
_SchedulerFunction = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_WORDS: dict[str, Any] = {
    "%lld": ctypes.c_int64,
    "%llu": ctypes.c_uint64,
    "%f": ctypes.c_double,
    "%+f": ctypes.c_double,
}


class _LaunchRecord(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int64) for name in manifest.CPU_LAUNCH)


class _ZeroedBytes:
    """Zeroed bytes that suit any type."""

    def __init__(self, size: int) -> None:
        self.buffer = ctypes.create_string_buffer(size + _ALIGN)
        self.address = manifest.round_up(ctypes.addressof(self.buffer), _ALIGN)


def _print(template: bytes, words: int) -> None:
    """A kernel's print goes through sys.stdout, so that notebooks and tests see it."""
    places = iter(range(words, words + 8 * len(template), 8))

    def show(match: re.Match[str]) -> str:
        if match[0] == "%%":
            return "%"
        if match[0] == "%s":
            return (ctypes.c_char_p.from_address(next(places)).value or b"").decode()
        return str(match[0].replace("ll", "") % _WORDS[match[0]].from_address(next(places)).value)

    sys.stdout.write(re.sub(r"%(?:%|s|ll[du]|\+?f)", show, template.decode()))


_PRINTER = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_void_p)(_print)

# A fork waits for it, or the child could find llvmlite's own lock held by a thread that it lacks.
_compiling = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
    )


class CpuModule:
    def __init__(self, code: bytes, module: manifest.Module) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(code))
        self._compiled: dict[str, int] = {}  # addresses
        self._variables = {
            variable.symbol: _ZeroedBytes(math.prod(variable.shape) * manifest.size_of(variable.element))
            for variable in module.variables
        }
        addresses = [memory.address for memory in self._variables.values()]
        self._addresses = (ctypes.c_int64 * len(addresses))(*addresses)

    def variable_address(self, symbol: str) -> int:
        return self._variables[symbol].address

    def load(self, symbol: str) -> None:
        if manifest.CPU_ENTRY_PREFIX + symbol in self._compiled:
            return
        with _compiling:
            for name in (manifest.CPU_SCHEDULER, manifest.CPU_ENTRY_PREFIX + symbol):
                if name not in self._compiled:
                    self._compiled[name] = _compile(self._archive.read(f"{name}.bc"), name)

    def launch(
        self,
        entry: manifest.Entry,
        symbol: str,
        arguments: bytes,
        grid: Shape,
        block: Shape,
        shared_bytes: int,
    ) -> tuple[manifest.Check, str] | None:
        """Run one body on the whole grid. If a check fails, return it with a description of where."""
        self.load(symbol)
        schedule = _SchedulerFunction(self._compiled[manifest.CPU_SCHEDULER])
        packed = _ZeroedBytes(len(arguments))
        ctypes.memmove(packed.address, arguments, len(arguments))
        launch = _LaunchRecord(*grid, *block, shared_bytes, entry.contract.cooperative)
        launch.step = self._compiled[manifest.CPU_ENTRY_PREFIX + symbol]
        launch.arguments = packed.address
        launch.variables = ctypes.addressof(self._addresses)
        launch.printer = ctypes.cast(_PRINTER, ctypes.c_void_p).value
        schedule(ctypes.byref(launch))
        scratch = _ZeroedBytes(launch.memory_bytes)
        launch.memory = scratch.address
        schedule(ctypes.byref(launch))
        if not launch.check:
            return None
        check = entry.checks[launch.check - 1]
        values = f"index {launch.index}, length {launch.extent}, " if check.kind == "index" else ""
        return check, f"{values}in block {_place(launch.block, grid)}, thread {_place(launch.thread, block)}"


def _place(rank: int, shape: Shape) -> Shape:
    return rank % shape[0], rank // shape[0] % shape[1], rank // (shape[0] * shape[1])


# They own the code. None is ever dropped: llvmlite would free its context first, and then crash.
_engines: list[llvm.ExecutionEngine] = []


def _compile(code: bytes, name: str) -> int:
    """The address of the function with that name."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(opt=2, jit=True)
    try:
        module = llvm.parse_bitcode(code, llvm.create_context())
    except RuntimeError as error:  # the file is whole, so a later LLVM wrote it
        reason = " ".join(str(error).split())
        raise KernelError(f"this llvmlite cannot read the CPU target's code ({reason}): upgrade it") from None
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    passes.getModulePassManager().run(module, passes)
    engine = llvm.create_mcjit_compiler(module, machine)
    _engines.append(engine)
    # A call that the engine cannot resolve would crash the process.
    for function in module.functions:
        is_external = function.is_declaration and not function.name.startswith("llvm.")
        if is_external and not llvm.address_of_symbol(function.name):
            engine.add_module(llvm.parse_assembly(_through_double(function), llvm.create_context()))
    engine.finalize_object()
    return int(engine.get_function_address(name))


def _through_double(function: llvm.ValueRef) -> str:
    """IR for a float function, from the double one. Windows has some, such as hypotf, only in headers."""
    double = function.name.removesuffix("f")
    if not llvm.address_of_symbol(double):
        raise KernelError(f"this machine's C library has no '{function.name}', which the CPU target needs")
    types = [str(argument.type) for argument in function.arguments]
    wide = ["double" if kind == "float" else kind for kind in types]
    casts = ["fpext" if kind == "float" else "bitcast" for kind in types]
    places = range(len(types))
    return f"""
        declare double @{double}({", ".join(wide)}) nobuiltin
        define float @{function.name}({", ".join(f"{types[i]} %a{i}" for i in places)}) {{
            {" ".join(f"%b{i} = {casts[i]} {types[i]} %a{i} to {wide[i]}" for i in places)}
            %wide = call double @{double}({", ".join(f"{wide[i]} %b{i}" for i in places)})
            %result = fptrunc double %wide to float
            ret float %result
        }}"""
