"""Writes out what torch and CuPy are told after a launch on their current `stream`.

That is `mark_written` and `protect`, whose call is saved for memory that is already known. torch's is first
sought by all the launch's addresses together, and then by each one's page.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from ..arrays import cupy_reuse, frameworks, segments
from ..arrays.torch_reuse import TorchReuse
from ..arrays.views import View
from .writer import Writer, fold, frameworks_of

_RECALL = """\
homes = {settled}.get(where, ())
for segment in homes:
    if not ({is_current}):
        {settled}.pop(where, None)
        homes = ()
"""
_RECORD = """\
if {segment}.home != stream and not ({segment}.plain and {record}({tensor}, {streams}[stream])):
    {protect}(({tensor},))
"""


class Used(NamedTuple):
    """The source for an array and for its address."""

    name: str
    address: str
    view: View


def write(writer: Writer, arrays: Sequence[Used]) -> None:
    for framework in frameworks_of([each.view for each in arrays]):
        own = [each for each in arrays if each.view.framework is framework]
        protect = writer.name(functools.partial(framework.protect, writer.launch.ordinal))
        if isinstance(framework, frameworks.Torch):
            _for_torch(writer, framework, own, protect)
        else:
            _for_cupy(writer, own, protect)


def _for_cupy(writer: Writer, arrays: Sequence[Used], protect: str) -> None:
    kept, home_of = map(writer.name, (cupy_reuse.kept_streams(writer.launch.ordinal), cupy_reuse.home_of))
    conditions = [f"(not stream or stream in {kept})"]
    for memory in (f"{each.name}.data.mem" for each in arrays):
        marked = f"getattr({memory}, {cupy_reuse.HOME!r}, None)"
        conditions.append(f"({marked} == stream or {home_of}({memory}) == stream)")
    writer.line(f"if not ({' and '.join(conditions)}): {protect}({_tuple(arrays)})")


def _for_torch(writer: Writer, torch: frameworks.Torch, tensors: Sequence[Used], protect: str) -> None:
    if written := [each for each in tensors if each.view.writes]:
        writer.line(f"{writer.name(torch.increment_versions)}({_tuple(written)})")
    if not (stored := [each for each in tensors if each.address != "0"]):
        return
    reuse, depth = torch.reuse(writer.launch.ordinal), writer.depth
    writer.line(f"where = stream, {', '.join(each.address for each in stored)}")
    writer.line(
        _RECALL.format(settled=writer.name(reuse.settled), is_current=segments.IS_CURRENT.format("segment"))
    )
    writer.open("if not homes")
    _look_up(writer, reuse, stored, protect)
    writer.depth = depth


def _look_up(writer: Writer, reuse: TorchReuse, tensors: Sequence[Used], protect: str) -> None:
    look_up, record, streams = map(writer.name, (reuse.segments.by_page.get, reuse.record, reuse.streams))
    names, known = [f"segment{index}" for index in range(len(tensors))], [f"stream in {streams}"]
    for index, (segment, each) in enumerate(zip(names, tensors, strict=True)):
        writer.line(f"{segment} = {look_up}({fold(f'{each.address} >> {segments.PAGE_BITS}')})")
        # Small tensors often share a segment, and the driver need not be asked about it twice.
        ways = [f"{segment} is {other}" for other in names[:index]]
        known.append(f"({' or '.join([*ways, f'{segment} and {segments.IS_CURRENT.format(segment)}'])})")
    writer.line(f"if not ({' and '.join(known)}): {protect}({_tuple(tensors)})")
    at_home = " == ".join(["stream", *(f"{segment}.home" for segment in names)])
    writer.line(f"elif {at_home}: {writer.name(reuse.settle)}(where, {{{', '.join(names)}}})")
    writer.open("else")
    for segment, each in zip(names, tensors, strict=True):
        writer.line(
            _RECORD.format(segment=segment, tensor=each.name, record=record, streams=streams, protect=protect)
        )


def _tuple(arrays: Sequence[Used]) -> str:
    return f"({', '.join(each.name for each in arrays)},)"
