"""Turns each atomic whose result is unused into PTX's `red`, which sends nothing back.

ptxas does so itself, but not before a fence, and a failed check has one.
"""

from __future__ import annotations

import re
from collections import Counter

_ATOMIC = re.compile(
    r"\batom((?:\.(?:relaxed|gpu|global))*\.(?:add|min|max|and|or|xor|inc|dec)\.[bsuf](?:32|64)\s+)(%\w+),\s*"
)
_OWN_FENCE = re.compile(r"\b(?:membar|fence)\.[^;]*;(?!(?:\s|//.*|\.loc.*)*trap;)")


def with_reductions(ptx: str) -> str:
    return "".join(map(_rewritten, re.split(r"(?=\.entry\s)", ptx)))


def _rewritten(entry: str) -> str:
    # With the kernel's own fence, even a read that is dropped can order what follows.
    if not _ATOMIC.search(entry) or _OWN_FENCE.search(entry):
        return entry
    uses = Counter(re.findall(r"%\w+", entry))
    return _ATOMIC.sub(lambda match: f"red{match[1]}" if uses[match[2]] == 1 else match[0], entry)
