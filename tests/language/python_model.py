"""Runs the text of a kernel as plain Python: each thread in turn, from one barrier to the next."""

import ast
import collections
import functools
import inspect
import itertools
import math
import traceback
from types import SimpleNamespace

import numpy as np

_FILE = "<kernel>"
_MAX_RANGE, _MAX_STEPS = 1000, 30_000

Axes = collections.namedtuple("Axes", "x y z", defaults=(1, 1))


class Unmodelled(Exception):
    """A result needs more than 64 bits, so Python's answer is not the kernel's. Or it would take too long."""


def _wrapped(number, bits):
    return (number + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def _whole(number, rounding=int, bits=64):
    """A float saturates, and NaN gives 0."""
    if isinstance(number, int):
        return _wrapped(number, bits)
    limit = 2 ** (bits - 1)
    return 0 if math.isnan(number) else rounding(min(max(float(number), -limit), limit - 1))


class _Array:
    """Gives Python's own integers. A negative index counts from the end only under `wraparound`."""

    def __init__(self, data, wraparound):
        self.data, self.wraparound, self.shape = data, wraparound, data.shape

    def _checked(self, key):
        for part, extent in zip(key if isinstance(key, tuple) else [key], self.shape, strict=False):
            if not isinstance(part, slice) and not -extent * self.wraparound <= part < extent:
                raise IndexError
        return key

    def __getitem__(self, key):
        part = self.data[self._checked(key)]
        if part.ndim:
            return _Array(part, self.wraparound)
        if isinstance(self.data, np.memmap):  # it is too large to fill, so only what should be read is not 0
            part = self.data[key] = part or 1 + key % 251
        return part if self.data.dtype.kind == "f" else int(part)

    def __setitem__(self, key, value):
        self.data[self._checked(key)] = _whole(value, bits=8 * self.data.itemsize)

    def __len__(self):
        return len(self.data)

    @property
    def T(self):
        return _Array(self.data.T, self.wraparound)


def _range(*bounds):
    if range(*bounds)[_MAX_RANGE:]:
        raise Unmodelled
    return range(*bounds)


def _called(name, node):
    return ast.copy_location(ast.Call(ast.Name(name, ast.Load()), [node], []), node)


class _Watcher(ast.NodeTransformer):
    def visit_BinOp(self, node):
        self.generic_visit(node)
        if isinstance(node.op, ast.LShift | ast.RShift):
            node.right = _called("_count", node.right)
        return _called("_fitting", node)

    def visit_AugAssign(self, node):
        current = ast.parse(ast.unparse(node.target), mode="eval").body
        for inner in ast.walk(current):
            ast.copy_location(inner, node)
        value = ast.copy_location(ast.BinOp(current, node.op, node.value), node)
        return self.visit(ast.copy_location(ast.Assign([node.target], value), node))

    def visit_Expr(self, node):
        if ast.unparse(node) == "cuda.syncthreads()":
            return ast.copy_location(ast.Expr(ast.Yield()), node)
        return self.generic_visit(node)

    def visit_arg(self, node):
        return ast.copy_location(ast.arg(node.arg), node)


class Model:
    def __init__(self, text):
        cuda = self.cuda = SimpleNamespace(local=SimpleNamespace(array=self._local), grid=self._place)
        cuda.shared = SimpleNamespace(array=self._shared)
        cuda.gridsize = lambda _: cuda.gridDim.x * cuda.blockDim.x
        roundings = {
            name: functools.partial(_whole, rounding=getattr(math, name)) for name in ("floor", "ceil")
        }
        self.names = {
            **{f"i{bits}": functools.partial(_whole, bits=bits) for bits in (8, 32, 64)},
            "cuda": cuda,
            "math": SimpleNamespace(**roundings),
            "int": _whole,
            "f64": float,
            "range": _range,
            "struct": lambda _: SimpleNamespace,
            "kernel": lambda wraparound=False, **_: lambda function: (function, wraparound),
            "_fitting": self._fitting,
            "_count": lambda count: count if 0 <= count < 64 else 64,
        }
        exec(compile(ast.fix_missing_locations(_Watcher().visit(ast.parse(text))), _FILE, "exec"), self.names)

    def _fitting(self, number):
        self.steps += 1
        if self.steps > _MAX_STEPS or (isinstance(number, int) and abs(number) >= 2**62):
            raise Unmodelled
        return number

    def _local(self, length, kind):
        return _Array(np.zeros(length, f"i{kind.keywords['bits'] // 8}"), self.wraparound)

    def _shared(self, length, kind):
        line = inspect.currentframe().f_back.f_lineno
        return self.shared.setdefault(line, self._local(length, kind))

    def _place(self, axes):
        cuda = self.cuda
        place = [a * b + c for a, b, c in zip(cuda.blockIdx, cuda.blockDim, cuda.threadIdx, strict=True)]
        return place[0] if axes == 1 else place[:axes]

    def failing_line(self, name, shape, *args):
        """Run a grid of blocks, and give the line at which it fails, or None."""
        function, self.wraparound = self.names[name]
        cuda, self.steps = self.cuda, 0
        cuda.gridDim, cuda.blockDim = (Axes(*np.atleast_1d(sizes).tolist()) for sizes in shape)
        args = [_Array(each, self.wraparound) if isinstance(each, np.ndarray) else each for each in args]

        def thread():
            yield from function(*args) or ()

        try:
            with np.errstate(all="ignore"):
                for block in _places(cuda.gridDim):
                    cuda.blockIdx = block
                    self._run_block({place: thread() for place in _places(cuda.blockDim)})
        except (IndexError, ZeroDivisionError, ValueError, AssertionError) as error:
            frames = traceback.extract_tb(error.__traceback__)
            return [frame.lineno for frame in frames if frame.filename == _FILE][-1]
        return None

    def _run_block(self, threads):
        self.shared = {}
        while threads:
            for self.cuda.threadIdx, thread in list(threads.items()):
                if next(thread, "ended"):
                    del threads[self.cuda.threadIdx]


def _places(sizes):
    return [Axes(*place[::-1]) for place in itertools.product(*map(range, sizes[::-1]))]
