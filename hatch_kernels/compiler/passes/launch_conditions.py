"""Collects what a fast body assumes, as terms that the launcher tests."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable, Sequence

from hatch_kernels.compiler.ir import ops
from hatch_kernels.compiler.ir.builder import bounds_of
from hatch_kernels.compiler.ir.structs import field_at
from hatch_kernels.compiler.ir.tree import Const, Op, Value
from hatch_kernels.compiler.ir.types import BOOL, I64
from hatch_kernels.compiler.passes.pointer_analysis import is_argument_field, offsets_of
from hatch_kernels.compiler.passes.polynomials import Polynomial
from hatch_kernels.manifest import Parameter, Slot, Term

SMALL = 2**31 - 2**24
"""The largest magnitude of a size or an index. What is left of an i32 takes any modest addition."""

_OPERATORS = {
    ops.ADD: "+", ops.SUB: "-", ops.MUL: "*", ops.QUOT: "//", ops.REM: "%", ops.FLOOR_DIV: "//", ops.MOD: "%",
    ops.AND: "&", ops.OR: "|", ops.XOR: "^", ops.SHL: "<<", ops.SHR: ">>", ops.SELECT: "if",
}  # fmt: skip
_SCALING = (*ops.DIVISIONS, ops.SHL, ops.SHR)
_SHAPES = {"nctaid": "grid", "ntid": "block"}
_MAX_TERM = 60  # operators. Each use spells a term again, so shared operands could double it at each step.


def number(value: int) -> Term:
    return ("number", value)


def joined(operator: str, terms: Iterable[Term]) -> Term:
    return functools.reduce(lambda a, b: (operator, a, b), terms)


def mentions(term: Term, operator: str) -> bool:
    return term[:1] == (operator,) or any(
        mentions(part, operator) for part in term if isinstance(part, tuple)
    )


def is_short(term: Term) -> bool:
    return _size(term) <= _MAX_TERM


class LaunchConditions:
    """A value is launch-invariant if it has a term: the host can then compute it, in exact integers."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.parameters = parameters
        self._required: dict[Term, Term] = {}  # a lower bound is under the term that it bounds
        self._small: dict[Polynomial, None] = {}
        self._terms: dict[Value, Term | None] = {}
        self._atoms: dict[Term, Value] = {}

    def term(self, value: Value) -> Term | None:
        if value not in self._terms:
            self._terms[value] = self.unwrapped(value) if _is_exact(value) else None
        return self._terms[value]

    def unwrapped(self, value: Value) -> Term | None:
        """What it would be if its own operation did not wrap."""
        if not value.type.is_integer or not isinstance(value, Op | Const):
            return None
        if isinstance(value, Const):
            return number(value.value)
        if value.opcode in (ops.ARGUMENT, ops.STATE, ops.LOAD):
            return self._input(value)
        if value.opcode not in ops.ANALYSED or (value.opcode in _SCALING and not self.scale(value)):
            return None
        operands = [term for arg in value.args if (term := self.term(arg))]
        if len(operands) < len(value.args) or sum(map(_size, operands)) > _MAX_TERM:
            return None
        if value.opcode in (ops.COPY, ops.CONVERT):
            return operands[0]
        return (value.info if value.opcode is ops.COMPARE else _OPERATORS[value.opcode], *operands)

    def scale(self, op: Op) -> Term | None:
        """What a division or a shift scales by, if that is launch-invariant and positive."""
        by, divides = op.args[1], op.opcode in ops.DIVISIONS
        if not (term := self.term(by)) or by.low < divides or (not divides and by.high > 63):
            return None
        if by.low == by.high:
            return number(by.low if divides else 1 << by.low)
        # Its bounds may rest on conditions that come later, and the host must not fail before those.
        self.require(("<=", number(int(divides)), term))
        if not divides:
            self.require(("<=", term, number(by.high)))
        return term if divides else ("<<", number(1), term)

    def _input(self, op: Op) -> Term | None:
        if op.opcode is ops.STATE:
            register, _, axis = op.info.partition(".")
            return (_SHAPES[register], "xyz".index(axis)) if register in _SHAPES else None
        if op.opcode is ops.ARGUMENT:
            slot: Slot = op.info
            return (slot.part, slot.parameter, *[slot.axis] * (slot.part != "value"))
        pointer, offsets = offsets_of(op.args[0])
        if not is_argument_field(op) or not isinstance(pointer, Op):
            return None
        offset = sum(each.args[1].low * each.info for each in offsets)
        path = field_at(self.parameters[pointer.info.parameter].type, offset, op.type.name)
        return ("value", pointer.info.parameter, *path) if path else None

    def assume(self, value: Value, low: int, high: int) -> None:
        """Give a launch-invariant value these bounds, which also show that it has not wrapped."""
        term = self._terms[value] = self.unwrapped(value)
        assert term
        before = _unwrapped_bounds(value)
        low, high = max(low, value.type.low), min(high, value.type.high)
        if before[0] < low:
            self.require(("<=", number(low), term))
        if before[1] > high == SMALL:
            self.require_small(self._product(term) if low >= 0 or before[0] >= 0 else self.atom(term))
        elif before[1] > high:
            self.require(("<=", term, number(high)))
        value.low, value.high = max(low, before[0]), min(high, before[1])

    def atom(self, term: Term) -> Polynomial:
        """Stands for the term, in the forms that `require_small` takes."""
        if term not in self._atoms:
            self._atoms[term] = atom = Value(I64)
            self._terms[atom] = term
            floor = self._required.get(term)
            atom.low = 1 if term[0] in _SHAPES.values() else floor[1][1] if floor else atom.low
        return Polynomial.of(self._atoms[term])

    def _product(self, term: Term) -> Polynomial:
        factors = term[1:] if term[0] == "*" else ()
        if not factors or not all(each[0] in ("extent", *_SHAPES.values()) for each in factors):
            return self.atom(term)
        return self.atom(factors[0]) * self.atom(factors[1])

    def require(self, condition: Term) -> None:
        match condition:
            case ("<=", ("number", _), term):
                self._required[term] = max(condition, self._required.get(term, condition))
            case _:
                self._required[condition] = condition

    def require_small(self, form: Polynomial) -> None:
        """Unless the form is one atom, none of its atoms or factors may be negative."""
        self._small[form] = None

    def sum_of(self, form: Polynomial) -> Term:
        products = []
        for monomial, factor in sorted(form.terms.items(), key=lambda item: -len(item[0])):
            terms = [term for atom in monomial if (term := self.term(atom))]
            assert len(terms) == len(monomial)
            products.append(joined("*", terms if factor == 1 and terms else [*terms, number(factor)]))
        return joined("+", products or [number(0)])

    def not_negative(self, form: Polynomial) -> Term:
        less, more = (Polynomial(t for t in (form * sign).terms.items() if t[1] > 0) for sign in (-1, 1))
        return ("<=", self.sum_of(less), self.sum_of(more))

    def conditions(self) -> tuple[Term, ...]:
        """Of the forms that must be small, only those that no other one exceeds."""
        largest: list[Polynomial] = []
        for form in sorted(self._small, key=lambda form: (-form.degree, -sum(form.terms.values()))):
            if not any(_exceeds(other, form) for other in largest):
                largest.append(form)
        return (*self._required.values(), *(("<=", self.sum_of(form), number(SMALL)) for form in largest))


def _exceeds(large: Polynomial, small: Polynomial) -> bool:
    """Whether each term of `small` is covered by one of `large`, with any further factors at least 1."""
    spare = dict(large.terms)
    for monomial, factor in small.terms.items():
        wanted = Counter(monomial)
        covering = (
            each
            for each in sorted(spare, key=len)
            if spare[each] >= factor and wanted <= Counter(each)
            if all(atom.low > 0 for atom in Counter(each) - wanted)
        )
        if (found := next(covering, None)) is None:
            return False
        spare[found] -= factor
    return True


def _unwrapped_bounds(value: Value) -> tuple[int, int]:
    if _is_exact(value):
        return value.low, value.high
    assert isinstance(value, Op)
    operands = [(arg.low, arg.high) for arg in value.args]
    return operands[0] if value.opcode is ops.CONVERT else bounds_of(value.opcode, value.type, *operands)


def _is_exact(value: Value) -> bool:
    if not isinstance(value, Op) or value.type is BOOL:
        return True
    if value.opcode is ops.CONVERT:
        return value.type.holds(value.args[0].low, value.args[0].high)
    return value.opcode not in ops.INTEGER_ARITHMETIC or bool(value.info)


def _size(term: Term) -> int:
    return 1 + sum(_size(part) for part in term if isinstance(part, tuple))
