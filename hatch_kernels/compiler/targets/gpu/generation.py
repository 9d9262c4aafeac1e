"""Makes the PTX of a module's typed entries, through the back end that the settings name."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from hatch_kernels.compiler.ir.tree import Function
from hatch_kernels.compiler.records import Options, Unit
from hatch_kernels.compiler.targets.entries import TypedEntry
from hatch_kernels.compiler.targets.gpu import nvptx, nvvm
from hatch_kernels.compiler.targets.gpu.clamps import without_saturations
from hatch_kernels.compiler.targets.gpu.conversions import with_wide_conversions
from hatch_kernels.compiler.targets.gpu.lowering import GpuDialect
from hatch_kernels.compiler.targets.gpu.nvvm_lowering import LegacyDialect, ModernDialect
from hatch_kernels.compiler.targets.gpu.reductions import with_reductions
from hatch_kernels.compiler.toolkit import Toolkit
from hatch_kernels.manifest import Architecture, Module


@dataclass(frozen=True)
class TargetGroup:
    """The targets whose entries have the same trees and dialect, and so the same IR."""

    dialect: type[GpuDialect]
    members: list[tuple[TypedEntry, Function]]
    cubins: list[Architecture]
    shipped: list[Architecture]


def _dialect_for(architecture: Architecture, options: Options) -> type[GpuDialect]:
    if options.backend == "llvm":
        return GpuDialect
    return LegacyDialect if architecture.sm < nvvm.FIRST_MODERN_SM else ModernDialect


def groups_of(entries: Sequence[TypedEntry], options: Options) -> list[TargetGroup]:
    groups: dict[tuple[type[GpuDialect], tuple[Function, ...]], TargetGroup] = {}
    for architecture in sorted({each for entry in entries for each in entry.gpu}):
        dialect = _dialect_for(architecture, options)
        for is_cubin in (True, False):
            wanted = [e for e in entries if architecture in (e.plan.cubins if is_cubin else e.plan.ptx)]
            if members := [(entry, entry.gpu[architecture]) for entry in wanted]:
                # An older target's PTX serves a plain cubin, whatever dialect it came from.
                trees = tuple(tree for _, tree in members)
                older = groups.get((LegacyDialect, trees)) if is_cubin and not architecture.suffix else None
                is_served = older and any(not each.suffix for each in (*older.cubins, *older.shipped))
                key = LegacyDialect if is_served else dialect, trees
                group = groups.setdefault(key, TargetGroup(dialect, members, [], []))
                (group.cubins if is_cubin else group.shipped).append(architecture)
    return list(groups.values())


@dataclass(frozen=True)
class Lowered:
    """A group as LLVM IR, with all else that its PTX depends on. Its `repr` goes into the cache's key."""

    text: str
    aligned: dict[str, int]
    kernels: tuple[str, ...]
    symbols: tuple[str, ...]
    variables: tuple[str, ...]
    cubins: dict[Architecture, list[Architecture]]  # by the target of their PTX
    shipped: list[Architecture]
    dialect: GpuDialect = field(repr=False)


def lower_group(group: TargetGroup, module: Module, options: Options) -> Lowered:
    dialect = group.dialect(module.variables, options.fast_math, module.source if options.lineinfo else None)
    bodies = [body for entry, tree in group.members for body in entry.bodies(tree)]
    for record, tree in bodies:
        dialect.add(record, tree)
    return Lowered(
        dialect.text(),
        dialect.aligned,
        tuple(entry.name for entry, _ in group.members),
        tuple(record.symbol for record, _ in bodies),
        tuple(variable.symbol for variable in module.variables),
        dict(_shared_ptx(group)),
        group.shipped,
        dialect,
    )


def units_of(lowered: Lowered, options: Options, toolkit: Toolkit) -> Iterator[Unit]:
    for architecture, cubins in lowered.cubins.items():
        ptx = lowered.dialect.with_true_alignments(_compile_ir(lowered.text, architecture, options, toolkit))
        ptx = with_wide_conversions(with_reductions(ptx if options.fast_math else without_saturations(ptx)))
        ships, ir = architecture in lowered.shipped, lowered.text if options.keep_ir else None
        yield Unit(ptx, architecture, lowered.symbols, lowered.variables, tuple(cubins), ships, ir)


def _compile_ir(text: str, architecture: Architecture, options: Options, toolkit: Toolkit) -> str:
    libdevice, fast_math = toolkit.libdevice, options.fast_math
    if options.backend == "llvm":
        return nvptx.compile_ir(text, architecture, libdevice=libdevice, fast_math=fast_math)
    library, lineinfo = toolkit.libnvvm(), options.lineinfo
    return nvvm.compile_ir(
        text, architecture, library=library, libdevice=libdevice, fast_math=fast_math, lineinfo=lineinfo
    )


def _shared_ptx(group: TargetGroup) -> dict[Architecture, list[Architecture]]:
    """The PTX to make, each with the cubins that it serves. An `a` or `f` target has its own."""
    made: dict[Architecture, list[Architecture]] = defaultdict(list, {each: [] for each in group.shipped})
    for target in group.cubins:
        older = (each for each in made if not each.suffix and not target.suffix and each.sm <= target.sm)
        made[next(older, target)].append(target)
    return made
