"""Watches the memory that a run really uses."""

import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import psutil

from loader.contracts import MB
from loader.errors import LoaderError
from loader.runtime.machine import is_in_memory
from loader.units import show_size

# A program that calls the library is charged only this much of what it already holds.
OWN_SHARE = 24 * MB
_HELPER = 7 * MB  # the idle process that multiprocessing keeps beside ours
_QUICK_SECONDS, _EXACT_SECONDS, _GRACE_SECONDS = 0.05, 1, 3
_NEAR = 0.92


def _private(process: psutil.Process) -> int:
    info = process.memory_info()
    return int(info.rss - getattr(info, "shared", 0))


class Gauge:
    """Counts PSS. That takes milliseconds to read, so in between only private memory is read again."""

    def __init__(self, limit: int, scratch: Path, owns_process: bool) -> None:
        self.limit, self.peak = limit, 0
        self._files = scratch if is_in_memory(scratch) else None
        self._own = psutil.Process()
        self._workers: dict[int, psutil.Process] = {}
        self._shared: dict[int, int] = {}
        self._offset = _HELPER - (0 if owns_process else max(0, self._own.memory_info().rss - OWN_SHARE))
        self._used = 0
        self._read = self._read_exactly = self._within = time.monotonic()

    def near_limit(self, pids: Collection[int]) -> bool:
        """Raises LoaderError if holding the readers back has not helped."""
        now = time.monotonic()
        pace = 1 if self._used > self.limit / 2 else 4  # far from the limit, looking less often saves CPU
        if now - self._read >= _QUICK_SECONDS * pace:
            self._read = now
            self._measure(pids, now - self._read_exactly >= _EXACT_SECONDS * pace)
            if self._used <= self.limit:
                self._within = now
            elif now - self._within > _GRACE_SECONDS:
                raise LoaderError(
                    f"the run needs {show_size(self._used)}, which is over its limit of {show_size(self.limit)}. "
                    "Raise --memory-limit"
                )
        return self._used > self.limit * _NEAR

    def measure_exactly(self, pids: Collection[int]) -> None:
        self._measure(pids, exactly=True)

    def _measure(self, pids: Collection[int], exactly: bool) -> None:
        used = self._offset
        for pid in (self._own.pid, *pids):
            with suppress(psutil.Error):  # the crew will report a death
                process = self._workers[pid] = self._workers.get(pid) or psutil.Process(pid)
                used += _private(process)
                if exactly:
                    self._read_exactly, full = time.monotonic(), process.memory_full_info()
                    self._shared[pid] = getattr(full, "pss", full.uss) - (full.rss - getattr(full, "shared", 0))
                used += self._shared.get(pid, 0)
        for file in self._files.rglob("*") if self._files else ():
            with suppress(OSError):
                used += file.stat().st_size
        self._used, self.peak = used, max(self.peak, used)
