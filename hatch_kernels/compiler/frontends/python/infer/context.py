"""The state of typing one entry: the tree so far, the stack of inlined calls, and errors."""

from __future__ import annotations

import abc
import ast
import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, NamedTuple, TypeVar

from hatch_kernels.compiler.frontends.python.infer.liveness import Liveness
from hatch_kernels.compiler.frontends.python.infer.values import Item
from hatch_kernels.compiler.frontends.python.resolve.datatypes import Types
from hatch_kernels.compiler.frontends.python.resolve.signatures import Signature
from hatch_kernels.compiler.frontends.python.resolve.syntax import FunctionNode, SourceFile
from hatch_kernels.compiler.ir.builder import Builder, is_const
from hatch_kernels.compiler.ir.tree import Guard, Label, Place, Storage, Value
from hatch_kernels.compiler.ir.types import Type
from hatch_kernels.compiler.passes.memory_uses import can_be_refused
from hatch_kernels.diagnostics import BuildError
from hatch_kernels.language.decorators import ConstantDefinition
from hatch_kernels.manifest import Architecture, Array, Check, CheckKind, Data, Variable

MAX_OPERATIONS = 150_000  # typing this many takes about five seconds


class PathEnded(Exception):
    """The code being typed has jumped or stopped, so nothing after it runs."""


@dataclass
class Findings:
    """What shows only after the code that it changes is typed. An entry is typed until they stop growing."""

    resumed_iterators: set[object] = field(default_factory=set)
    polling_loops: set[object] = field(default_factory=set)
    exact_merges: list[set[object]] = field(default_factory=list)  # from each round

    def __len__(self) -> int:
        return sum(map(len, vars(self).values()))


class MergedConstant(NamedTuple):
    """What Python has on one path, where a narrow float stands. A `value` of None is a small integer."""

    merge: object
    value: float | None
    has_changed: bool = False


@dataclass(eq=False)
class Frame:
    """One inlined call."""

    function: FunctionType  # for an inner function, the one that holds it
    node: FunctionNode
    file: SourceFile
    liveness: Liveness
    position: Any  # the syntax node being typed
    bindings: dict[TypeVar, Data]
    scope: Mapping[str, Any]  # what its annotations can name, before the module's globals
    is_kernel: bool = False
    outer: Frame | None = None  # where an inner function was defined
    variables: dict[str, Item] = field(default_factory=dict)
    declared: dict[str, Data | Array] = field(default_factory=dict)
    borrowed: frozenset[object] = frozenset()  # the origins of the structs that its caller gave it
    loops: list[Any] = field(default_factory=list)  # where break and continue go
    returns: Any = None  # where return goes
    statement: Any = None

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "<lambda>")


@dataclass(frozen=True)
class Scope:
    """What the entries of one source share."""

    types: Types
    variables: Mapping[ConstantDefinition, Variable]
    lineinfo: bool = False
    tables: dict[object, Storage] = field(default_factory=dict)
    strings: set[str] = field(default_factory=set)  # those that the kernels use


class Context(abc.ABC):
    """The three abstract methods let every part of the typer recurse without importing the others."""

    def __init__(
        self, signature: Signature, architecture: Architecture | None, scope: Scope, findings: Findings
    ) -> None:
        self.findings = findings
        self.signature = signature
        self.architecture = architecture  # None for the CPU
        self.scope = scope
        self.types = scope.types
        self.build = Builder(lambda op: self.place() if scope.lineinfo or can_be_refused(op) else None)
        self.frames: list[Frame] = []
        self.loop_starts: list[int] = []  # for each loop being typed, the serial of its first value
        self.work = 0.0  # what typing has taken, in operations, beside those that it has emitted
        self.uses_sm = False
        self.cpu_obstacle: str | None = None
        self.shared: dict[object, Storage] = {}
        self.waits_by_polling = False
        self.while_loops: dict[Label, object] = {}  # the origin of each of the user's
        self.polls = 0  # atomics and fences so far: a loop that holds one may be waiting for another thread
        self.copies = 1  # that the unrolled loops around this place will make of it
        self.roundings: dict[Value, Value] = {}  # the float that math.floor and its like made an integer of
        self.sources: dict[Item, list[Item]] = {}  # the numbers that a phi, or a choice, picks from
        self.assumptions: list[tuple[Type, Item]] = []  # that a type holds all the sources of a number
        self.from_u32: set[Value] = set()
        self.merged_constants: dict[Item, frozenset[MergedConstant]] = {}
        self.needed_merges: list[object] = []
        self.used_iterators: frozenset[Item] = frozenset()  # on the way here
        # Reads of variables that no path has set. A later pass over a loop may find that one does.
        self.unset_reads: list[BuildError] = []

    @abc.abstractmethod
    def evaluate(self, node: ast.expr) -> Item: ...

    @abc.abstractmethod
    def execute(self, body: list[ast.stmt]) -> None: ...

    @abc.abstractmethod
    def call(self, function: Item | Callable[..., Any], /, *args: Item, **keywords: Item) -> Item:
        """Call an item, or a function of our own library."""

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    @contextlib.contextmanager
    def at(self, node: ast.expr) -> Iterator[None]:
        """Errors and checks point at this node meanwhile."""
        frame, outer = self.frame, self.frame.position
        frame.position = node
        try:
            yield
        finally:
            frame.position = outer

    def place(self, node: Any = None) -> Place:
        """Where the user's code stands. Inside our library, that is the call that led into it."""
        frames = [frame for frame in self.frames if not frame.file.is_library] or self.frames[-1:]
        if not frames:
            return Place(self.signature.span)
        inner = frames[-1]
        notes = [
            f"in '{callee.name}', called at {caller.file.name}:{caller.position.lineno}"
            for caller, callee in itertools.pairwise(frames)
        ][::-1]
        if self.signature.variant:
            notes.append(f"in kernel '{self.signature.name}' with {self.signature.variant}")
        span = inner.file.span(node if node and inner is self.frame else inner.position)
        return Place(span, tuple(notes))

    def error(self, message: str, help: str | None, node: Any = None, note: str | None = None) -> BuildError:
        place = self.place(node)
        return BuildError(message, place.span, [*([note] if note else []), *place.notes], help)

    def spend(self, operations: float) -> None:
        self.work += operations
        if self.work + self.build.count > MAX_OPERATIONS:
            message = (
                f"with its calls inlined, kernel '{self.signature.name}' passes {MAX_OPERATIONS:,} operations"
            )
            raise self.error(message, "turn repeated calls into a loop, or split the kernel")

    def require_sm(self, what: str, sm: int) -> None:
        if self.architecture and self.architecture.sm < sm:
            message = f"{what} needs sm_{sm}, and this kernel is built for {self.architecture}"
            raise self.error(message, f"give the kernel min_sm={sm}, or use it under `if cuda.sm >= {sm}:`")

    def gpu_only(self, reason: str) -> None:
        if self.architecture is None and self.cpu_obstacle is None:
            self.cpu_obstacle = f"{reason}, at {self.place().span.place}"

    def origin(self) -> frozenset[object]:
        """Names this place in the inlined code, the same on every pass over a loop."""
        return frozenset([tuple(frame.position for frame in self.frames)])

    def check(self, kind: CheckKind, message: str) -> Check:
        span = self.place().span
        return Check(kind, span.file, span.line, message)

    @property
    def checks(self) -> bool:
        return self.signature.checks or self.architecture is None

    def guard(
        self, condition: Value, kind: CheckKind, message: str, *details: Value, always: bool = False
    ) -> None:
        if (always or self.checks) and not is_const(condition, 1):
            reported = details if self.architecture is None else ()  # a GPU reports only which check failed
            self.build.body.append(Guard(condition, self.check(kind, message), reported))
