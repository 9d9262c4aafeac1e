"""Keeps a NaN out of a clamp whose bounds LLVM may yet fold to 0 and 1, as when it unrolls a loop.

ptxas would make a saturation of it, which gives 0 for a NaN where the clamp gives 1. A literal 1 has a
cheaper remedy, in the GPU target's `float_order.py`.
"""

from __future__ import annotations

from hatch_kernels.compiler.ir import ops
from hatch_kernels.compiler.ir.tree import (
    Body,
    Const,
    Loop,
    Op,
    Value,
    bodies_of,
    flows,
    maths_function,
    walk,
)
from hatch_kernels.compiler.ir.types import BOOL, F32
from hatch_kernels.compiler.passes.float_extremes import extreme
from hatch_kernels.compiler.passes.pointer_analysis import space_of


def keep_nans_from_clamps(body: Body) -> None:
    pairs = [pair for node in walk(body) for pair in _operands(node, ">", "maxnum")]
    clamps = [(low, inner) for a, b in pairs for low, inner in ((a, b), (b, a)) if _of_minimum(inner)]
    if not clamps:
        return
    foldable = _foldable(body)
    chosen = {inner for low, inner in clamps if low in foldable or (isinstance(low, Const) and not low.value)}
    for each in [body, *(inner for node in walk(body) for inner in bodies_of(node))]:
        for op in [node for node in each if isinstance(node, Op) and node in chosen]:
            for bound, number in _of_minimum(op):
                if bound in foldable:
                    added = [test := Op(ops.COMPARE, BOOL, (number, number), "==", op.place)]
                    added.append(kept := Op(ops.SELECT, F32, (test, number, bound), None, op.place))
                    op.args = tuple(kept if arg is number else arg for arg in op.args)
                    if op.opcode is ops.SELECT:
                        added.append(less := Op(ops.COMPARE, BOOL, (kept, bound), "<", op.place))
                        op.args = (less, kept, bound)
                    each[each.index(op) : each.index(op)] = added


def _of_minimum(node: object) -> list[tuple[Value, Value]]:
    return _operands(node, "<", "minnum")


def _operands(op: object, symbol: str, function: str) -> list[tuple[Value, Value]]:
    """Of a minimum or a maximum, in each order in which the first is the result if the second is NaN."""
    if not isinstance(op, Op) or op.type is not F32:
        return []
    if maths_function(op) == function:
        return [(op.args[0], op.args[1]), (op.args[1], op.args[0])]
    return [(op.args[2], op.args[1])] if extreme(op) == symbol else []


def _foldable(body: Body) -> set[Value]:
    """The values, other than constants, that may need nothing from the launch on some path."""
    found: set[Value] = set()

    def folds(value: Value) -> bool:
        return isinstance(value, Const) or value in found

    for node in walk(body):
        found.update(phi for phi, value in flows(node) if folds(value))
        if isinstance(node, Loop) and node.counter and folds(node.counter.start):
            found.add(node.counter.index)
        if isinstance(node, Op) and all(map(folds, node.args)):
            found.update(
                node.results if node.args or space_of(node) in ("local", "table", "constant") else ()
            )
    return found
