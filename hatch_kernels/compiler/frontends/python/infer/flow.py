"""Branches, merges and loops in the typed tree, with the variables that flow through them."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NoReturn

from hatch_kernels.compiler.frontends.python.infer.context import Context, PathEnded
from hatch_kernels.compiler.frontends.python.infer.joining import Joiner
from hatch_kernels.compiler.frontends.python.infer.promotion import holds, inherit
from hatch_kernels.compiler.frontends.python.infer.traversal import map_leaves
from hatch_kernels.compiler.frontends.python.infer.values import NONE, ArrayView, Conflict, Item, Mixed, Range
from hatch_kernels.compiler.ir.builder import index
from hatch_kernels.compiler.ir.tree import (
    Body,
    Const,
    Counter,
    If,
    Jump,
    Label,
    Loop,
    Region,
    Value,
    next_serial,
)
from hatch_kernels.compiler.ir.types import HUGE, I64

_PASS_COST = 20  # in operations
_CARRIED = "<carried>"  # the key of the one value that travels beside the variables


@dataclass
class Edge:
    body: Body  # left open, so that conversions can still go before its jump
    items: dict[str, Item]
    loop_start: int | None  # if it leaves a loop, values from this serial on were made in that loop


class Merge:
    """A place that several paths reach. `live` names the variables that matter there; None means all."""

    def __init__(self, cx: Context, live: Collection[str] | None = None) -> None:
        self.cx = cx
        self.live = live
        self.edges: list[Edge] = []
        self.depth = len(cx.loop_starts)

    def leave(self, carried: Item = NONE) -> NoReturn:
        """End the current path here."""
        variables = self.cx.frame.variables
        items = {name: item for name, item in variables.items() if self.live is None or name in self.live}
        items[_CARRIED] = NONE if carried is None else carried
        self.edges.append(
            Edge(self.cx.build.body, items, next(iter(self.cx.loop_starts[self.depth :]), None))
        )
        raise PathEnded

    def run(self, code: Callable[[], Item]) -> Item:
        """Type the code, which may `leave`, and go on from where all its paths join."""
        cx, body = self.cx, Body()
        with cx.build.into(body), contextlib.suppress(PathEnded):
            self.leave(code())
        if not self.edges:
            cx.build.body.append(Region(None, body))  # not copied: an outer merge may still add its jump
            raise PathEnded
        if len(self.edges) == 1 and self.edges[0].body is body:
            cx.build.body += body  # straight-line code needs no region
            items = self.edges[0].items
        else:
            joiner = Joiner(cx, Label())
            items = _widen(joiner, _through_phis(joiner, self.edges[0]), self.edges[1:])
            _connect(joiner, items, self.edges)
            cx.build.body.append(Region(joiner.label, body))
        carried = items.pop(_CARRIED)
        cx.frame.variables = items
        return carried


def _through_phis(joiner: Joiner, edge: Edge) -> dict[str, Item]:
    """Give each value that leaves a loop a phi, so that the loop can later be copied."""
    start = edge.loop_start
    if start is None:
        return edge.items

    def close(leaf: Value) -> Value:
        if leaf.serial < start or isinstance(leaf, Const):
            return leaf
        phi = joiner.stand_in(leaf)
        phi.low, phi.high = leaf.low, leaf.high
        return phi

    return {name: map_leaves(item, close) for name, item in edge.items.items()}


def _widen(joiner: Joiner, template: dict[str, Item], edges: list[Edge]) -> dict[str, Item]:
    for edge in edges:
        names = {**template, **edge.items}
        template = {name: joiner.join(template.get(name), edge.items.get(name)) for name in names}
    return template


def _fit(joiner: Joiner, template: dict[str, Item], items: dict[str, Item]) -> list[Value]:
    return [value for name, wanted in template.items() for value in joiner.fit(items.get(name), wanted)]


def _connect(joiner: Joiner, template: dict[str, Item], edges: list[Edge]) -> None:
    changing = {name: item for name, item in template.items() if joiner.phis(item)}
    joiner.label.phis = [phi for item in changing.values() for phi in joiner.phis(item)]
    for edge in edges:
        with joiner.cx.build.into(edge.body):
            edge.body.append(Jump(joiner.label, _fit(joiner, changing, edge.items)))


def split(
    cx: Context,
    condition: Value,
    then: Callable[[], object],
    otherwise: Callable[[], object],
    likely: bool = False,
) -> NoReturn:
    """Follow both arms, each of which must end its path. A constant condition types only one."""
    if isinstance(condition, Const):
        (then if condition.value else otherwise)()
    node = If(condition, [], [], likely)
    cx.build.body.append(node)
    cx.spend(2)
    variables, before = cx.frame.variables, cx.used_iterators
    for body, arm in ((node.then, then), (node.otherwise, otherwise)):
        cx.frame.variables, used, cx.used_iterators = dict(variables), cx.used_iterators, before
        with cx.build.into(body), contextlib.suppress(PathEnded):
            arm()
        cx.used_iterators |= used
    raise PathEnded


def branch(
    cx: Context,
    condition: Value,
    then: Callable[[], Item],
    otherwise: Callable[[], Item],
    live: Collection[str] | None = None,
    likely: bool = False,
) -> Item:
    """An if-else, giving the value of the arm that ran."""
    if isinstance(condition, Const):
        return then() if condition.value else otherwise()
    merge = Merge(cx, live)
    result = merge.run(
        lambda: split(cx, condition, lambda: merge.leave(then()), lambda: merge.leave(otherwise()), likely)
    )
    if isinstance(result, Conflict):
        message = f"this is {result.first} on one path and {result.second} on another"
        raise cx.error(message, "make both the same kind of thing")
    return result


def by_case(cx: Context, number: Mixed, operation: Callable[[Item], Item]) -> Item:
    """Do the operation in the type that the number has on the path that led here."""
    otherwise = functools.partial(operation, number.rounded)
    for case in reversed(number.cases):
        otherwise = functools.partial(
            branch, cx, case.is_set, functools.partial(operation, case.item), otherwise
        )
    return otherwise()


@dataclass
class LoopPlan:
    """What a loop's syntax says about its variables, and the merges that its body can reach."""

    live: Collection[str] | None = None
    assigned: Collection[str] = ()
    exits: Sequence[Merge] = ()
    unroll: int | None = None
    label: Label = field(default_factory=Label)


def loop(
    cx: Context, iteration: Callable[[], object], plan: LoopPlan, counter: Counter | None = None
) -> NoReturn:
    """Repeat `iteration` until it leaves by one of the plan's exits. A counter takes the first.

    The body is typed again until the variables at its head have settled types.
    """
    frame = cx.frame
    joiner = Joiner(cx, plan.label, is_loop=True)
    entry = {name: item for name, item in frame.variables.items() if plan.live is None or name in plan.live}
    cx.loop_starts.append(counter.index.serial if counter else next_serial())
    head = {name: _opened(joiner, item) if name in plan.assigned else item for name, item in entry.items()}
    head[_CARRIED] = entry[_CARRIED] = NONE
    logs: list[list[Item]] = [cx.assumptions, cx.needed_merges, cx.unset_reads, frame.returns.edges]
    logs += [merge.edges for merge in plan.exits]
    marks = [len(log) for log in logs]
    while True:
        cx.spend(_PASS_COST)
        again, body = Merge(cx, plan.live), Body()
        frame.variables = {name: item for name, item in head.items() if name != _CARRIED}
        if counter:
            counter.done = []
            with cx.build.into(counter.done), contextlib.suppress(PathEnded):
                plan.exits[0].leave()
        with cx.build.into(body), contextlib.suppress(PathEnded):
            iteration()
            again.leave()
        sources = {phi: [*cx.sources[phi]] for item in head.values() for phi in joiner.phis(item)}
        widened = _widen(joiner, head, again.edges)
        if widened != head:
            cx.sources |= sources  # what this pass brought was computed in the wrong types
        elif all(holds(cx, *assumption) for assumption in cx.assumptions[marks[0] :]):
            break
        head = widened
        for log, mark in zip(logs, marks, strict=True):
            del log[mark:]
    cx.loop_starts.pop()
    _connect(joiner, head, again.edges)
    initial = _fit(joiner, head, entry)
    cx.build.body.append(Loop(joiner.label, initial, body, plan.unroll, counter))
    raise PathEnded


def _opened(joiner: Joiner, item: Item) -> Item:
    """Expect the item to change, which saves a pass over the loop."""
    if isinstance(item, ArrayView):
        return ArrayView(item.element, joiner.stand_in(item.pointer), item.shape, item.strides)
    if isinstance(item, Value | tuple):
        return map_leaves(item, lambda leaf: leaf if leaf.type is HUGE else joiner.stand_in(leaf))
    return item


def count(cx: Context, span: Range, body: Callable[[Value], object], plan: LoopPlan) -> NoReturn:
    """Run the body for each integer of the range."""
    start, stop, step = span.start, span.stop, span.step
    low = start.low if step.low >= 0 else stop.low + 1 if step.high <= 0 else min(start.low, stop.low)
    high = stop.high - 1 if step.low >= 0 else start.high if step.high <= 0 else max(start.high, stop.high)
    counter = Counter(inherit(cx, Value(I64), start, stop), start, stop, step, [])
    if low <= high:  # otherwise the body never runs
        counter.index.low, counter.index.high = low, high
    loop(cx, lambda: body(counter.index), plan, counter)


def repeat(cx: Context, times: Value, body: Callable[[Value], object]) -> None:
    """A counted loop of the compiler's own, which sets no variable."""
    done = Merge(cx)
    done.run(lambda: count(cx, Range(index(0), times, index(1)), body, LoopPlan(exits=[done])))
