"""Reads the tree's integers as polynomials, and its conditions as inequalities."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection
from typing import TypeAlias

from hatch_kernels.compiler.ir import ops
from hatch_kernels.compiler.ir.tree import Const, Op, Value
from hatch_kernels.compiler.ir.types import BOOL
from hatch_kernels.compiler.passes.intervals import NEGATED
from hatch_kernels.compiler.passes.patterns import as_index_test, is_pure
from hatch_kernels.compiler.passes.polynomials import Polynomial
from hatch_kernels.manifest import MAX_EXTENT

MAX_TERMS, MAX_DEGREE = 16, 6

Case: TypeAlias = tuple[Polynomial, list[Polynomial]]
"""What an atom may be, and the forms that are then >= 0."""


def inequalities(symbol: str, a: Polynomial, b: Polynomial) -> list[Polynomial]:
    """Each one is >= 0 where the comparison holds, and but for != they say all of it."""
    if symbol in ("==", "!="):
        return [b - a, a - b] if symbol == "==" else []
    gap = b - a if symbol in ("<", "<=") else a - b
    return [gap - 1 if symbol in ("<", ">") else gap]


class Forms:
    """Values that are computed alike share one atom, wherever they stand."""

    def __init__(self, whole: Collection[Value]) -> None:
        self.whole = whole  # these stay atoms
        self.known: dict[Value, Polynomial] = {}  # counters and arguments that stand for other forms
        # What an atom's operation implies.
        self.definitions: dict[Value, list[Polynomial]] = defaultdict(list)
        self.choices: dict[Value, list[Case]] = {}  # of a selection or a merge
        self.quotients: dict[Value, list[Polynomial]] = {}  # the dividend and the positive divisor of each
        self._wrapping: dict[Value, Polynomial] = {}
        self._exact: dict[Value, Polynomial] = {}
        self._atoms: dict[object, Value] = {}
        self._sufficient: dict[Value, list[list[Polynomial]]] = {}

    def exact(self, value: Value) -> Polynomial:
        """Equal to the value."""
        if value not in self._exact:
            form = self._expand(value, self.exact)
            if form is not None and value not in self.known:
                low, high = form.interval()
                promised = isinstance(value, Op) and (value.opcode is ops.COPY or _keeps_value(value))
                form = form if promised or value.type.holds(low, high) else None
            self._exact[value] = Polynomial.of(self._atom(value)) if form is None else form
        return self._exact[value]

    def wrapping(self, value: Value) -> Polynomial:
        """Equal to the value modulo 2**64. If it is shown to lie within the type, it is the value."""
        if value not in self._wrapping:
            form = self._expand(value, self.wrapping) if value.type.bits == 64 else None
            self._wrapping[value] = self.exact(value) if form is None else form
        return self._wrapping[value]

    def _expand(self, value: Value, read: Callable[[Value], Polynomial]) -> Polynomial | None:
        if isinstance(value, Const) or value in self.known:
            return self.known.get(value) or Polynomial.of(value.low)
        if not isinstance(value, Op) or not is_pure(value) or value in self.whole:
            return None
        form: Polynomial
        match value.opcode, value.args:
            case ((ops.COPY | ops.CONVERT), [source]):
                form = read(source)
            case ops.ADD, [a, b]:
                form = read(a) + read(b)
            case ops.SUB, [a, b]:
                form = read(a) - read(b)
            case ops.MUL, [a, b]:
                form = read(a) * read(b)
            case ops.SHL, [a, Const(value=count)]:
                form = read(a) * (1 << count)
            case _:
                return None
        return form if len(form.terms) <= MAX_TERMS and form.degree <= MAX_DEGREE else None

    def _atom(self, value: Value) -> Value:
        if not isinstance(value, Op) or not (is_pure(value) or value.opcode in (ops.REM, ops.MOD)):
            return value
        alike = (value.opcode, value.type, value.info, value.low, value.high, *map(self.exact, value.args))
        key = alike if is_pure(value) else value  # a remainder's facts hold only where it was computed
        if key not in self._atoms:
            self._atoms[key] = value
            self.definitions[value] = self._define(value)
        return self._atoms[key]

    def _define(self, op: Op) -> list[Polynomial]:
        own, args = Polynomial.of(op), [self.exact(arg) for arg in op.args]
        if op.opcode in (ops.QUOT, ops.FLOOR_DIV, ops.SHR) and (count := args[1].constant) is not None:
            divisor = 1 << count if op.opcode is ops.SHR else count
            return [args[0] - own * divisor, own * divisor + (divisor - 1) - args[0]]
        if op.opcode in (ops.QUOT, ops.FLOOR_DIV) and op.args[1].low > 0:
            self.quotients[op] = args
        if op.opcode is ops.REM:
            return [args[1] - own - 1, args[0] - own]
        if op.opcode is ops.MOD and op.args[1].low >= 0:
            return [args[1] - own - 1]
        if op.opcode is ops.AND:
            # The mask goes first, as a divisor does: it is what an array indexed by this is sized by.
            return [form - own for form, arg in zip(args, op.args, strict=True) if arg.low >= 0][::-1]
        test = op.args[0] if op.opcode is ops.SELECT else None
        if test:
            self.choices[op] = [
                (args[1], self.implied_by(test, True)),
                (args[2], self.implied_by(test, False)),
            ]
        if isinstance(test, Op) and test.opcode is ops.COMPARE and is_pure(test) and test.info[0] in "<>":
            compared = [self.exact(arg) for arg in test.args]
            if compared in (args[1:], args[:0:-1]):  # a minimum or a maximum
                is_minimum = (test.info[0] == "<") == (compared == args[1:])
                return [form - own if is_minimum else own - form for form in compared]
        return []

    def implied_by(self, test: Value, holds: bool) -> list[Polynomial]:
        """What follows from a comparison's outcome."""
        if not isinstance(test, Op) or test.opcode is not ops.COMPARE or not test.args[0].type.is_integer:
            return []
        a, b = test.args
        if holds and (index := as_index_test(test)):
            position, extent = map(self.exact, index)
            return [position, extent - position - 1]
        return inequalities(test.info if holds else NEGATED[test.info], self.exact(a), self.exact(b))

    def sufficient_for(self, condition: Value) -> list[list[Polynomial]]:
        """Alternatives, each a list of forms: if all in one list are >= 0, the condition holds."""
        if condition not in self._sufficient:
            self._sufficient[condition] = self._alternatives(condition)
        return self._sufficient[condition]

    def _alternatives(self, condition: Value) -> list[list[Polynomial]]:
        if not isinstance(condition, Op) or not is_pure(condition):
            return []
        if condition.opcode is ops.AND and condition.type is BOOL:
            a, b = map(self.sufficient_for, condition.args)
            return [list(dict.fromkeys(first + second)) for first in a[:2] for second in b[:2]]
        if condition.opcode is not ops.COMPARE:
            return []
        if index := as_index_test(condition):
            exact, wrapping, extent = self.exact(index[0]), self.wrapping(index[0]), self.exact(index[1])
            if exact == wrapping:
                return [[exact, extent - exact - 1]]
            # The second serves `if i + k < n`, which says something only of the sum after it has wrapped.
            does_not_wrap = [wrapping, wrapping * -1 + MAX_EXTENT]
            return [
                [exact, extent - exact - 1],
                [*does_not_wrap, extent - exact - 1],
                [wrapping, extent - wrapping - 1],
            ]
        symbols = "><" if condition.info == "!=" else [condition.info]
        return [inequalities(symbol, *map(self.exact, condition.args)) for symbol in symbols]


def _keeps_value(op: Op) -> bool:
    """Whether the operands' own bounds show that it does not wrap, though its polynomial's may not."""
    if op.opcode is ops.CONVERT:
        return op.type.holds(op.args[0].low, op.args[0].high)
    return bool(op.info)
