"""LLVM IR to PTX through llvmlite's NVPTX target: link libdevice, optimise, emit."""

from __future__ import annotations

import contextlib
import functools
from pathlib import Path

import llvmlite.binding as llvm

from hatch_kernels.manifest import Architecture

TRIPLE = "nvptx64-nvidia-cuda"

_FLUSH_TO_ZERO = '!llvm.module.flags = !{!0}\n!0 = !{i32 4, !"nvvm-reflect-ftz", i32 1}'


class InvalidIR(Exception):
    """LLVM's parser, linker or verifier refused the IR. The argument is its message."""


@functools.cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    # Without this, libdevice's own square roots silently become approximate.
    llvm.set_option("hatch-kernels", "--nvvm-reflect-add=__CUDA_PREC_SQRT=1")
    # By default a loop is not unrolled if working out its length takes a few instructions.
    llvm.set_option("hatch-kernels", "--scev-cheap-expansion-budget=16")
    # A short loop, such as one over a filter's taps, spends most of its time in the remainder loop.
    llvm.set_option("hatch-kernels", "--unroll-remainder")
    # Otherwise `a and b` stays two branches, around which ptxas predicates no load.
    llvm.set_option("hatch-kernels", "--bonus-inst-threshold=8")
    # It splits a wide load, whose parts are then merged with the narrow loads of the unaligned case.
    llvm.set_option("hatch-kernels", "--disable-vector-combine")


def _machine(architecture: Architecture) -> llvm.TargetMachine:
    _initialize()
    # LLVM refuses a PTX version older than the architecture, and picks that oldest one by itself.
    # Up to sm_87 that is too old for parameters that are read in place.
    features = "+ptx77" if architecture.sm <= 87 else ""
    target = llvm.Target.from_triple(TRIPLE)
    return target.create_target_machine(cpu=str(architecture), features=features, opt=3)


@functools.cache
def data_layout() -> str:
    return str(_machine(Architecture(75)).target_data)


def compile_ir(
    text: str, architecture: Architecture, *, libdevice: Path | None, fast_math: bool = False
) -> str:
    """Return PTX. LLVM may abort the process on IR that it cannot select, so call this in a worker."""
    machine = _machine(architecture)
    with contextlib.ExitStack() as owned:
        # Closed in order: left to the cycle collector, a context could be freed before its module.
        context = owned.enter_context(llvm.create_context())
        try:
            # The parser takes default alignments from the layout, so it must come first.
            module = llvm.parse_assembly(f'target datalayout = "{data_layout()}" {text}', context)
            owned.enter_context(module)
            module.triple, module.data_layout = TRIPLE, data_layout()
            module.verify()
            if libdevice and any(f.is_declaration and f.name.startswith("__nv_") for f in module.functions):
                _link_libdevice(module, libdevice, context, fast_math)
        except RuntimeError as error:
            raise InvalidIR(str(error)) from None
        passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
        passes.getModulePassManager().run(module, passes)
        ptx: str = machine.emit_assembly(module)
        return ptx


def _link_libdevice(module: llvm.ModuleRef, path: Path, context: llvm.ContextRef, fast_math: bool) -> None:
    library = llvm.parse_bitcode(path.read_bytes(), context)
    parts = [library, llvm.parse_assembly(_FLUSH_TO_ZERO, context)] if fast_math else [library]
    names = set()
    for function in library.functions:
        if not function.is_declaration and function.linkage == llvm.Linkage.external:
            function.linkage = "linkonce_odr"  # so that the linker takes only what is called
            names.add(function.name)
    for part in parts:
        part.triple, part.data_layout = TRIPLE, data_layout()
        module.link_in(part)
    for function in module.functions:
        if function.name in names and function.linkage == llvm.Linkage.linkonce_odr:
            function.linkage = "internal"
