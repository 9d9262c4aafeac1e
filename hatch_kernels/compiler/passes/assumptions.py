"""Reads a kernel's `requires` as assumptions, which every launch checks."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator

from hatch_kernels.compiler.ir import ops
from hatch_kernels.compiler.ir.builder import COMPARISONS, Builder
from hatch_kernels.compiler.ir.tree import Body, Const, Op, Value
from hatch_kernels.compiler.ir.types import I64
from hatch_kernels.compiler.passes.polynomials import Polynomial
from hatch_kernels.compiler.passes.symbolic import Forms, inequalities
from hatch_kernels.manifest import Contract, Term

_OPERATORS: dict[str, Callable[[Polynomial, Polynomial], Polynomial]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
}


def bound_arguments(contract: Contract, body: Body) -> None:
    """Give the arguments the constant bounds that are required of them."""
    arguments = _arguments(body)
    forms = {term: Polynomial.of(op) for term, op in arguments.items()}
    for fact in map(Polynomial.tightened, _inequalities(_conditions(contract), forms)):
        if len(fact.atoms) == 1 and (parts := fact.split(op := fact.atoms[0])):
            slope, rest = (part.constant or 0 for part in parts)
            if slope == 1 and op.low < -rest <= op.high:
                op.low = -rest
            elif slope == -1 and op.low <= rest < op.high:
                op.high = rest


def facts_of(contract: Contract, body: Body, forms: Forms) -> list[Polynomial]:
    arguments, conditions = _arguments(body), _conditions(contract)

    # Equal arguments share one atom, and a multiple of 16 is 16 times another.
    same = {term: term for term in arguments}
    for condition in conditions:
        if condition[0] == "==" and condition[1] in same and condition[2] in same:
            kept, dropped = sorted((same[condition[1]], same[condition[2]]))
            same = {term: kept if other == dropped else other for term, other in same.items()}
    atoms = {term: Polynomial.of(arguments[term]) for term in same.values()}
    for condition in conditions:
        match condition:
            case ("==", ("%", term, ("number", int(divisor))), ("number", 0)) if 1 < divisor < 2**31:
                if term in same and arguments[same[term]].low >= 0:
                    atoms[same[term]] = Polynomial.of(_quotient(arguments[same[term]], divisor)) * divisor
    forms_of = {term: atoms[other] for term, other in same.items()}
    forms.known |= {arguments[term]: form for term, form in forms_of.items()}
    _substitute(conditions, arguments, same)
    return _inequalities(conditions, forms_of)


def _arguments(body: Body) -> dict[Term, Op]:
    return {
        (op.info.part, op.info.parameter, *([op.info.axis] if op.info.part != "value" else [])): op
        for op in body
        if isinstance(op, Op) and op.opcode is ops.ARGUMENT and op.type.is_integer
    }


def _conditions(contract: Contract) -> list[Term]:
    return [part for formula in contract.requires for part in _conjuncts(formula.terms[0])]


def _inequalities(conditions: list[Term], forms: dict[Term, Polynomial]) -> list[Polynomial]:
    facts = []
    for symbol, *sides in conditions:
        if symbol in COMPARISONS:
            a, b = (_read(side, forms) for side in sides)
            facts += inequalities(symbol, a, b) if a and b else []
    return facts


def _read(term: Term, arguments: dict[Term, Polynomial]) -> Polynomial | None:
    """The term as a polynomial in the integer arguments, if it is one."""
    if term[0] == "number":
        return Polynomial.of(term[1]) if type(term[1]) is int else None
    if term[0] not in _OPERATORS:
        return arguments.get(term)
    a, b = (_read(side, arguments) for side in term[1:])
    return _OPERATORS[term[0]](a, b) if a and b else None


def _substitute(conditions: list[Term], arguments: dict[Term, Op], same: dict[Term, Term]) -> None:
    """Let the code itself use one value for equal arguments, and a constant for one that is fixed."""
    fixed = {
        same[term]: side[1]
        for symbol, *sides in conditions
        if symbol == "=="
        for term, side in (sides, sides[::-1])
        if term in same and side[0] == "number" and type(side[1]) is int
    }
    for term, op in arguments.items():
        other: Value = arguments[same[term]]
        if same[term] in fixed and op.low <= fixed[same[term]] <= op.high:
            other = Const(op.type, fixed[same[term]])
        if isinstance(other, Const) or (other.serial < op.serial and other.type is op.type):
            op.opcode, op.args = ops.COPY, (other,)


def _conjuncts(term: Term) -> Iterator[Term]:
    if term[0] == "and":
        for side in term[1:]:
            yield from _conjuncts(side)
    else:
        yield term


def _quotient(value: Value, divisor: int) -> Value:
    """It stands in no body: a test that needs it computes it."""
    build = Builder()
    return build.integer(ops.QUOT, value if value.type.bits == 64 else build.resize(value, I64), divisor)
