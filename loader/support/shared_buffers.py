"""Buffers in memory that other processes can map. A reader decompresses straight into them, which saves a copy."""

import ctypes
import mmap
import os
import threading

from loader.support import system

Buffer = bytearray | mmap.mmap


def _address(data: memoryview | mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(data))


class SharedBuffers:
    """Equal parts of one memory file. A buffer is free when neither a source nor another process holds it."""

    def __init__(self, count: int, size: int) -> None:
        self.size = -(-size // mmap.ALLOCATIONGRANULARITY) * mmap.ALLOCATIONGRANULARITY
        self.descriptor, self._lock = system.memory_file(), threading.Lock()
        try:
            os.truncate(self.descriptor, count * self.size)
        except OSError:  # A limit on file sizes applies to shared memory too.
            count = 0
        self._buffers = [mmap.mmap(self.descriptor, self.size, offset=n * self.size) for n in range(count)]
        self._holders = dict.fromkeys(self._buffers, 0)

    def take(self, size: int) -> mmap.mmap | None:
        """Returns None if no buffer is free, or large enough."""
        with self._lock:
            free = next((buffer for buffer, holders in self._holders.items() if not holders), None)
            if free is None or size > self.size:
                return None
            self._holders[free] = 1
            return free

    def give_back(self, buffer: mmap.mmap) -> None:
        with self._lock:
            self._holders[buffer] -= 1

    def share(self, data: memoryview) -> tuple[mmap.mmap, int] | None:
        """Holds a buffer with the data in it, and returns it with the data's offset in the file.

        The data is copied only if it is not in one of the buffers already.
        """
        if isinstance(data.obj, mmap.mmap) and data.obj in self._holders and data and not data.readonly:
            buffer, start = data.obj, _address(data) - _address(data.obj)
            with self._lock:
                self._holders[buffer] += 1
        elif (free := self.take(len(data))) is not None:
            buffer, start = free, 0
            buffer[: len(data)] = data
        else:
            return None
        return buffer, self._buffers.index(buffer) * self.size + start


# A reader sets this to the buffers that its parsers can see.
lender: SharedBuffers | None = None


def borrow(size: int, old: Buffer | None = None) -> Buffer:
    """Returns a buffer of at least this size, in place of `old`. What `old` holds can still be copied out at once."""
    give_back(old)
    if lender and (shared := lender.take(size)) is not None:
        return shared
    return old if isinstance(old, bytearray) and size <= len(old) <= 4 * size else bytearray(size)


def give_back(buffer: Buffer | None) -> None:
    if lender and isinstance(buffer, mmap.mmap):
        lender.give_back(buffer)
