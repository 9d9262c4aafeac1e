"""The image that the CPU target ships: a zip of bitcode, with one member for each function."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Mapping, Sequence

from hatch_kernels.manifest import Image, Module


def pack(module: Module, members: Mapping[str, bytes]) -> tuple[Image, bytes]:
    """A launch reads only its own body's member."""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, bitcode in members.items():
            member = zipfile.ZipInfo(name)
            member.create_system = 3  # the same bytes from every build machine
            archive.writestr(member, bitcode)
    entries = [entry for kernel in module.kernels for entry in kernel.entries if not entry.cpu_obstacle]
    symbols = (
        *(each for entry in entries for each in entry.symbols),
        *(variable.symbol for variable in module.variables),
    )
    return Image("cpu", "cpu", f"{module.name}.cpu.zip", symbols), data.getvalue()


def join(module: Module, parts: Sequence[bytes]) -> tuple[Image, bytes]:
    """One image for a module that was compiled in parts. Each of them has the scheduler."""
    members: dict[str, bytes] = {}
    for part in parts:
        with zipfile.ZipFile(io.BytesIO(part)) as archive:
            members |= {name: archive.read(name) for name in archive.namelist()}
    return pack(module, members)
