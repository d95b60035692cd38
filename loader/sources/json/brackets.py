"""Finds the brackets of JSON with numpy, where the compiled lane is not in use."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from loader.contracts import Bytes

# Keeps the index arrays small and in cache.
_BLOCK = 2**18


def _brackets(data: Bytes) -> Iterator[tuple[NDArray[np.int64], NDArray[np.int64]]]:
    """Yields two arrays for each block: the offsets of the brackets outside strings, and the depth after each."""
    whole = np.frombuffer(data, np.uint8)
    in_string = escaped = depth = 0
    for start in range(0, len(whole), _BLOCK):
        base = start + escaped
        block = whole[base : start + _BLOCK]
        is_quote = np.append(block == ord('"'), False)
        slashes = np.flatnonzero(block == ord("\\"))
        escaped = 0
        if slashes.size:
            # In a run of backslashes, every other one escapes what follows it.
            order = np.arange(slashes.size)
            run_start = np.maximum.accumulate(np.where(np.diff(slashes, prepend=-2) != 1, order, 0))
            targets = slashes[(order - run_start) % 2 == 0] + 1
            is_quote[targets] = False
            escaped = int(targets[-1] == len(block))
        quotes = np.flatnonzero(is_quote)
        folded = block | 0x20  # square brackets become curly ones
        found = np.flatnonzero((folded == ord("{")) | (folded == ord("}")))
        found = found[(quotes.searchsorted(found) + in_string) % 2 == 0]
        in_string = (in_string + quotes.size) % 2
        if found.size:
            depths = depth + np.cumsum(np.where(folded[found] == ord("{"), 1, -1))
            depth = int(depths[-1])
            yield found + base, depths


def outline(data: Bytes, limit: int) -> tuple[bytes, int, int]:
    """Returns the offset past each record, as int64, and those of the first brackets below depth 0 and above `limit`.

    The offset of a bracket that is not there is -1.
    """
    ends, closing, too_deep = [], -1, -1
    for offsets, depths in _brackets(data):
        ends.append((offsets[depths == 0] + 1).astype(np.int64).tobytes())
        if closing < 0 and depths.min() < 0:
            closing = int(offsets[np.argmax(depths < 0)])
        if too_deep < 0 and depths.max() > limit:
            too_deep = int(offsets[np.argmax(depths > limit)])
    return b"".join(ends), closing, too_deep
