"""Copies part of a tree, with fresh values and labels."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from hatch_kernels.compiler.ir.tree import (
    Body,
    Counter,
    Guard,
    Guards,
    If,
    Jump,
    Label,
    Loop,
    Node,
    Op,
    Phi,
    Region,
    Result,
    Stop,
    Value,
)


class Cloner:
    """What the copied part only refers to is left as it is."""

    def __init__(self) -> None:
        self.values: dict[Value, Value] = {}
        self.labels: dict[Label, Label] = {}

    def value(self, value: Value) -> Value:
        return self.values.get(value, value)

    def _stand_in(self, old: Value, new: Value) -> None:
        new.low, new.high = old.low, old.high
        self.values[old] = new

    def op(self, op: Op) -> Op:
        copy = Op(op.opcode, op.type, tuple(map(self.value, op.args)), op.info, op.place)
        copy.several = tuple(Result(result.type, copy) for result in op.several)
        for old, new in zip((op, *op.several), (copy, *copy.several), strict=True):
            self._stand_in(old, new)
        return copy

    def recompute(self, value: Value, body: Body, is_available: Callable[[Value], bool]) -> Value:
        """The value itself if it is available, and otherwise its operations again at the end of the body."""
        if isinstance(value, Op) and value not in self.values and not is_available(value):
            for arg in value.args:
                self.recompute(arg, body, is_available)
            body.append(self.op(value))
        return self.value(value)

    def _label(self, label: Label) -> Label:
        copy = self.labels[label] = Label()
        copy.phis = [like(phi, copy) for phi in label.phis]
        self.values.update(zip(label.phis, copy.phis, strict=True))
        return copy

    def loop(self, loop: Loop) -> Loop:
        initial, label, counter = [*map(self.value, loop.initial)], self._label(loop.label), loop.counter
        if counter:
            self._stand_in(counter.index, Value(counter.index.type))
            start, stop, step = map(self.value, counter.range)
            counter = Counter(self.value(counter.index), start, stop, step, self.body(counter.done))
        return Loop(label, initial, self.body(loop.body), loop.unroll, counter)

    def body(self, body: Body) -> Body:
        return [self._node(node) for node in body]

    def _guard(self, guard: Guard) -> Guard:
        return Guard(self.value(guard.condition), guard.check, tuple(map(self.value, guard.details)))

    def _node(self, node: Node) -> Node:
        match node:
            case Op():
                return self.op(node)
            case If(condition, then, otherwise, likely):
                return If(self.value(condition), self.body(then), self.body(otherwise), likely)
            case Region(label, inner):
                return Region(label and self._label(label), self.body(inner))
            case Loop():
                return self.loop(node)
            case Jump(label, values):
                return Jump(self.labels.get(label, label), [*map(self.value, values)])
            case Guard():
                return self._guard(node)
            case Guards(condition, members):
                return Guards(self.value(condition), [self._guard(member) for member in members])
        assert isinstance(node, Stop)
        return replace(node)


def like(value: Value, label: Label) -> Phi:
    """A phi with the value's type and bounds."""
    phi = Phi(value.type, label)
    phi.low, phi.high = value.low, value.high
    return phi


def substitute(nodes: Iterable[Node], values: dict[Value, Value]) -> None:
    """Change in place what these nodes read, but not the nodes inside them."""
    cloner = Cloner()
    cloner.values = values
    for node in nodes:
        match node:
            case Op():
                node.args = tuple(map(cloner.value, node.args))
            case If():
                node.condition = cloner.value(node.condition)
            case Guard():
                node.condition, node.details = (
                    cloner.value(node.condition),
                    tuple(map(cloner.value, node.details)),
                )
            case Guards():
                node.condition = cloner.value(node.condition)
                substitute(node.members, values)
            case Jump():
                node.values = [*map(cloner.value, node.values)]
            case Loop(counter=counter):
                node.initial = [*map(cloner.value, node.initial)]
                if counter:
                    counter.start, counter.stop, counter.step = map(cloner.value, counter.range)
