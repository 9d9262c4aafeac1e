"""Versions the code that computes with an integer from memory or from a float, on a test that it is small.

No launch condition can bound such a value. With the test, `int(x) % n` or `max(a[i] + b[i], 0)` takes 32 bits.
"""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass

from hatch_kernels.compiler.ir import ops
from hatch_kernels.compiler.ir.builder import Builder
from hatch_kernels.compiler.ir.cloning import Cloner, substitute
from hatch_kernels.compiler.ir.tree import (
    Body,
    Const,
    If,
    Jump,
    Label,
    Loop,
    Node,
    Op,
    Phi,
    Region,
    Value,
    flows,
    walk,
)
from hatch_kernels.compiler.ir.types import I32
from hatch_kernels.compiler.passes.launch_conditions import SMALL
from hatch_kernels.compiler.passes.loop_analysis import is_convergent, likely_bodies, made_by, read_by
from hatch_kernels.compiler.passes.range_analysis import Ranges
from hatch_kernels.compiler.passes.unrolling import rarely_run
from hatch_kernels.language.intrinsics.table import Effect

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


def speculate_values(body: Body, ranges: Ranges) -> bool:
    """Return whether anything changed."""
    speculator = _Speculator(body, ranges)
    if speculator.savings:
        speculator.visit(body)
    return speculator.versions > 0


def _is_conversion(op: Op) -> bool:
    return op.opcode is ops.CONVERT and op.args[0].type.is_float and op.type.is_integer and op.type.bits == 64


class _Speculator:
    def __init__(self, function: Body, ranges: Ranges) -> None:
        self.function, self.ranges = function, ranges
        self.versions = 0
        self.derived: dict[Value, _Derived] = {}
        self.sources: dict[Value, list[Value]] = defaultdict(list)
        self.depths: dict[Op, int] = {}
        self._derive(function, 0)
        self.savings = self._savings()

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
            if _is_conversion(node) or (node.opcode is ops.LOAD and node.type is I32):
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
            if not all(I32.holds(*each) for each in operands):
                if op.opcode is ops.COMPARE or op.opcode in ops.DIVISIONS or op.type.is_float:
                    savings[op] = 1 if op.opcode is ops.COMPARE else 4 if op.type.is_float else 8
                    pending += op.args
        seen: set[Value] = set()
        while pending:
            if (value := pending.pop()) in self.derived and value not in seen and self._is_wide(value):
                seen.add(value)
                pending += value.args if isinstance(value, Op) else self.sources[value]
                if isinstance(value, Op) and value not in savings:
                    is_free = value.opcode in (ops.COPY, ops.CONVERT)
                    savings[value] = 3 if _is_conversion(value) else 0 if is_free else 2
        return savings

    def visit(self, body: Body) -> None:
        useful = set().union(*(self.derived[op].seeds for op in self.savings))
        position = 0
        while position < len(body) and self.versions < MAX_VERSIONS:
            if body[position] in useful:
                self._version(body, position, useful)
            for inner in likely_bodies(body[position]):
                self.visit(inner)
            position += 1

    def _version(self, body: Body, start: int, useful: set[Op]) -> None:
        """One test serves the seeds up to the first use of one that cannot be put off."""
        seeds: list[Op] = []
        before: Body = []
        later: Body = []
        dependent: set[Value] = set()
        for end, node in enumerate(body[start:], start):  # noqa: B007 (it is used after the loop)
            is_dependent = not dependent.isdisjoint(v for inner in walk([node]) for v in read_by(inner))
            if node is body[-1] or (
                is_dependent and not (isinstance(node, Op) and node.effects is Effect.PURE)
            ):
                break
            is_seed = isinstance(node, Op) and node in useful and not is_dependent
            (later if is_dependent or (is_seed and _is_conversion(node)) else before).append(node)
            if is_dependent or is_seed:
                dependent.update(made_by(node))
            seeds += [node] if is_seed else []

        gains = [op for op in self.savings if not self.derived[op].seeds.isdisjoint(seeds)]
        rest = body[end:]
        last = max(
            (k for k, node in enumerate(rest, 1) if any(op in gains for op in walk([node]))), default=0
        )
        copied, after = later + rest[:last], rest[last:]
        nodes = list(walk(copied))
        saved = sum(
            self.savings[op] * _LOOP_WEIGHT ** (self.depths[op] > self.depths[seeds[0]])
            for op in gains
            if op in nodes
        )
        if (
            saved <= _BRANCH_COST + _TEST_COST * len(seeds) + len(nodes) * _SIZE_COST
            or len(nodes) > MAX_NODES
            or any(map(_is_unique, nodes))
        ):
            return
        inside = set(nodes)
        outside = [node for node in walk(self.function) if node not in inside]
        used = {value for node in outside for value in read_by(node)}
        live = [value for node in nodes for value in made_by(node) if value in used]
        if live and not after:
            return

        cloner = Cloner()
        slow = rarely_run(cloner.body(copied))
        limit = math.floor(SMALL / max(2, *(self.derived[op].weight for op in gains)))
        test = _test(seeds, limit)
        branch = If(
            test.all(*(op for op in test.body if op.opcode is ops.COMPARE)), copied, slow, likely=True
        )
        versioned: Node = branch
        if after:
            label = Label()
            label.phis = [Phi(value.type, label) for value in live]
            for phi, value in zip(label.phis, live, strict=True):
                phi.low, phi.high = cloner.value(value).low, cloner.value(value).high
            substitute(outside, dict(zip(live, label.phis, strict=True)))
            copied.append(Jump(label, live))
            slow.append(Jump(label, [*map(cloner.value, live)]))
            versioned = Region(label, [branch])
        body[start:] = [*before, *test.body, versioned, *after]
        self.versions += 1
        useful.difference_update(seeds)
        for op in gains:
            if self.derived[op].seeds <= set(seeds):
                del self.savings[op]


def _test(seeds: list[Op], limit: int) -> Builder:
    """Compare each seed with the limit. A conversion then goes through an i32, which saturates."""
    build = Builder()
    for seed in seeds:
        value = seed
        if _is_conversion(seed):
            value = build.emit(ops.CONVERT, I32, *seed.args)
            seed.args = (value,)
        build.compare(">=", value, -limit if seed.low < 0 else 0)
        build.compare("<=", value, limit)
    return build


def _is_unique(node: Node) -> bool:
    """Whether it cannot be copied: all threads must reach it, or a copy would take its own memory."""
    return is_convergent(node) or (
        isinstance(node, Op) and node.opcode is ops.STORAGE and node.info.space == "local"
    )
