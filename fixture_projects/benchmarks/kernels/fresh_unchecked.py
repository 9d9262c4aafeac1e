"""The kernels of fresh.py, with checks off."""

from . import fresh
from ._unchecked import without_checks

globals().update(without_checks(fresh))
