"""Versions the code that computes with an integer from memory or from a float, on a test that it is small.

No launch condition can bound such a value. With the test, `int(x) % n` takes 32 bits.
"""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass

from hatch_kernels.compiler.ir import ops
from hatch_kernels.compiler.ir.builder import Builder
from hatch_kernels.compiler.ir.cloning import Cloner, like, substitute
from hatch_kernels.compiler.ir.tree import (
    Body,
    Const,
    If,
    Jump,
    Label,
    Loop,
    Node,
    Op,
    Region,
    Value,
    flows,
    walk,
)
from hatch_kernels.compiler.ir.types import I32
from hatch_kernels.compiler.passes.launch_conditions import SMALL
from hatch_kernels.compiler.passes.loop_analysis import (
    can_leave,
    is_movable,
    is_unique,
    likely_bodies,
    made_by,
    read_by,
)
from hatch_kernels.compiler.passes.range_analysis import Ranges
from hatch_kernels.compiler.passes.saturation import is_conversion
from hatch_kernels.compiler.passes.unrolling import rarely_run

MAX_NODES, MAX_VERSIONS = 800, 8
_MAX_WEIGHT = 64
_LOOP_WEIGHT = 8
_BRANCH_COST, _TEST_COST = 3, 2  # in instructions, as are the savings
_SIZE_COST = 1 / 32  # for each node that is copied
_CARRYING = (ops.ADD, ops.SUB, ops.SELECT, ops.COPY, ops.CONVERT, ops.SHR, ops.AND, *ops.DIVISIONS)


@dataclass(frozen=True)
class _Derived:
    """A value that is at most `weight` times as large as the largest of its seeds."""

    seeds: frozenset[Op]
    weight: float


def _is_seed(node: Node) -> bool:
    is_load = isinstance(node, Op) and node.opcode is ops.LOAD and node.high == I32.high and node.type is I32
    return is_load or is_conversion(node)


def speculate_values(body: Body, ranges: Ranges) -> bool:
    """Return whether anything changed."""
    speculator = _Speculator(body, ranges)
    speculator.visit(body)
    return speculator.versions > 0


class _Speculator:
    def __init__(self, function: Body, ranges: Ranges) -> None:
        self.function, self.ranges = function, ranges
        self.versions = 0
        self.derived: dict[Value, _Derived] = {}
        self.sources: dict[Value, list[Value]] = defaultdict(list)
        self.depths: dict[Op, int] = {}
        self._derive(function, 0)
        self.savings = self._savings()
        self.useful: set[Op] = set().union(*(self.derived[op].seeds for op in self.savings))

    def _is_wide(self, value: Value) -> bool:
        return not I32.holds(*self.ranges.made.get(value, (value.low, value.high)))

    def _derive(self, body: Body, depth: int) -> None:
        for node in body:
            for phi, value in flows(node):
                self.sources[phi].append(value)
            for inner in likely_bodies(node):
                self._derive(inner, depth + isinstance(node, Loop))
            if isinstance(node, Region) and node.label:
                for phi in node.label.phis:
                    self._combine(phi, self.sources[phi], [not self._is_wide(v) for v in self.sources[phi]])
            if not isinstance(node, Op):
                continue
            self.depths[node] = depth
            if _is_seed(node):
                self.derived[node] = _Derived(frozenset([node]), 1)
            elif node in self.ranges.operands:
                narrow = [I32.holds(*each) for each in self.ranges.operands[node]]
                skipped = node.opcode is ops.SELECT
                self._combine(node, list(node.args[skipped:]), narrow[skipped:])

    def _combine(self, value: Value, operands: list[Value], narrow: list[bool]) -> None:
        parts = [self.derived[each] for each in operands if each in self.derived]
        others = [
            (each, fits) for each, fits in zip(operands, narrow, strict=True) if each not in self.derived
        ]
        if not parts or not all(fits for _, fits in others):
            return
        opcode, weight = getattr(value, "opcode", ops.SELECT), max(part.weight for part in parts)
        if opcode in (ops.ADD, ops.SUB):
            weight = sum(part.weight for part in parts) + sum(not isinstance(v, Const) for v, _ in others) / 2
        elif opcode in (ops.MUL, ops.SHL) and isinstance(factor := operands[1], Const):
            weight *= abs(factor.value) if opcode is ops.MUL else 2 ** min(factor.value, 63)
        elif opcode is not ops.COMPARE and opcode not in _CARRYING:
            return
        if weight <= _MAX_WEIGHT:
            self.derived[value] = _Derived(frozenset().union(*(part.seeds for part in parts)), weight)

    def _savings(self) -> dict[Op, int]:
        """For each operation that needs all 64 bits, unless its seeds are small."""
        savings: dict[Op, int] = {}
        pending: list[Value] = []
        for op in self.derived:
            if not isinstance(op, Op) or op not in self.ranges.operands:
                continue
            operands = self.ranges.indexed.get(op) or self.ranges.operands[op]
            needs_all = op.opcode is ops.COMPARE or op.opcode in ops.DIVISIONS or op.type.is_float
            if needs_all and not all(I32.holds(*each) for each in operands):
                savings[op] = 1 if op.opcode is ops.COMPARE else 4 if op.type.is_float else 8
                pending += op.args
        seen: set[Value] = set()
        while pending:
            if (value := pending.pop()) in self.derived and value not in seen and self._is_wide(value):
                seen.add(value)
                pending += value.args if isinstance(value, Op) else self.sources[value]
                if isinstance(value, Op) and value not in savings:
                    is_free = value.opcode in (ops.COPY, ops.CONVERT)
                    savings[value] = 3 if is_conversion(value) else 0 if is_free else 2
        return savings

    def visit(self, body: Body) -> None:
        position = 0
        while position < len(body) and self.versions < MAX_VERSIONS:
            if body[position] in self.useful:
                self._version(body, position)
            for inner in likely_bodies(body[position]):
                self.visit(inner)
            position += 1

    def _version(self, body: Body, start: int) -> None:
        seeds, before, rest = self._gather(body[start:])
        end = _last_use(seeds, rest)
        copied, after = rest[:end], rest[end:]
        nodes = dict.fromkeys(walk(copied))
        # The test narrows a conversion, so one that stays outside the copy is left for a later test.
        seeds = [seed for seed in seeds if seed in nodes or not is_conversion(seed)]
        gains = [op for op in self.savings if op in nodes and not self.derived[op].seeds.isdisjoint(seeds)]
        saved = sum(
            self.savings[op] * _LOOP_WEIGHT ** (self.depths[op] > self.depths[seeds[0]]) for op in gains
        )
        if saved <= _BRANCH_COST + _TEST_COST * len(seeds) + _SIZE_COST * len(nodes):
            return
        outside = [node for node in walk(self.function) if node not in nodes]
        used = {value for node in outside for value in read_by(node)}
        live = [value for node in nodes for value in made_by(node) if value in used]
        # A jump out of the copy would pass by the phis that bring its values to what follows.
        near = set(walk(after))
        far = {value for node in outside if node not in near for value in read_by(node)}
        if not far.isdisjoint(live) and (not after or can_leave(copied, Label())):
            return

        cloner = Cloner()
        slow = rarely_run(cloner.body(copied))
        test, are_small = _test(seeds, math.floor(SMALL / max(2, *(self.derived[op].weight for op in gains))))
        tail: Body = [If(are_small, copied, slow, likely=True)]
        if after:
            label = Label()
            label.phis = [like(value, label) for value in live]
            substitute(outside, dict(zip(live, label.phis, strict=True)))
            copied.append(Jump(label, live))
            slow.append(Jump(label, [*map(cloner.value, live)]))
            tail = [Region(label, tail), *after]
        body[start:] = [*before, *test, *tail]
        self.versions += 1
        self.useful.difference_update(seeds)

    def _gather(self, body: Body) -> tuple[list[Op], Body, Body]:
        """The seeds that one test can serve, what comes before the test, and what after.

        Their uses sink below the later seeds, as far as the first one that cannot move.
        """
        seeds: list[Op] = []
        before: Body = []
        sunk: Body = []
        dependent: set[Value] = set()
        for node in body[:-1]:
            if any(value in dependent for inner in walk([node]) for value in read_by(inner)):
                if not is_movable(node):
                    break
                sunk.append(node)
                dependent.update(value for inner in walk([node]) for value in made_by(inner))
            elif isinstance(node, Op) and node in self.useful:
                seeds.append(node)
                dependent.add(node)
                (sunk if is_conversion(node) else before).append(node)
            else:
                before.append(node)
        return seeds, before, sunk + body[len(before) + len(sunk) :]


def _last_use(seeds: list[Op], body: Body) -> int:
    """How much of the body to copy: through the last use of an integer made from the seeds, if it can be."""
    integers: set[Value] = {*seeds}
    end = size = 0
    for position, node in enumerate(body, 1):
        nodes = list(walk([node]))
        if (size := size + len(nodes)) > MAX_NODES or any(map(is_unique, nodes)):
            break
        for inner in nodes:
            if inner in integers or not integers.isdisjoint(read_by(inner)):
                made = [*made_by(inner), *(phi for phi, value in flows(inner) if value in integers)]
                integers.update(value for value in made if value.type.is_integer)
                end = position if isinstance(inner, Op | Loop) else end
    return end


def _test(seeds: list[Op], limit: int) -> tuple[Body, Value]:
    """Compare each seed with the limit. A conversion then goes through an i32, which saturates."""
    build, tests = Builder(), []
    for seed in seeds:
        value = seed
        if is_conversion(seed):
            value = build.emit(ops.CONVERT, I32, *seed.args)
            seed.args = (value,)
        tests += [
            build.compare(">=", value, -limit if seed.low < 0 else 0),
            build.compare("<=", value, limit),
        ]
    return build.body, build.all(*tests)
