"""Finds the memory pools of the CUDA graphs that torch.compile makes in the mode "reduce-overhead"."""

from __future__ import annotations

import gc
import sys

_MODULE = "torch._inductor.cudagraph_trees"


def may_exist() -> bool:
    return _MODULE in sys.modules


def pools(ordinal: int) -> dict[object, bool]:
    """For each, whether its last run was a warm-up, which allocates as ordinary code does."""
    if not may_exist():
        return {}
    # torch keeps them in a threading.local, and their results may be passed to any thread.
    tables = [
        each for each in gc.get_referents(getattr(sys.modules[_MODULE], "local", None)) if type(each) is dict
    ]
    found: dict[object, bool] = {}
    for values in (values for table in tables for values in table.copy().values()):
        try:
            manager = values["tree_manager_containers"][ordinal].tree_manager
            found[tuple(manager.cuda_graphs_thread_pool)] = manager.in_warmup
        except (AttributeError, LookupError, TypeError):  # that thread has none
            continue
    return found
