"""Watches the memory that a run really uses."""

import os
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from loader.contracts import MB
from loader.errors import LoaderError
from loader.runtime import fork_server
from loader.support import system
from loader.support.units import show_size

# A program that calls the library is charged only this much of what it already holds.
OWN_SHARE = 24 * MB
_HELPER = 7 * MB  # the idle process that multiprocessing keeps beside ours
_QUICK_SECONDS, _EXACT_SECONDS, _GRACE_SECONDS = 0.05, 0.25, 3
_EXACT_SHARE = 0.005  # of one core, at most
_DRIFT = 3 * MB
_NEAR = 0.92


class _Watched:
    """One process, and its last reading."""

    def __init__(self, pid: int) -> None:
        self._process = psutil.Process(pid)
        self._estimate = self._correction = self._highest = self._drop = self._left_out = self._most_corrected = 0

    def read(self) -> None:
        self._estimate, self._drop = system.estimated_memory(self._process), 0
        with suppress(psutil.Error, OSError):
            resident, highest = system.resident_and_highest(self._process)
            self._drop, self._highest = highest - resident if highest > self._highest else 0, highest
            self._left_out = max(0, resident - self._estimate)

    def correct(self) -> None:
        with suppress(psutil.Error, OSError):
            self._correction = system.memory_correction(self._process)
        self._most_corrected = max(self._most_corrected, self._left_out)

    @property
    def used(self) -> int:
        return self._estimate + self._correction

    @property
    def spike(self) -> int:
        """How far above `used` it has been since the reading before."""
        return max(0, min(self._drop, self._highest - self.used))  # It may have shrunk while it was read.

    @property
    def has_drifted(self) -> bool:
        """Whether the libraries and shared buffers, which the estimate leaves out, have outgrown every correction.

        Only a new high counts, since the ODBC driver maps and unmaps a file for each bulk copy.
        """
        return self._left_out - self._most_corrected > _DRIFT


class MemoryMonitor:
    """An exact reading takes milliseconds, so it is taken rarely, and corrects the cheap estimates in between.

    A spike between two readings is found from the high-water mark that the system keeps for each process.
    A process that cannot be measured is left out. That is no reason to end a load, and if it died, the pool says so.
    """

    def __init__(self, limit: int, scratch: Path | None, owns_process: bool) -> None:
        self.limit, self.peak = limit, 0
        self._files = scratch if scratch and system.is_in_memory(scratch) else None
        self._watched: dict[int, _Watched] = {}
        self._pids: set[int] = set()
        self._own = [os.getpid(), *([fork_server.running.pid] if fork_server.running else [])]
        self._offset = 0 if fork_server.running else _HELPER
        self._used, self._measuring = 0, threading.Lock()
        self._read = self._next_exact = self._within = time.monotonic()
        self.measure(())
        if not owns_process:  # What the caller holds, or once held, is not the run's.
            self._offset -= (excess := max(0, self._used - self._offset - OWN_SHARE))
            self.peak = self._used = self._used - excess

    @property
    def _pace(self) -> int:
        """Far from the limit, readings are this many times rarer. The high-water marks still give the peak."""
        return 1 if self._used > self.limit / 2 else 4 if self._used > self.limit / 8 else 20

    def near_limit(self, pids: Collection[int]) -> bool:
        """Says whether to throttle the readers. Raises LoaderError if the run stays over its limit even so."""
        now = time.monotonic()
        if now - self._read >= _QUICK_SECONDS * self._pace:
            self._read = now
            self.measure(pids, now >= self._next_exact)
            if self._used <= self.limit:
                self._within = now
            elif now - self._within > _GRACE_SECONDS:
                raise LoaderError(
                    f"the run needs {show_size(self._used)}, which is over its limit of {show_size(self.limit)}. "
                    "Raise --memory-limit"
                )
        return self._used > self.limit * _NEAR

    def measure(self, pids: Collection[int], exactly: bool = True) -> None:
        with self._measuring:
            self._measure(pids, exactly)

    def _measure(self, pids: Collection[int], exactly: bool) -> None:
        wanted, start = {*self._own, *pids}, time.thread_time()
        exactly |= wanted != self._pids  # A process that comes or goes changes each one's share of the common pages.
        before = {pid: process.used for pid, process in self._watched.items()}
        known, self._watched, self._pids = self._watched, {}, wanted
        for pid in wanted:
            with suppress(psutil.Error, OSError):
                (process := known.get(pid) or _Watched(pid)).read()
                self._watched[pid] = process
        if exactly or any(process.has_drifted for process in self._watched.values()):
            for process in self._watched.values():
                process.correct()
            pause = max(_EXACT_SECONDS, (time.thread_time() - start) / _EXACT_SHARE)
            self._next_exact = time.monotonic() + pause * self._pace
        processes = sum(process.used for process in self._watched.values())
        highest = processes
        for pid, process in self._watched.items():
            # At the time of a spike, the others held something between what they did before and what they do now.
            others = min(processes - process.used, sum(before.values()) - before.get(pid, 0))
            highest = max(highest, others + process.used + process.spike)
        besides = self._offset + self._file_bytes()
        self._used, self.peak = processes + besides, max(self.peak, highest + besides)

    def _file_bytes(self) -> int:
        total = 0
        with suppress(OSError):  # A folder may be removed while it is listed.
            for file in self._files.rglob("*") if self._files else ():
                with suppress(OSError):
                    total += file.stat().st_size
        return total

    @contextmanager
    def sampling(self, pids: Callable[[], Collection[int]]) -> Iterator[None]:
        """Keeps the peak up to date from a thread, while this process is too busy to call `near_limit`."""
        ended = threading.Event()

        def sample() -> None:
            while not ended.wait(_QUICK_SECONDS):
                self.measure(pids(), time.monotonic() >= self._next_exact)

        (thread := threading.Thread(target=sample, name="loader memory", daemon=True)).start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
            self.measure(pids(), exactly=False)
