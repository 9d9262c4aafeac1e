"""NVVM IR to PTX through NVIDIA's libNVVM."""

from __future__ import annotations

import ctypes
import functools
from pathlib import Path
from typing import Any

from hatch_kernels.diagnostics import BuildError
from hatch_kernels.manifest import Architecture

FIRST_MODERN_SM = 100  # below it, libNVVM reads the dialect of LLVM 7


class NvvmError(Exception):
    """libNVVM did not compile the IR. The argument is its log."""


@functools.cache
def _load(path: Path) -> ctypes.CDLL:
    # By its path, since a bare name could silently find another toolkit's.
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise BuildError(
            f"cannot load libNVVM: {error}", help='reinstall it, or set backend = "llvm"'
        ) from None
    versions = [ctypes.c_int() for _ in range(4)]
    library.nvvmIRVersion(*map(ctypes.byref, versions))
    if versions[0].value < 2:
        raise BuildError(f"{path} is older than CUDA 12", help='use a later toolkit, or set backend = "llvm"')
    return library


def compile_ir(
    text: str, architecture: Architecture, *, library: Path, libdevice: Path, fast_math: bool, lineinfo: bool
) -> str:
    nvvm, program = _load(library), ctypes.c_void_p()

    def fetch(what: str) -> str:
        size = ctypes.c_size_t()
        getattr(nvvm, f"nvvmGet{what}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value + 1)
        getattr(nvvm, f"nvvmGet{what}")(program, buffer)
        return buffer.value.decode(errors="replace")

    def call(function: Any, *arguments: object) -> None:
        if status := function(*arguments):
            raise NvvmError(fetch("ProgramLog").strip() or f"{function.__name__} gave error {status}")

    flags = [f"-arch={architecture}".replace("sm_", "compute_"), "-opt=3"]
    flags += ["-ftz=1", "-prec-div=0", "-prec-sqrt=0"] if fast_math else []
    flags += ["-generate-line-info"] if lineinfo else []
    options = (ctypes.c_char_p * len(flags))(*(flag.encode() for flag in flags))
    call(nvvm.nvvmCreateProgram, ctypes.byref(program))
    try:
        source = text.encode()
        call(nvvm.nvvmAddModuleToProgram, program, source, ctypes.c_size_t(len(source)), b"kernels")
        call(nvvm.nvvmVerifyProgram, program, len(options), options)  # before libdevice, which can fail it
        if "__nv_" in text:
            code = libdevice.read_bytes()
            call(nvvm.nvvmLazyAddModuleToProgram, program, code, ctypes.c_size_t(len(code)), b"libdevice")
        call(nvvm.nvvmCompileProgram, program, len(options), options)
        return fetch("CompiledResult")
    finally:
        nvvm.nvvmDestroyProgram(ctypes.byref(program))
