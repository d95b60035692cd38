"""Calls a function in a process of its own, which can be stopped at once and gives all its memory back."""

from collections.abc import Callable
from contextlib import closing
from typing import TypeVar, cast

from loader.errors import Cancelled
from loader.runtime.coordinator.pool import WorkerPool
from loader.runtime.memory.monitor import MemoryMonitor
from loader.support.cancellation import CancellationToken

Result = TypeVar("Result")


def in_worker(function: Callable[[], Result], monitor: MemoryMonitor, cancel: CancellationToken) -> Result:
    """Raises the function's exception as a LoaderError. The process has ended by the time this returns or raises."""
    with closing(WorkerPool(0, 0, (), ())) as pool:
        pool.task().send(function)
        while not cancel.cancelled:
            for _, (result, error, cause) in pool.listen(0.1):
                monitor.measure(pool.pids)
                if error:
                    raise error from cause
                return cast(Result, result)
            monitor.near_limit(pool.pids)
    raise Cancelled("interrupted")
