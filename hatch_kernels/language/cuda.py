"""The `cuda` namespace: device functions under CUDA's and Numba's names."""

from hatch_kernels.language.intrinsics import atomic as atomic
from hatch_kernels.language.intrinsics import cg as cg
from hatch_kernels.language.intrinsics import cluster as cluster
from hatch_kernels.language.intrinsics import cp_async as cp_async
from hatch_kernels.language.intrinsics import packed as packed
from hatch_kernels.language.intrinsics import tma as tma
from hatch_kernels.language.intrinsics.barriers import *
from hatch_kernels.language.intrinsics.bits import *
from hatch_kernels.language.intrinsics.collectives import *
from hatch_kernels.language.intrinsics.control import *
from hatch_kernels.language.intrinsics.maths import *
from hatch_kernels.language.intrinsics.mbarrier import *
from hatch_kernels.language.intrinsics.memory import *
from hatch_kernels.language.intrinsics.threads import *
from hatch_kernels.language.intrinsics.vectors import *
from hatch_kernels.language.intrinsics.warp import *


def __getattr__(name: str) -> object:
    advice = ": mark a kernel with @kernel, and leave a device function undecorated" if name == "jit" else ""
    raise AttributeError(f"hatch_kernels.cuda has no '{name}'{advice}")
