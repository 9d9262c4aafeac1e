"""Find the toolkit that was asked for, and never another in its place."""

from __future__ import annotations

import functools
import platform
import re
import subprocess
import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from importlib.metadata import Distribution
from pathlib import Path

from hatch_kernels.compiler.toolkit import layouts, private
from hatch_kernels.compiler.toolkit.releases import RELEASES, has_wheels
from hatch_kernels.diagnostics import BuildError
from hatch_kernels.manifest import Architecture


@dataclass(frozen=True)
class Toolkit:
    """One CUDA toolkit. The parts that only CUDA C++ needs are found when they are first asked for."""

    name: str  # the `toolkit` setting
    version: str
    root: Path
    ptxas: Path
    libdevice: Path
    site: Path | None = None  # the private copy that holds its wheels
    identity: str = ""  # changes whenever one of the parts in use does

    def __str__(self) -> str:
        return f"CUDA {self.version}" + (f" at {self.root}" if self.name == "system" else "")

    def nvrtc(self) -> Path:
        return self._part("NVRTC", "nvrtc", layouts.NVRTC)

    def libnvvm(self) -> Path:
        try:
            return self._part("libNVVM", "nvvm", layouts.NVVM)
        except BuildError as error:
            raise BuildError(error.message, help=f'{error.help}; or set backend = "llvm"') from None

    def nvcc(self) -> Path:
        if self.name == "12":
            raise BuildError(
                "NVIDIA's wheels for toolkit 12 hold no nvcc", help='set toolkit = "13" or toolkit = "system"'
            )
        return self._part("nvcc", "nvcc", layouts.NVCC)

    def include_dirs(self) -> list[Path]:
        """The folders of CUDA's own headers, and of libcu++ and CUB."""

        def header(title: str, extra: str, *names: str) -> Path:
            return self._part(
                title, extra, [f"{folder}/{name}" for folder in layouts.INCLUDE for name in names]
            )

        runtime = header("CUDA's headers", "cudart", "cuda_fp16.h")
        crt = header("CUDA's headers", "crt", "crt/mma.h")
        cccl = header("libcu++", "cccl", "cccl/cuda/std", "cuda/std")
        folders = [runtime.parent, crt.parents[1], cccl.parents[1]]
        if self.name == "12":
            folders += self.root.parent.glob("curand/include")  # installed only if a source includes it
        return list(dict.fromkeys(folders))

    @property
    def targets(self) -> Collection[str]:
        return RELEASES[self.name].targets if self.name in RELEASES else targets_of(self.ptxas)

    def require_targets(self, architectures: Iterable[Architecture]) -> None:
        """Refuse a target that this toolkit cannot build, and name one that can."""
        known = self.targets
        for target in map(str, architectures):
            if target not in known:
                others = [name for name, release in RELEASES.items() if target in release.targets]
                listed = sorted(map(Architecture.parse, known))
                raise BuildError(
                    f'toolkit "{self.name}" ({self}) cannot build for {target}',
                    notes=[f"it builds for {', '.join(map(str, listed))}"],
                    help=f'set toolkit = "{others[0]}", which can' if others else None,
                )

    def _part(self, title: str, extra: str, patterns: Iterable[str]) -> Path:
        if self.name != "system":
            return _in_wheel(self.name, extra, patterns, self.site)
        if found := layouts.first(self.root, patterns):
            return found
        raise BuildError(
            f"the system toolkit ({self}) lacks {title}",
            help='install that part of it, or set toolkit = "12" or "13" to use NVIDIA\'s wheels',
        )


def find_toolkit(name: str, extras: Collection[str] = ("nvcc",)) -> Toolkit:
    """Find toolkit "12", "13" or "system". Its `extras` are installed here, or in a private copy."""
    if sys.platform == "darwin":
        raise BuildError(
            "GPU targets cannot be built on macOS, for which NVIDIA has no compiler",
            help='set targets = ["cpu"] or HATCH_KERNELS_TARGETS=cpu, or build on Linux or Windows',
        )
    if name == "system":
        return _system_toolkit()
    if name not in RELEASES:
        raise BuildError(f"there is no toolkit {name!r}", help='use "12", "13" or "system"')
    site = None if private.holds(None, name, extras) else private.private_site(name, extras)
    release = RELEASES[name]
    wheels = release.wheels(extras)
    versions = {wheel: _distribution(name, wheel, wheels[wheel], extras, site).version for wheel in wheels}
    ptxas = _in_wheel(name, "nvcc", layouts.PTXAS, site)
    libdevice = _in_wheel(name, "nvvm", layouts.LIBDEVICE, site)
    version = versions[release.distributions["nvcc"]]
    return Toolkit(name, version, ptxas.parents[1], ptxas, libdevice, site, repr(versions))


def _distribution(
    name: str, wanted: str, series: str, extras: Collection[str], site: Path | None
) -> Distribution:
    remedy = (
        "run `hatch-kernels fetch` in the project, which keeps the toolkit in a private folder; "
        'or build with isolation; or set toolkit = "system"; '
        f"or, where there is no PyTorch, run: pip install '{RELEASES[name].requirement(extras)}'"
    )
    if not has_wheels():
        machine = f"{sys.platform} {platform.machine()}"
        remedy = f'NVIDIA has no wheels for {machine}: set toolkit = "system", or targets = ["cpu"]'
    distribution = private.distribution_in(site, wanted)
    if distribution is None:
        raise BuildError(f'toolkit "{name}" needs {wanted}, which is not installed', help=remedy)
    if not distribution.version.startswith(series):
        message = f'toolkit "{name}" needs {wanted} {series[:-1]}, but {distribution.version} is installed'
        raise BuildError(message, help=remedy)
    return distribution


def _in_wheel(name: str, extra: str, patterns: Iterable[str], site: Path | None) -> Path:
    release = RELEASES[name]
    wanted = release.distributions[extra]
    distribution = _distribution(name, wanted, f"{release.series}.", {"nvcc", extra}, site)
    # All of toolkit 13's wheels share one folder. Each of toolkit 12's has its own, named after it.
    own = wanted.removeprefix("nvidia-").removesuffix("-cu12").replace("-", "_")
    root = Path(str(distribution.locate_file("nvidia/cu13" if name == "13" else f"nvidia/{own}")))
    if found := layouts.first(root, patterns):
        return found
    remedy = f"delete {site}, and run `hatch-kernels fetch`" if site else "install it again"
    raise BuildError(f"the installed {wanted} is incomplete: {root} lacks some of its files", help=remedy)


def _system_toolkit() -> Toolkit:
    root = layouts.system_root()
    if root is None:
        raise BuildError(
            'toolkit = "system", but no CUDA toolkit was found',
            notes=[f"{root} lacks bin/ptxas or libdevice" for root in layouts.system_candidates()],
            help="set CUDA_HOME to the toolkit's folder, or set toolkit = \"12\" to use NVIDIA's wheels",
        )
    ptxas, libdevice = layouts.first(root, layouts.PTXAS), layouts.first(root, layouts.LIBDEVICE)
    assert ptxas and libdevice
    version = re.search(r"\bV(\d+(?:\.\d+)+)", _ask(ptxas, "--version"))
    if not version:
        raise BuildError(f"{ptxas} does not tell its version", help="reinstall the CUDA toolkit")
    return Toolkit("system", version[1], root, ptxas, libdevice, None, layouts.identity_of(root))


@functools.cache
def targets_of(ptxas: Path) -> frozenset[str]:
    """The targets that this ptxas lists in its help."""
    return frozenset(re.findall(r"'(sm_\d+[af]?)'", _ask(ptxas, "--help")))


def _ask(program: Path, flag: str) -> str:
    try:
        return subprocess.run([program, flag], capture_output=True, errors="replace", check=False).stdout
    except OSError as error:
        raise BuildError(f"cannot run {program}: {error.strerror}") from None
