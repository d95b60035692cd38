"""Cuts a JSON array between its objects. One process does this for a whole file, so it has no time to parse."""

import re
from collections.abc import Iterator
from io import BufferedReader

from loader.contracts import Malformed, ReadLimits
from loader.errors import DataError
from loader.sources.blocks import blocks
from loader.sources.json.scan import record_ends
from loader.support.shared_buffers import Buffer

SPACE = b" \t\r\n"
# Matches },{"x between two objects. It cannot match inside a string: the quote would end that string, and only
# punctuation or white space could follow it.
_SURE_GAP = re.compile(rb'\}[ \t\r\n]*(,)[ \t\r\n]*\{[ \t\r\n]*"[^,:\]} \t\r\n]')
_COMMA = re.compile(rb"[ \t\r\n]*(,)")
_VISIBLE = re.compile(rb"[^ \t\r\n]")
_QUICK_TRIES = 8
NOT_AN_OBJECT = "the record is not a JSON object"


def find_cut(data: bytes | Buffer, end: int, start: int = 0) -> tuple[int, int] | None:
    """Returns the start and end of a comma between two records, close to `end`, or None if there is none.

    `start` must not be inside a record.
    """
    if data.find(b"[", start, end) < 0:  # with no nested array, a gap between objects is a gap between records
        brace = end
        for _ in range(_QUICK_TRIES):
            if (brace := data.rfind(b"}", start, brace)) < 0:
                break
            if gap := _SURE_GAP.match(data, brace, end):
                return gap.span(1)
    first = _VISIBLE.search(data, start, end)
    if first and first[0] != b"{":
        raise Malformed(0, NOT_AN_OBJECT)
    if data.find(b"}", start, end) < 0:
        return None
    for record_end in record_ends(memoryview(data)[start:end])[:-3:-1].tolist():
        if comma := _COMMA.match(data, start + record_end, end):
            return comma.span(1)
    return None


def first_visible(stream: BufferedReader) -> bytes:
    """Skips white space, and returns the next byte without taking it."""
    while (first := stream.peek(1)[:1]) and first in SPACE:
        stream.read(1)
    return first


def _open_array(stream: BufferedReader) -> None:
    first_visible(stream)
    if not (first := stream.read(1)):
        raise DataError("the file is empty. A table with no rows is written []")
    if first != b"[":
        raise DataError("the file does not start with [, so it is not a JSON array")


def split_array(stream: BufferedReader, limits: ReadLimits) -> Iterator[memoryview]:
    """Yields blocks of comma-separated records, with no bracket or comma at either end."""
    _open_array(stream)
    for number, (block, last) in enumerate(blocks(stream, limits, find_cut)):
        if last:
            end = len(block)
            while end and block[end - 1] in SPACE:
                end -= 1
            if not end or block[end - 1] != ord("]"):
                raise DataError("the file does not end with ], so it is cut off or has text after the array")
            block = block[: end - 1]
            if not _VISIBLE.search(block):
                if number:
                    raise Malformed(0, "the array ends with a comma")
                return
        yield block
