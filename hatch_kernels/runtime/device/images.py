"""Chooses the image that serves each entry on a device, and loads it once."""

from __future__ import annotations

import functools
import importlib
import threading
from collections.abc import Callable
from typing import Any

from ...manifest import Architecture, Entry, Image, Module
from ..errors import DriverError, KernelError
from . import devices, driver
from .devices import Current
from .functions import LoadedEntry
from .shared import after_fork

# The driver cannot use this image, but may take another.
_UNUSABLE_IMAGE = frozenset(
    {
        *(200, 209, 300),  # invalid image, no binary for the GPU, invalid source: it is too new, or foreign
        *(218, 221, 222, 223),  # invalid PTX, no PTX compiler, unsupported PTX version, compilation disabled
        *(302, 303, 500),  # it does not link: a symbol was not found, or could not be initialised
    }
)


def runs_on(kind: str, target: str, sm: int) -> bool:
    """Whether a GPU of that compute capability can run a "cubin" or "ptx" image."""
    architecture = Architecture.parse(target)
    return architecture.cubin_runs_on(sm) if kind == "cubin" else architecture.ptx_runs_on(sm)


def candidates(module: Module, symbol: str, sm: int) -> list[Image]:
    """The images with that symbol that such a GPU can run, best first: machine code, then the newest."""
    ranked = []
    for index, image in enumerate(module.images):
        if image.kind != "cpu" and symbol in _symbols(image.symbols):
            target = Architecture.parse(image.target)
            if runs_on(image.kind, image.target, sm):
                breadth = ("a", "f", "").index(target.suffix)  # code for fewer GPUs can use more of them
                ranked.append((image.kind != "cubin", -target.sm, breadth, index))
    return [module.images[rank[-1]] for rank in sorted(ranked)]


@functools.cache
def _symbols(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(names)


_loading = threading.RLock()


def _renew_lock() -> None:
    global _loading
    _loading = threading.RLock()


after_fork(_renew_lock)


class Code:
    """The images of one module. They are never unloaded, so they outlive every launcher and launch."""

    def __init__(self, module: Module, read: Callable[[str, int | None], bytes]) -> None:
        self.module = module
        self._read = read
        self._loaded: dict[tuple[int, str], int | str] = {}  # a handle, or why the driver refused
        self._functions: dict[tuple[int, str], LoadedEntry] = {}
        self._cpu: Any = None

    def function(self, kernel: str, entry: Entry, ordinal: int) -> LoadedEntry:
        key = ordinal, entry.symbol
        if key not in self._functions:
            with _loading, Current(ordinal):
                if key not in self._functions:
                    module = self.module_with(entry.symbol, ordinal)
                    if module is None:
                        raise self.no_code(kernel, entry.symbol, ordinal, entry.min_sm)
                    handles = [
                        int(driver.call("cuModuleGetFunction", module, each.encode()))
                        for each in entry.symbols
                    ]
                    self._functions[key] = LoadedEntry(handles, ordinal, kernel, entry)
        return self._functions[key]

    def image_with(self, symbol: str, ordinal: int) -> Image | None:
        """The best image for a symbol that the driver will load."""
        with _loading, Current(ordinal) as device:
            for image in candidates(self.module, symbol, device.sm):
                key = ordinal, image.file
                if key not in self._loaded:
                    self._loaded[key] = self._load(image)
                if isinstance(self._loaded[key], int):
                    return image
        return None

    def module_with(self, symbol: str, ordinal: int) -> int | None:
        image = self.image_with(symbol, ordinal)
        return None if image is None else self.handle_of(image, ordinal)

    def handle_of(self, image: Image, ordinal: int) -> int:
        return int(self._loaded[ordinal, image.file])

    def _load(self, image: Image) -> int | str:
        try:
            return int(driver.call("cuModuleLoadData", self._read(image.file, image.crc32) + b"\0"))
        except DriverError as error:
            if error.code not in _UNUSABLE_IMAGE:
                raise
            version = f" {image.ptx_version}" if image.ptx_version else ""
            return f"the {image.kind}{version} for {image.target} was refused: {error}"

    def no_code(self, name: str, symbol: str, ordinal: int, min_sm: str | None = None) -> KernelError:
        device = devices.gpu(ordinal)
        needed = Architecture.parse(min_sm) if min_sm else None
        if needed and not needed.ptx_runs_on(device.sm):
            reach = {"": " or newer", "a": " exactly", "f": " or a later GPU of its family"}[needed.suffix]
            return KernelError(f"{name} needs {needed}{reach}, and cannot run on {device}")
        message = f"{name} has no code for {device}. The wheel was built for {', '.join(self.module.targets)}"
        refusals = [self._loaded[ordinal, image.file] for image in candidates(self.module, symbol, device.sm)]
        if refusals:
            return KernelError(f"{message}, but {'; '.join(map(str, refusals))}. A newer driver may help")
        return KernelError(f"{message}: add sm_{device.sm} to its `targets`, and build it again")

    @property
    def has_cpu_target(self) -> bool:
        return "cpu" in self.module.targets or any(image.kind == "cpu" for image in self.module.images)

    def cpu(self, name: str) -> Any:
        """The CpuModule."""
        with _loading:
            if self._cpu is None:
                image = next((image for image in self.module.images if image.kind == "cpu"), None)
                if image is None:
                    raise KernelError(f"{name}: {self.module.source} was not built for the 'cpu' target")
                try:
                    cpu = importlib.import_module(".cpu", __package__)
                except ImportError as error:
                    raise KernelError(
                        f"{name}: the CPU target needs `pip install llvmlite` ({error})"
                    ) from error
                self._cpu = cpu.CpuModule(self._read(image.file, image.crc32), self.module)
        return self._cpu

    def static_shared(self, entry: Entry) -> int:
        """What ptxas reported, so that the CPU refuses what a GPU would."""
        for image in self.module.images:
            if image.resources and entry.symbol in _symbols(image.symbols):
                return image.resources[image.symbols.index(entry.symbol)].shared_bytes
        return 0
