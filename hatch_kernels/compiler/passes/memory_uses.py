"""Finds which parameters a kernel writes and copies through, and refuses misuse of memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from hatch_kernels.compiler.ir import ops
from hatch_kernels.compiler.ir.structs import references_in
from hatch_kernels.compiler.ir.tree import Body, Const, Op, Value
from hatch_kernels.compiler.ir.types import POINTER
from hatch_kernels.compiler.passes.alignment_analysis import tile_alignments
from hatch_kernels.compiler.passes.pointer_analysis import Origins, space_of
from hatch_kernels.diagnostics import BuildError
from hatch_kernels.manifest import Parameter, Tile


@dataclass
class Uses:
    """By the parameter's position."""

    # Each with the offsets of the pointers and maps in it that are written through, if it is passed by value.
    written: dict[int, set[int]] = field(default_factory=lambda: defaultdict(set))
    opaque: set[int] = field(default_factory=set)  # their tensor maps go to inline PTX
    tiles: dict[int, dict[Tile, None]] = field(default_factory=lambda: defaultdict(dict))


def can_be_refused(op: Op) -> bool:
    """Whether an error here may point at it, so that it needs its place in the source."""
    return op.opcode.written is not None or op.opcode in (ops.SHARED_ADDRESS, ops.GLOBAL_ADDRESS)


def record_uses(body: Body, parameters: Sequence[Parameter], uses: Uses) -> None:
    _UseFinder(body, parameters, uses).run()


class _UseFinder(Origins):
    def __init__(self, body: Body, parameters: Sequence[Parameter], uses: Uses) -> None:
        super().__init__(body)
        self.parameters = parameters
        self.uses = uses
        self.body = body

    def run(self) -> None:
        for op in self.operations:
            for address in op.written:
                (self.may_write if op.opcode is ops.CALL else self.write)(op, address)
            if op.opcode is ops.STORE:
                self.escape(op)
            if op.opcode in (ops.SHARED_ADDRESS, ops.GLOBAL_ADDRESS):
                self.require_space(op)
        alignments = tile_alignments(self.body)  # once `require_space` has raised them
        for op in self.operations:
            if op.opcode is ops.TILE:
                op.info = op.info._replace(align=alignments[op.args[1]])
                for root, distance in self.roots(op.args[0]).items():
                    self.uses.tiles[root.info.parameter][op.info._replace(offset=distance)] = None
                    if op.info.stores:
                        self.mark_fields(root, op.args[0])

    def mark_written(self, root: Op) -> None:
        """A pointer that was loaded from a struct parameter leads to an array given in that struct."""
        for owner in self.roots(root.args[0]) if root.opcode is ops.LOAD else ():
            if space_of(owner) == "value":
                self.mark_fields(owner, root.args[0])
        if space_of(root) == "data":
            self.uses.written.setdefault(root.info.parameter, set())

    def mark_fields(self, owner: Op, address: Value | None) -> None:
        """The pointers or maps in a parameter that can lie at the address. With no address, all of them."""
        kind = self.parameters[owner.info.parameter].type
        paths = dict(references_in(kind))
        places = self.places(owner, address, max(paths, default=0)) if address else set()
        if not places or any(offset not in paths for offset, _ in places):
            places = {(offset, False) for offset in paths}
        indexed = {paths[offset] for offset, varies in places if varies}
        found = {offset for offset, _ in places} | {offset for offset in paths if paths[offset] in indexed}
        self.uses.written[owner.info.parameter] |= found

    def places(self, owner: Op, address: Value, last: int) -> set[tuple[int, bool]]:
        """Its offsets from the owner with each variable index as 0, and whether there is such an index.

        It is empty if an offset passes `last`, as that of a pointer which a loop advances does.
        """
        seen: set[tuple[Value, int, bool]] = set()
        pending = [(address, 0, False)]
        while pending:
            value, offset, varies = state = pending.pop()
            if state in seen or value.type is not POINTER:
                continue
            if abs(offset) > last:
                return set()
            seen.add(state)
            if isinstance(value, Op) and value.opcode is ops.OFFSET:
                count = value.args[1]
                offset += count.value * value.info if isinstance(count, Const) else 0
                varies |= not isinstance(count, Const)
            pending += [(source, offset, varies) for source in self.sources.get(value, ())]
        return {(offset, varies) for value, offset, varies in seen if value is owner}

    def write(self, op: Op, pointer: Value) -> None:
        for root in self.reach(pointer):
            space = space_of(root)
            self.mark_written(root)
            if space == "value":
                parameter = self.parameters[root.info.parameter]
                name = parameter.name
                if parameter.grid_constant:
                    message = f"this writes to '{name}', a grid constant, which all threads read in place"
                    raise _error(op, message, "copy what you need into variables, or drop GridConstant")
                advice = f"to change this thread's copy, assign through the parameter: {name}.field = value"
                raise _error(op, f"this writes into '{name}', which is passed by value", advice)
            elif space in ("table", "constant", "variable"):
                advice = "pass the array as a parameter, or copy it into a cuda.local.array"
                raise _error(op, "this writes to a constant array", advice)
            elif space == "local" and op.opcode not in (ops.STORE, ops.WIDE_STORE):
                raise _error(
                    op, "a GPU has no atomics on a local array", "only its own thread sees it: use +="
                )

    def may_write(self, op: Op, address: Value) -> None:
        for root in self.reach(address):
            self.mark_written(root)
            if space_of(root) == "value":  # the call may follow any pointer or map in it
                self.mark_fields(root, None)
                self.uses.opaque.add(root.info.parameter)

    def escape(self, store: Op) -> None:
        """A pointer that is stored can be written through out of our sight."""
        for root in self.roots(store.args[1]):
            self.mark_written(root)
            if space_of(root) == "value":
                name = self.parameters[root.info.parameter].name
                message = f"a reference into '{name}' escapes here, and it exists only during the launch"
                raise _error(store, message, "store the values, not a pointer to them")

    def require_space(self, op: Op) -> None:
        for root in self.roots(op.args[0]):
            if op.opcode is ops.GLOBAL_ADDRESS and space_of(root) not in ("data", "table", ops.LOAD.name):
                raise _error(
                    op, "this needs an array in global memory", "give it one of the kernel's parameters"
                )
            if op.opcode is ops.SHARED_ADDRESS:
                if space_of(root) not in ("shared", "dynamic"):
                    advice = "declare it with cuda.shared.array"
                    raise _error(op, "this needs memory that is this block's own shared memory", advice)
                root.info.align = max(root.info.align, op.info or 1)


def _error(op: Op, message: str, help: str) -> BuildError:
    assert op.place
    return BuildError(message, op.place.span, op.place.notes, help)
