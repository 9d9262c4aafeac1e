"""Random expressions of the kinds that the optimiser rewrites keep Python's bits, zeros' signs included."""

import ast
import math
import os
import random

import numpy as np
import pytest

SEEDS = range(int(os.environ.get("RANDOM_NUMBER_SEEDS", 3)))
EXPRESSIONS, ROWS = 32, 400
EDGES = [sign * (2**bits + near) for bits in (23, 24, 25, 30) for near in (-1, 0, 1, 3) for sign in (1, -1)]
SPECIAL = [0.0, -0.0] * 3 + [math.nan, math.inf, -math.inf, 1.0, -1.0, 0.5, 2.5, -7.25, 1e-45, 3e9, -1e30]
COLUMNS = {
    "b": ("u8", [0, 0, 1, 3, 255]),
    "h": ("i16", [0, 0, 1, -1, 2, -3, 5, -32768]),
    "i": ("i32", [0, 1, -1, 3, -7, 1000] * 4 + EDGES + [2**31 - 1, -(2**31)]),
    "n": ("u32", [0, 1, 3, 10, 641] * 2 + [edge for edge in EDGES if edge > 0] + [2**32 - 1]),
    "x": ("f32", SPECIAL),
    "y": ("f32", SPECIAL),
}


class PythonFloats:
    """What integers and Python's floats make, where it meets an f32, a comparison or a rounding."""

    # Cases that chance seldom finds: a sum of two -0.0s, and a sum that f64 rounds.
    always = ("f32(-(b / 1) - h / 1)", "f32(n * 2.0**24 + 0.5 - n * 2.0**24)")

    def __init__(self, seed, target):
        self.pick = random.Random(seed).choice
        self.fuses = target != "cpu"

    def exact(self, depth):
        if depth <= 0:
            return self.pick("bhin")
        a, b = self.exact(depth - 1), self.exact(self.pick(range(depth)))
        power = self.pick(["2.0", "0.5", "-0.25", "4096.0", "2.0**-30"])
        constant = self.pick([power, "0.5", "1.5", "-3.0", "0.0", "-0.0", "1e6", "16777217.0"])
        # A GPU may fuse a product with a sum, which shows only if the product is rounded.
        factor = power if self.fuses else self.pick([constant, "0.1", b])
        sums = [f"({a} + {constant})", f"({constant} - {a})", f"({a} * 1.0 {self.pick('+-')} {b})"]
        return self.pick([*sums, f"({a} * 1.0 * {factor})", f"({a} / {power})", f"(-({a} / 1))"])

    def real(self):
        a, b = self.exact(self.pick([1, 2, 3])), self.exact(self.pick([0, 1]))
        ratio = self.pick([f"({a} / {b})", f"({b} / {a})", f"(1.0 / {b})", f"({b} / 255)", "(i * i / h)"])
        root = f"math.sqrt({self.pick(['n', 'b', 'i', 'b * b + n', 'i * i'])})"
        scaled = self.pick([f"(-{ratio})", f"(4 * {ratio})", f"({root} / -2)", f"(2 / {ratio})"])
        return self.pick([a, a, ratio, root, scaled])

    def expression(self):
        a, b = self.exact(self.pick([1, 2])), self.exact(self.pick([0, 1, 2]))
        test = f"{a} {self.pick(['<', '<=', '>', '>=', '==', '!='])} {self.pick([b, '2.5', '-0.0'])}"
        rounding = self.pick(["int", "math.floor", "math.ceil"])
        whole = f"{rounding}({self.pick('bhin')} / {self.pick('128')} - 0.25)"
        return self.pick(
            [
                f"f32({self.real()})",
                f"x * {self.real()}",
                f"f32({self.real()} if {test} else {self.pick([self.real(), '0.1', '-0.0'])})",
                f"f32((0.1, {self.real()}, -1e300, 1e-50)[b % 4])",
                f"f32(latest(b, 0.3, {self.real()}))",
                f"f32({whole} % 1000)",
            ]
        )


class Extremes(PythonFloats):
    """`max` and `min` among NaNs and both zeros, with uses that can and cannot tell them apart."""

    always = ("f32(1 / max(x, f32(0)) > 0)", "f32(1 / min(f32(h), y) > 0)")

    def single(self, depth):
        if depth <= 0:
            sums = ["(x + y)", "(x - y)", "(x + 0.0)", "(y - 0.0)", "(0.0 - x)", "(x - 1.0)"]
            return self.pick(["x", "y", "x", "y", "abs(x)", "(-abs(y))", "f32(h)", "(x * x)", *sums])
        constant = self.pick(["0.0", "0.0", "-0.0", "1.0", "math.inf", "-math.inf", "math.nan"])
        pair = [self.single(depth - 1), self.pick([f"f32({constant})", self.single(self.pick(range(depth)))])]
        a, b = pair[:: self.pick([1, -1])]
        if self.pick([True, False, False, False]):  # an integer mirrors the comparison
            return f"f32({self.pick(['max', 'min'])}({self.pick(['0, {}', '{}, 0']).format(pair[0])}))"
        name = self.pick(["max", "min"])
        return self.pick([f"{name}({a}, {b})"] * 3 + [f"running({name}, b, {a}, {b}, y)"])

    def expression(self):
        a, b = self.single(self.pick([1, 2])), self.single(self.pick([0, 1]))
        uses = [a, a, f"1 / {a}", f"-{a}", f"abs({a})", f"{a} / y", f"np.sqrt({a})"]
        uses += [f"np.copysign(y, {a} if {a} == 0 else y)"]
        if not self.fuses or "*" not in a + b:
            uses += [f"{a} + {b}", f"{a} - {b}", f"{b} - {a}", f"{a} + 0.0", f"{a} - 0.0", f"1 / ({a} * 2)"]
        low, high = self.pick(["0", "0.0", "-0.0", "-1.0"]), self.pick(["2", "2.0", "2.3"])
        clamp = self.pick([f"min(max(x, {low}), {high})", f"max({low}, min({high}, x))"])
        other = self.pick(["h", "i", "int(t)", "math.floor(t)", "round(t)"])
        clamped = self.pick([f"t - {other}", f"{other} - t", f"t + {other}"])
        uses += [f"f32((lambda t: {clamped} if t == t else t)({clamp}))"] * 3
        return self.pick([*uses, "x % 1.0"])


HELPERS = """
def latest(count, value, other):
    for k in range(count % 4):
        value = other if k == 1 else value
    return value

def running(pick, count, best, item, other):
    for k in range(count % 4):
        best, item = pick(best, item), -other if k else other
    return best
"""


class _Ieee(ast.NodeTransformer):
    def visit_BinOp(self, node):
        self.generic_visit(node)
        is_division = isinstance(node.op, ast.Div)
        return ast.Call(ast.Name("divide", ast.Load()), [node.left, node.right], []) if is_division else node


def divide(a, b):
    return a / b if np.float32 in (type(a), type(b)) else float(np.float64(a) / np.float64(b))


def in_python(expression, columns):
    tree = ast.fix_missing_locations(_Ieee().visit(ast.parse(expression, mode="eval")))
    code = compile(tree, "<expression>", "eval")
    maths = type("math", (), {**vars(math), "sqrt": lambda x: float(np.sqrt(np.float64(x)))})
    names = {"f32": np.float32, "np": np, "math": maths, "divide": divide}
    exec(HELPERS, names)
    with np.errstate(all="ignore"):
        for row in zip(*columns):
            values = [value if value.dtype.kind == "f" else int(value) for value in row]
            yield eval(code, names | dict(zip(COLUMNS, values)))


def bits_of(numbers):
    return np.where(np.isnan(numbers), np.float32("nan"), numbers).view("u4")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", [PythonFloats, Extremes])
def test_a_random_expression_has_python_s_bits(build, target, kind, seed):
    writer, generator = kind(seed, target), np.random.default_rng(seed)
    expressions = [*kind.always, *(writer.expression() for _ in range(EXPRESSIONS))]
    arrays = ", ".join(f"all_{name}: Array[{dtype}]" for name, (dtype, _) in COLUMNS.items())
    lines = [f"@kernel(checks=False)\ndef k({arrays}, out: Array2D[f32]):", "row = cuda.grid(1)"]
    lines += [f"{name} = all_{name}[row]" for name in COLUMNS]
    lines += [f"out[{k}, row] = {expression}" for k, expression in enumerate(expressions)]
    columns = [
        generator.choice(np.array(values, f"{dtype[0]}{int(dtype[1:]) // 8}"), ROWS)
        for dtype, values in COLUMNS.values()
    ]
    out = np.zeros((len(expressions), ROWS), "f4")
    build(HELPERS + "\n    ".join(lines), target)("k", (ROWS // 50, 50), *columns, out)
    for expression, found in zip(expressions, out):
        expected = np.array([*in_python(expression, columns)], "f4")
        wrong = np.flatnonzero(bits_of(found) != bits_of(expected))
        assert not len(wrong), (
            expression,
            [c[wrong[0]] for c in columns],
            found[wrong[0]],
            expected[wrong[0]],
        )


def test_a_clamp_between_a_table_s_bounds_gives_the_upper_one_for_a_nan(build, target):
    source = """
LOW, HIGH = np.array([0, -1], "f4"), np.array([1, 2], "f4")
@kernel
def k(x: Array[f32], out: Array3D[f32]):
    row = cuda.grid(1)
    for j in range(2):
        out[0, row, j] = max(LOW[j], min(HIGH[j], x[row]))
        out[1, row, j] = np.fmax(np.fmin(x[row], HIGH[j]), LOW[j])
        a, b = x[row], HIGH[j]
        v = a if a < b else b
        out[2, row, j] = v if v > LOW[j] else LOW[j]
        out[3, row, j] = max(LOW[j], min(f32(i32(b)), a))  # which only ptxas folds
"""
    out = np.zeros((4, 4, 2), "f4")
    build(source, target)("k", (1, 4), np.array([math.nan, -3, 0.5, 3], "f4"), out)
    assert out.tolist() == [[[1, 2], [0, -1], [0.5, 0.5], [1, 2]]] * 4


def test_comparisons_with_one_tell_it_from_its_neighbours(build, target):
    tests = [
        f"{negation}{a} {symbol} {b}"
        for negation in ("", "not ")
        for a, b in (("v", "one"), ("one", "v"))
        for symbol in ("<", "<=", ">", ">=")
    ]
    source = f"""
@kernel
def k(x: Array[f32], out: Array3D[f32]):
    row = cuda.grid(1)
    v = x[row]
    for j in range(len(out)):
        one = f32(j + 1)
        out[j, row] = {", ".join(f"f32({test})" for test in tests)}, np.fmin(v, one)
"""
    x = np.array([math.nan, 1 - 2**-24, 1, 1 + 2**-23, 2, -math.inf], "f4")
    out = np.zeros((2, len(x), len(tests) + 1), "f4")
    build(source, target)("k", (1, len(x)), x, out)
    assert out.tolist() == [
        [[*(eval(test, {"v": v, "one": one}) for test in tests), min(one, v)] for v in x.tolist()]
        for one in (1, 2)
    ]
