"""Removes the pure operations and the phis that nothing needs."""

from __future__ import annotations

from collections import defaultdict

from hatch_kernels.compiler.ir.tree import (
    Body,
    Guard,
    Guards,
    If,
    Jump,
    Loop,
    Node,
    Op,
    Region,
    Value,
    bodies_of,
    flows,
    walk,
)


def remove_dead_code(body: Body) -> None:
    live, nodes = live_values(body), list(walk(body))
    for node in nodes:
        if isinstance(node, Jump | Loop):
            values = node.values if isinstance(node, Jump) else node.initial
            values[:] = [value for phi, value in flows(node) if phi in live]
    for node in nodes:
        if isinstance(node, Region | Loop) and node.label:
            node.label.phis = [phi for phi in node.label.phis if phi in live]
    for each in [body, *(inner for node in nodes for inner in bodies_of(node))]:
        each[:] = [node for node in each if not isinstance(node, Op) or node in live]


def live_values(body: Body) -> set[Value]:
    inputs: dict[Value, list[Value]] = defaultdict(list)
    pending: list[Value] = []
    for node in walk(body):
        pending += _needed_by(node)
        if isinstance(node, Op):
            inputs[node] += node.args
        for phi, value in flows(node):
            inputs[phi].append(value)
    return reachable(pending, inputs)


def reachable(pending: list[Value], edges: dict[Value, list[Value]]) -> set[Value]:
    found = set()
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += edges.get(value, ())
    return found


def _needed_by(node: Node) -> list[Value]:
    match node:
        case Op() if node.effects or not node.args or node.results != (node,):
            return [node]
        case If(condition):
            return [condition]
        case Guard(condition, _, details):
            return [condition, *details]
        case Guards(condition, members):
            return [condition, *(value for member in members for value in _needed_by(member))]
        case Loop(counter=counter) if counter:
            return [*counter.range]
    return []
