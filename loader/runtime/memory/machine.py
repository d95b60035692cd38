"""Finds the free memory and the cores of this machine or container. psutil alone would report the host's."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from loader.support import system

_ASSUMED_MEMORY = 2**30

# For cgroup v2 and v1: the limit, the use, and the statistics for file cache, which can be reclaimed.
_MEMORY_FILES = [
    ("memory.max", "memory.current", ("active_file", "inactive_file")),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")),
]


def _cgroups(controller: str, root: Path) -> Iterator[Path]:
    """Yields this process's cgroup and all those above it, since any of them may set the limit."""
    try:
        membership = (root / "proc/self/cgroup").read_text()
    except OSError:
        return
    for line in membership.splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            for level in (group, *group.parents):
                yield root / "sys/fs/cgroup" / (controller if controllers else "") / level


def _free_by_source(root: Path) -> list[tuple[int, str]]:
    """Each figure for free memory that can be read, with where it comes from."""
    free = []
    with suppress(OSError):
        free.append((psutil.virtual_memory().available, "the machine's free memory"))
    for group in _cgroups("memory", root):
        for limit, use, cache in _MEMORY_FILES:
            with suppress(OSError, ValueError):  # The files are of the other cgroup version, or the limit is "max".
                statistics = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                used = int((group / use).read_text()) - sum(int(statistics.get(name, 0)) for name in cache)
                free.append((int((group / limit).read_text()) - used, "the cgroup's limit"))
    return free or [(_ASSUMED_MEMORY, "an assumed 1 GB, since the system reports no free memory")]


def free_memory(root: Path = Path("/")) -> int:
    return min(_free_by_source(root))[0]


def memory_source(root: Path = Path("/")) -> str:
    """Says where the default memory limit comes from, and how a run's use is counted."""
    return f"{min(_free_by_source(root))[1]}; processes are counted by {system.memory_measure()}"


def cores(root: Path = Path("/")) -> int:
    if sys.platform == "linux":
        counts = [len(os.sched_getaffinity(0))]
    else:
        counts = [os.cpu_count() or 1]
    for group in _cgroups("cpu", root):
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):
                quota, period = (int(word) for name in files for word in (group / name).read_text().split())
                counts += [math.ceil(quota / period)] if quota > 0 else []
    return min(counts)
