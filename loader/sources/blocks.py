"""Cuts a stream into blocks of whole records, in memory bounded by the largest record."""

from collections.abc import Callable, Iterator
from typing import Protocol

from loader.contracts import Malformed, ReadLimits
from loader.support.shared_buffers import Buffer, borrow, give_back
from loader.support.units import show_size

# Takes a buffer and the number of bytes in it. Returns where a block can end and the next one starts, or None.
FindCut = Callable[[Buffer, int], tuple[int, int] | None]

# Room for the separator and white space around a record of the greatest size.
_SLACK = 64


class Stream(Protocol):
    def readinto(self, buffer: memoryview, /) -> int: ...

    def peek(self, size: int, /) -> bytes: ...


def blocks(stream: Stream, limits: ReadLimits, find_cut: FindCut) -> Iterator[tuple[memoryview, bool]]:
    """Yields each block, and whether it is the last. The buffer is reused, so a block is valid only until the next."""
    most = limits.record_bytes + _SLACK
    usual = wanted = min(limits.chunk_bytes, most)
    buffer, filled = borrow(usual), 0
    try:
        while True:
            view = memoryview(buffer)
            filled += stream.readinto(view[filled:wanted])
            if filled < wanted or not stream.peek(1):
                yield view[:filled], True
                return
            if cut := find_cut(buffer, filled):
                end, resume = cut
                yield view[:end], False
                filled -= resume
                wanted = min(most, usual + filled if filled * 2 > usual else usual)
            elif wanted < most:
                resume, wanted = 0, min(most, wanted * 2)  # doubling keeps the repeated search linear
            else:
                raise Malformed(
                    0,
                    f"the record does not end within {show_size(limits.record_bytes)}. Either a quote or a bracket "
                    "is not closed, or it needs a higher max_record_size and --memory-limit",
                )
            buffer = borrow(wanted, buffer)  # A parser may still be reading the old one.
            memoryview(buffer)[:filled] = view[resume : resume + filled]
    finally:
        give_back(buffer)
