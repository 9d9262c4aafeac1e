"""Converts a float to an i32, which saturates sooner than an i64, where nothing can tell the two apart.

That is so if the integer is only compared with small numbers, until a comparison has shown it to be small.
"""

from __future__ import annotations

from collections import defaultdict

from hatch_kernels.compiler.ir import ops
from hatch_kernels.compiler.ir.tree import Body, Jump, Node, Op, Region, Value, bodies_of, flows, walk
from hatch_kernels.compiler.ir.types import I32, I64
from hatch_kernels.compiler.passes.loop_analysis import read_by
from hatch_kernels.compiler.passes.patterns import as_index_test
from hatch_kernels.compiler.passes.polynomials import Interval
from hatch_kernels.compiler.passes.range_analysis import Ranges, both


def is_conversion(node: Node) -> bool:
    """Whether it makes a 64-bit integer of a float."""
    if not isinstance(node, Op) or node.opcode is not ops.CONVERT:
        return False
    return node.args[0].type.is_float and node.type.is_integer and node.type.bits == 64


def saturate_conversions(function: Body, ranges: Ranges) -> bool:
    """Return whether anything changed."""
    nodes = list(walk(function))
    users: dict[Value, list[Node]] = defaultdict(list)
    for node in nodes:
        for value in read_by(node):
            users[value].append(node)
    merges = {node.label for node in nodes if isinstance(node, Region)}

    def is_unobserved(value: Value, seen: set[Value]) -> bool:
        if value in seen:
            return True
        seen.add(value)
        for user in users[value]:
            known = ranges.known_at[user]
            if isinstance(user, Op) and user.opcode is ops.SELECT:
                arms = zip(user.args[1:], (True, False), strict=True)
                paths = [
                    both(known, ranges.follows(user.args[0], taken)) for arm, taken in arms if arm is value
                ]
            else:
                paths = [known]
            if all(_is_inside(ranges.at(value, path)) for path in paths):
                continue
            if isinstance(user, Op) and user.opcode is ops.COMPARE:
                is_fine = any(map(_is_inside, ranges.operands[user])) and (
                    value.type is I64 or as_index_test(user)
                )
            elif isinstance(user, Op):
                is_copy = user.opcode in (ops.SELECT, ops.COPY, ops.CONVERT) and user.type.is_integer
                is_fine = is_copy and user.type.bits == 64 and is_unobserved(user, seen)
            else:
                phis = (phi for phi, brought in flows(user) if brought is value)
                is_fine = (
                    isinstance(user, Jump)
                    and user.label in merges
                    and all(is_unobserved(p, seen) for p in phis)
                )
            if not is_fine:
                return False
        return True

    chosen = [op for op in nodes if isinstance(op, Op) and is_conversion(op) and op.type is I64]
    chosen = [op for op in chosen if is_unobserved(op, set())]
    for body in [function, *(inner for node in nodes for inner in bodies_of(node))]:
        for op in (each for each in chosen if each in body):
            body.insert(body.index(op), half := Op(ops.CONVERT, I32, op.args, None, op.place))
            op.args, op.low, op.high = (half,), I32.low, I32.high
    return bool(chosen)


def _is_inside(interval: Interval) -> bool:
    return I32.low < interval[0] and interval[1] < I32.high
