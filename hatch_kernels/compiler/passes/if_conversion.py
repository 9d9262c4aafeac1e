"""Flattens a short loop's branches into selects and predicated loads, which ptxas can overlap.

It comes after narrowing. An operation may then overflow where it would not have run, but that goes unused.
"""

from __future__ import annotations

from collections import defaultdict

from hatch_kernels.compiler.ir import ops
from hatch_kernels.compiler.ir.builder import FALSE, TRUE, Builder
from hatch_kernels.compiler.ir.cloning import Cloner
from hatch_kernels.compiler.ir.tree import Body, Const, If, Jump, Label, Loop, Op, Phi, Region, Value, walk
from hatch_kernels.compiler.passes.loop_analysis import can_leave, likely_nodes

_CHEAP = (*ops.ANALYSED, ops.OFFSET, ops.LOAD, ops.NEG, ops.MAX, ops.MIN, ops.STORAGE)
_MOST_SKIPPED = 12  # a branch of the user's own around more work than this may be there to save it


def convert_branches(loop: Loop) -> None:
    nodes = list(likely_nodes(loop.body))
    arms = [node.then + node.otherwise for node in nodes if isinstance(node, If) and not node.likely]
    skipped = {
        op
        for arm in arms
        for op in walk(arm)
        if isinstance(op, Op) and op.opcode not in (ops.CONVERT, ops.COPY)
    }
    if len(skipped) > _MOST_SKIPPED or any(
        op.opcode not in _CHEAP or op.opcode in ops.DIVISIONS for op in skipped
    ):
        return
    if all(not op.effects or op.opcode is ops.LOAD for op in nodes if isinstance(op, Op)):
        flattener = _Flattener()
        flattener.run(loop.body, TRUE)
        loop.body = [*flattener.build.body, Jump(loop.label, flattener.merged(loop.label))]


class _Flattener(Cloner):
    def __init__(self) -> None:
        super().__init__()
        self.build = Builder()
        self.arrivals: dict[Label, list[tuple[Value, list[Value]]]] = defaultdict(list)

    def run(self, body: Body, runs: Value) -> None:
        """Conditions are joined by selects, since one may be poison where an earlier one is false."""
        build = self.build
        for node in body:
            match node:
                case Op():
                    self._operation(node, runs)
                case If(condition, then, otherwise):
                    self.run(then, build.select(runs, self.value(condition), FALSE))
                    self.run(otherwise, build.select(runs, build.negate(self.value(condition)), FALSE))
                case Region(label, inner):
                    self.run(inner, runs)
                    if label:
                        self.values.update(zip(label.phis, self.merged(label), strict=True))
                        runs = (
                            build.any(*(each for each, _ in self.arrivals[label]))
                            if can_leave(inner, label)
                            else runs
                        )
                case Jump(label, values):
                    self.arrivals[label].append((runs, [*map(self.value, values)]))

    def _operation(self, original: Op, runs: Value) -> None:
        build, op = self.build, self.op(original)
        if op.opcode in ops.DIVISIONS and not isinstance(op.args[1], Const):
            op.args = op.args[0], build.select(runs, op.args[1], 1)
        if op.opcode is ops.PICK:  # it may read a table
            op.args = build.select(runs, op.args[0], 0), *op.args[1:]
        if op.opcode is not ops.LOAD or runs is TRUE:
            build.body.append(op)
            return
        label = Label()
        label.phis.append(loaded := Phi(op.type, label))
        build.body.append(
            Region(label, [If(runs, [op, Jump(label, [op])], [Jump(label, [Const(op.type, 0)])])])
        )
        self.values[original] = loaded

    def merged(self, label: Label) -> list[Value]:
        merged = []
        for position in range(len(label.phis)):
            paths: dict[Value, list[Value]] = defaultdict(list)
            for runs, values in self.arrivals[label]:
                paths[values[position]].append(runs)
            result, *others = sorted(paths, key=lambda value: -len(paths[value]))
            for value in others:
                result = self.build.select(self.build.any(*paths[value]), value, result)
            merged.append(result)
        return merged
