"""Writes random kernels of loops, offsets, guards and early exits, and inputs that come near their edges."""

import numpy as np

PARAMETERS = (
    "a: Array[i64], b: Array[i64], m: Array2D[i64], table: Array[i32], out: Array2D[i64], n: int, s: i32"
)
PROMISES = {
    "len(a) == len(b)": lambda a, b, m, n: len(a) == len(b),
    "m.shape[1] == 4": lambda a, b, m, n: m.shape[1] == 4,
    "n == len(b)": lambda a, b, m, n: n == len(b),
    "n <= len(a)": lambda a, b, m, n: n <= len(a),
    "m.shape[1] == len(a)": lambda a, b, m, n: m.shape[1] == len(a),
    "0 <= n <= 12": lambda a, b, m, n: 0 <= n <= 12,
    "len(a) % 4 == 0": lambda a, b, m, n: len(a) % 4 == 0,
    "len(b) >= 2 * n + 1": lambda a, b, m, n: len(b) >= 2 * n + 1,
}
THREADS = 3


class Writer:
    def __init__(self, random):
        self.random, self.pick = random, random.choice
        self.requires = random.sample(sorted(PROMISES), self.pick([0, 0, 1, 2]))
        if {"n == len(b)", "len(b) >= 2 * n + 1"} == set(self.requires):  # no input meets both
            self.requires.pop()
        self.extremes = [-(2**63), 2**63 - 1]
        # A barrier needs uniform control flow.
        self.has_barrier = random.random() < 0.25

    def size(self):
        return self.pick(
            ["len(a)", "len(a)", "len(b)", "m.shape[0]", "m.shape[1]", "len(table)", "n", "n", "4", "9"]
        )

    def small(self, names):
        return self.pick(["0", "1", "1", "2", "3", "s", *names, *(() if self.has_barrier else ["t", "t"])])

    def index(self, names):
        pick, k = self.pick, self.pick([*names, *names[-1:] * 3] or ["t"])
        other = pick([self.small(names), "t"])
        moved, size = f"{k} {pick('+-')} {other}", pick(["len(a)", "len(a)", "len(b)", "n"])
        edges = [f"-({moved}) if {moved} < 0 else 2 * {size} - 2 - ({moved}) if {moved} >= {size}"]
        edges += [f"{size} - 1 if {moved} < 0", f"{pick(['0', other])} if {moved} {pick(['>', '>='])} {size}"]
        return pick(
            [
                *(f"({edge} else {moved})" for edge in edges),
                *(
                    k,
                    k,
                    k,
                    k,
                    k,
                    k,
                    f"{k} + {other}",
                    f"{k} + {other}",
                    f"{k} - {other}",
                    f"2 * {k} + {other}",
                ),
                *(f"{self.size()} - 1 - {k}", f"{k} * s + {other}", f"{other} * n + {k}", f"{k} // 2", "-1"),
                *(f"{k} % {pick(['4', 'len(a)', 'n'])}", f"{k} & 3", f"table[{k}]", other, f"u8({k})"),
                *(
                    f"min({k}, {self.size()} - 1)",
                    f"max({k} - 1, 0)",
                    f"{k} * {k}",
                    f"u64({k}) + 1",
                    f"{k} << 1",
                ),
            ]
        )

    def element(self, names):
        i, j = self.index(names), self.index(names)
        return self.pick(
            [f"a[{i}]", f"a[{i}]", f"b[{i}]", f"b[{i}]", f"m[{i}, {j}]", f"m[{i}][{j}]", f"a[s:][{i}]"]
        )

    def condition(self, names):
        if self.has_barrier:
            return f"{self.pick(names or ['s'])} {self.pick(['<', '>', '=='])} {self.size()}"
        i, pick = self.index(names), self.pick
        simple = pick(
            [f"{i} < {self.size()}", f"0 <= {i} < {self.size()}", f"{i} {pick(['>', '>=', '==', '!='])} 1"]
        )
        return pick([simple] * 4 + [f"{simple} {word} {self.element(names)} % 3" for word in ("and", "or")])

    def loop(self, names, depth):
        pick, k = self.pick, "ijk"[len(names)]
        low, high = (
            pick(["0", "0", self.small(names)]),
            self.size() + pick(["", "", "", " - 1", " - s", " + 1", " // 2"]),
        )
        step = pick(["1", "1", "1", "2", "4", "cuda.blockDim.x", "s"])
        bounds = pick([f"{low}, {high}, {step}"] * 4 + [f"{high} - 1, {low} - 1, -{step}"])
        if high.startswith("n"):
            self.extremes = []  # the loop would never end
        body = self.block([*names, k], depth - 1) + ["    cuda.syncthreads()"] * self.has_barrier
        if self.random.random() < 0.1:
            return [f"{k} = {low}", f"while {k} < min({high}, 40):", f"    {k} += 1", *body]
        return [f"for {k} in range({bounds}):", *body, *pick([[], [], [f"    if {k} > 99: break"]])]

    def block(self, names, depth):
        pick, lines = self.pick, []
        for _ in range(pick([1, 1, 2, 3])):
            choice = pick(range(10)) if depth > 0 else pick([0, 0, 0, 1, 2, 3])
            if not names or (choice > 6 and len(names) < 3):
                lines += self.loop(names, depth)
            elif choice == 2:
                lines.append(f"out[t, {self.index(names)}] {pick(['=', '+='])} {self.element(names)}")
            elif choice == 3:
                leave = pick(["break", "continue", "return"])
                lines.append(
                    pick(
                        [f"if {self.condition(names)}: {leave}", f"total += 99 // ({self.index(names)} + 9)"]
                    )
                )
            elif choice in (4, 5, 6):
                inverse = self.random.random() < 0.2
                lines += [
                    f"if {'not (' * inverse}{self.condition(names)}{')' * inverse}:",
                    *self.block(names, depth - 1),
                ]
            else:
                lines.append(f"total = total * 3 + {self.element(names)}")
        return ["    " + line for line in lines]

    def kernel(self, name):
        head = [
            f"@kernel(requires={self.requires}, block={self.pick([None, THREADS])})",
            f"def {name}({PARAMETERS}):",
        ]
        body = ["    t, total = cuda.threadIdx.x, 0", *self.block([], 3), "    out[t, 0] += total"]
        return "\n".join([*head, *body, ""])

    def inputs(self):
        """Lengths that agree, or nearly, so that a check's outcome depends on one element."""
        pick = self.pick
        while True:
            base = pick([0, 1, 4, 8, 12, 20, 37, 40])
            loose = pick([[0], [0], [0, 0, 1], [0, 0, 0, -1, 1, 2], [0, 60], [60]])
            a, b, rows, columns, table, out = (max(0, base + pick(loose)) for _ in range(6))
            columns = 4 if "m.shape[1] == 4" in self.requires else columns
            n = pick([base] * 6 + [base // 2, base - 1, base + 1, 0, -1, *self.extremes])
            s = pick([0, 1, 1, 1, 2, 2, 3, -1, 2**31 - 1])
            data = np.random.default_rng(self.random.getrandbits(32))
            arrays = [data.integers(0, 50, shape) for shape in (a, b, (rows, columns))]
            arrays += [
                data.integers(-(pick(range(9)) == 0), max(a, 1), table, "i4"),
                np.zeros((THREADS, out), "i8"),
            ]
            if all(PROMISES[text](*arrays[:3], n) for text in self.requires):
                return arrays, (n, s)
