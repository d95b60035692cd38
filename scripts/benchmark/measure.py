"""Wall time, CPU and peak memory of one command's whole process tree."""

import resource
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from statistics import median
from typing import NamedTuple

import psutil

HEADING = "| Input | Contender | Wall, s | Range, s | Client CPU, µs a row | Peak, MB |\n|---|---|--:|--:|--:|--:|"


class Cost(NamedTuple):
    wall: float
    cpu: float
    peak: int


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(command: list[str], environment: Mapping[str, str], pause: float = 0.25) -> Cost:
    """Memory is the tree's PSS, read after each `pause`."""
    cpu, start, peak = _children_cpu(), time.perf_counter(), 0
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    while True:
        try:
            _, errors = process.communicate(timeout=pause)
            break
        except subprocess.TimeoutExpired:
            with suppress(psutil.Error):
                root = psutil.Process(process.pid)
                sizes = [member.memory_full_info() for member in (root, *root.children(recursive=True))]
                peak = max(peak, sum(getattr(size, "pss", size.uss) for size in sizes))
    if process.returncode:
        raise SystemExit(f"{' '.join(command[:4])} failed:\n{errors}")
    return Cost(time.perf_counter() - start, _children_cpu() - cpu, peak)


def cpu_a_row(costs: Sequence[Cost], rows: int) -> float:
    """The median, in microseconds."""
    return median(cost.cpu for cost in costs) / rows * 1e6


def table_row(kind: str, rows: int, label: str, costs: Sequence[Cost]) -> str:
    walls, peak = [cost.wall for cost in costs], max(cost.peak for cost in costs) / 2**20
    cells = f"{median(walls):.1f} | {min(walls):.1f} to {max(walls):.1f} | {cpu_a_row(costs, rows):.2f} | {peak:.0f}"
    return f"| {kind}, {rows:,} | {label} | {cells} |"
