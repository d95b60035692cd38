"""Checks that each line of JSON Lines holds exactly one object.

The check is needed because broken lines can form valid JSON once they are joined.
"""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from loader.batches.columns import Numbers
from loader.contracts import Bytes, Malformed, Tally
from loader.sources.json.file import DecoderWrapper
from loader.sources.json.scan import record_ends

_NOT_ONE_OBJECT = "not valid JSON Lines: each line must hold one whole JSON object, and nothing else"
_TWO_ON_A_LINE = re.compile(rb"\}[ \t]*,[ \t]*\{")


def _line_ends(data: bytes) -> Numbers:
    """Returns the offset just past each line, before the comma that joins it to the next."""
    return np.append(np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) - 1, len(data))


def check_lines(data: bytes) -> None:
    """Raises Malformed at the first line that does not end where its record does."""
    lines, records = _line_ends(data), np.asarray(record_ends(data))
    if not np.array_equal(lines, records):
        shared = min(len(lines), len(records))
        wrong = np.flatnonzero(lines[:shared] != records[:shared])
        raise Malformed(int(wrong[0]) if wrong.size else min(shared, len(lines) - 1), _NOT_ONE_OBJECT)


class LinesDecoder(DecoderWrapper):
    def decode(self, data: Bytes, first: int, tally: Tally) -> Iterator[pa.RecordBatch]:
        """Decodes a chunk. `check_lines` is as slow as parsing, so it runs only if quicker checks leave a doubt."""
        data, before = bytes(data), tally.records
        ends, text = _line_ends(data), np.frombuffer(data, np.uint8)
        braced = (text[ends - 1] == ord("}")).all() and (text[ends[:-1] + 2] == ord("{")).all()
        # Two lines that each start and end with a brace can be parts of one record only inside an array. The record
        # count below catches that, unless another line holds two records and so evens out the count.
        nested = b"[" in data and np.count_nonzero(text == ord("{")) > len(ends)
        if not braced or (nested and _TWO_ON_A_LINE.search(data)):
            check_lines(data)
        yield from self._decoder.decode(data, first, tally)
        if tally.records - before != len(ends):
            check_lines(data)
