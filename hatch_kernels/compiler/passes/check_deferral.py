"""Takes the exits for failed checks out of a short loop that changes nothing, so that it can be unrolled.

An iteration that would fail, or need a slow path, is skipped. If any was, then once the loop ends the
original loop runs from the start.
"""

from __future__ import annotations

from collections.abc import Sequence

from hatch_kernels.compiler.ir import ops
from hatch_kernels.compiler.ir.builder import FALSE, Builder
from hatch_kernels.compiler.ir.cloning import Cloner, like
from hatch_kernels.compiler.ir.tree import (
    Body,
    Counter,
    Function,
    Guard,
    Guards,
    If,
    Jump,
    Label,
    Loop,
    Op,
    Phi,
    Region,
    Value,
    bodies_of,
    has_effect,
    walk,
)
from hatch_kernels.compiler.ir.types import BOOL, I32
from hatch_kernels.compiler.passes.loop_analysis import (
    has_side_effects,
    is_plain,
    likely_nodes,
    loops_in,
)
from hatch_kernels.compiler.passes.pointer_analysis import Origins
from hatch_kernels.compiler.passes.unrolling import rarely_run
from hatch_kernels.language.intrinsics.table import Effect
from hatch_kernels.manifest import Parameter, Pointer

MAX_NODES = 100  # a longer iteration gains nothing from being unrolled


def defer_checks(function: Function, parameters: Sequence[Parameter], slow_paths: set[If]) -> list[Loop]:
    """Return the loops that changed. `slow_paths` are branches whose two arms do the same."""
    body = function.body
    loops = [node for node in likely_nodes(body) if isinstance(node, Loop) and _can_defer(node, slow_paths)]
    # After a skipped iteration the variables are wrong, so only a check keeps a load within its array.
    origins = Origins(body)
    loops = [loop for loop in loops if function.is_checked and _reads_only_arrays(loop, origins, parameters)]
    for around, loop in loops_in(body):
        if loop in loops:
            around[-1:-1] = _defer(loop, slow_paths)
    return loops


def _can_defer(loop: Loop, slow_paths: set[If]) -> bool:
    if loop.unroll is not None or not is_plain(loop) or any(map(has_side_effects, walk(loop.body))):
        return False
    nodes = list(likely_nodes(loop.body))
    return len(nodes) <= MAX_NODES and any(isinstance(n, Guard | Guards) or n in slow_paths for n in nodes)


def _reads_only_arrays(loop: Loop, origins: Origins, parameters: Sequence[Parameter]) -> bool:
    reads = (op for op in walk(loop.body) if isinstance(op, Op) and has_effect(op, Effect.READS))
    return all(
        op.opcode is not ops.CALL
        and all(
            root.opcode is ops.STORAGE
            or (root.opcode is ops.ARGUMENT and not isinstance(parameters[root.info.parameter].type, Pointer))
            for root in origins.roots(op.args[0])
        )
        for op in reads
    )


def _limit(counter: Counter) -> tuple[Body, Value]:
    """Skip a range past 32 bits. It may be the very fault that a check would find, and it would never end."""
    build, ends = Builder(), (counter.start, counter.stop)
    fits = build.all(
        *(build.compare(">=", end, I32.low) for end in ends),
        *(build.compare("<=", end, I32.high) for end in ends),
    )
    counter.stop = build.select(fits, counter.stop, counter.start)
    return build.body, fits


def _defer(loop: Loop, slow_paths: set[If]) -> Body:
    """Return what must come before the loop."""
    assert loop.counter
    label, original = loop.label, rarely_run(Cloner().body([loop]))
    unchanged, passed = list(label.phis), Phi(BOOL, label)
    label.phis.append(passed)
    before, is_short = _limit(loop.counter)
    loop.initial.append(is_short)
    latch = Label()  # with several jumps back, LLVM would see nested loops
    latch.phis = [like(phi, latch) for phi in label.phis]
    for node in walk(loop.body):
        if isinstance(node, Jump) and node.label is label:
            node.label, node.values = latch, [*node.values, passed]

    def rewrite(body: Body) -> None:
        for position, node in enumerate(body):
            skip: Body = [Jump(latch, [*unchanged, FALSE])]
            if isinstance(node, Guard | Guards):
                rewrite(rest := body[position + 1 :])
                members = node.members if isinstance(node, Guards) else [node]
                # All of them, since range analysis learns less from the condition that they share.
                build = Builder()
                passes = build.all(*(member.condition for member in members))
                body[position:] = [*build.body, If(passes, rest, skip, likely=True)]
                return
            if isinstance(node, If) and node in slow_paths:
                node.otherwise = skip
            for inner in bodies_of(node):
                rewrite(inner)

    rewrite(loop.body)
    loop.unroll = 4 if len(list(walk(loop.body))) <= MAX_NODES // 2 else 2
    loop.body = [Region(latch, loop.body), Jump(label, [*latch.phis])]
    loop.counter.done = [If(passed, loop.counter.done, original, likely=True)]
    return before
