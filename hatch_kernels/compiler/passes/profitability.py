"""Decides whether a kernel gains enough from a fast body to pay for its size and its test at each launch."""

from __future__ import annotations

from hatch_kernels.compiler.ir import ops
from hatch_kernels.compiler.ir.tree import Body, Guard, Loop, Node, Op, bodies_of
from hatch_kernels.compiler.passes.loop_analysis import trip_count

_FEW = 8  # instructions. An elementwise kernel hides that many behind its accesses.


def has_costly_integers(body: Body) -> bool:
    return _cost(body) > _FEW


def _cost(body: Body) -> int:
    """About how many instructions its checks and the high halves of its integers take."""
    total = 0
    for node in body:
        inner = sum(map(_cost, bodies_of(node)))
        if isinstance(node, Loop):
            iterations = trip_count(node)
            inner = _FEW + 1 if iterations is None else inner * iterations
        total += inner + _own_cost(node)
    return total


def _own_cost(node: Node) -> int:
    if not isinstance(node, Op):
        return isinstance(node, Guard)
    values = (node, *node.args)
    if not any(each.type.is_integer and each.type.bits == 64 for each in values):
        return 0
    if node.opcode in ops.DIVISIONS or (node.opcode is ops.CONVERT and any(v.type.is_float for v in values)):
        return _FEW + 1
    return node.opcode in (*ops.INTEGER_ARITHMETIC, ops.COMPARE, ops.SELECT)
