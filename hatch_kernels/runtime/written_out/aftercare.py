"""Writes out what torch and CuPy are told after a launch on their current `stream`.

That is `mark_written` and `protect`, whose call is saved for memory that is already known.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from ..arrays import cupy_reuse, frameworks, segments
from ..arrays.views import View
from .writer import Writer, fold, frameworks_of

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
    reuse = torch.reuse(writer.launch.ordinal)
    look_up, record, streams = map(writer.name, (reuse.segments.by_page.get, reuse.record, reuse.streams))
    conditions, records, earlier = [f"stream in {streams}"], [], list[str]()
    for index, each in enumerate(each for each in tensors if each.address != "0"):
        segment = f"segment{index}"
        writer.line(f"{segment} = {look_up}({fold(f'{each.address} >> {segments.PAGE_BITS}')})")
        # Small tensors often share a segment, and the driver need not be asked about it twice.
        known = f"{segment} and {segments.IS_CURRENT.format(segment)}"
        conditions.append(f"({' or '.join([*(f'{segment} is {other}' for other in earlier), known])})")
        records.append(
            _RECORD.format(segment=segment, tensor=each.name, record=record, streams=streams, protect=protect)
        )
        earlier.append(segment)
    if records:
        writer.open(f"if {' and '.join(conditions)}")
        writer.line("".join(records))
        writer.depth -= 1
        writer.line(f"else: {protect}({_tuple(tensors)})")


def _tuple(arrays: Sequence[Used]) -> str:
    return f"({', '.join(each.name for each in arrays)},)"
