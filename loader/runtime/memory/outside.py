"""Finds the peak memory of a command's steps before and after its run, with the programs that they start."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Self

import psutil

from loader.runtime.memory.monitor import MemoryMonitor
from loader.support import system


class OutsidePeak:
    """A context manager. It only measures, since these steps cannot be slowed down or stopped halfway."""

    def __init__(self, owns_process: bool) -> None:
        self._monitor, self._sampling = MemoryMonitor(0, None, owns_process), ExitStack()
        self._others = system.descendants(os.getpid())

    @property
    def peak(self) -> int:
        return self._monitor.peak

    def _programs(self) -> list[int]:
        """Until a child has started its program, it has this process's command line, and its very memory."""
        with suppress(psutil.Error, OSError):
            children = map(psutil.Process, system.descendants(os.getpid()) - self._others)
            return [child.pid for child in children if child.cmdline() != psutil.Process().cmdline()]
        return []

    def __enter__(self) -> Self:
        self._sampling.enter_context(self._monitor.sampling(self._programs))
        return self

    def __exit__(self, *details: object) -> None:
        self._sampling.close()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Goes around the run, which has a monitor of its own."""
        self._sampling.close()
        try:
            yield
        finally:
            self.__enter__()
