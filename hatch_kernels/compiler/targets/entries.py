"""What a front end that makes the typed IR hands to the targets."""

from __future__ import annotations

from dataclasses import dataclass

from hatch_kernels.compiler.assembly.units import ImagePlan
from hatch_kernels.compiler.ir.tree import Function
from hatch_kernels.manifest import Architecture, Entry


@dataclass(frozen=True)
class TypedEntry:
    name: str
    record: Entry
    plan: ImagePlan
    gpu: dict[Architecture, Function]  # architectures share a tree unless it asked which one it is for
    cpu: Function | None

    def bodies(self, tree: Function) -> list[tuple[Entry, Function]]:
        """The functions to make of one of its trees, each with the record under its own symbol."""
        fast = self.record.fast
        if fast is None:
            return [(self.record, tree)]
        # Where only another target gains from a fast body, the general one serves as both.
        return [(self.record, tree), (self.record._replace(symbol=fast.symbol), tree.fast or tree)]
