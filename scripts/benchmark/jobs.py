"""Times whole jobs of other kinds than a plain load, into DuckDB and under a limit of 512M."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from loader.sample.tables import BENCHMARK, TABLES
from scripts.benchmark import inputs
from scripts.benchmark.measure import Cost, measure

_LOAD = ("--all",)
_ORDERS = ("--where=WorkOrder_Curr: WorkOrderNumber % 100 = 0", "--where=WorkOrder_Hist: WorkOrderNumber % 100 = 0")
_SORT = '{ type = "sort", by = ["UserID", "GlDate"] }'
_GROUP = '{ type = "aggregate", by = "UniqueID", values = { Hours = ["sum", "Hours"] } }'


class Job(NamedTuple):
    label: str
    scale: float | None = None  # of the sample. Without it, the job has benchmark rows.
    arguments: tuple[str, ...] = _LOAD
    settings: str = ""
    after_load: bool = False  # whether the target already holds the rows


JOBS = {
    "small": Job("Loading the sample at scale 0.0001", 0.0001),
    "small-rebuild": Job("Rebuilding it", 0.0001, ("rebuild",)),
    "full": Job("Loading the sample at scale 1", 1),
    "verify": Job("`verify` of the sample at scale 0.06", 0.06, ("verify",), after_load=True),
    "subset": Job("Extracting 1 % of its work orders", 0.06, ("extract", "--all", *_ORDERS)),
    "sort": Job("Sorting by two columns", settings=f"transforms = [{_SORT}]"),
    "group": Job("Grouping into a group for each row", settings=f"transforms = [{_GROUP}]"),
    "replace": Job("Replacing the rows", after_load=True),
    "merge": Job("Merging the rows into themselves", settings='mode = "merge"', after_load=True),
}


def _sample(scale: float) -> Path:
    folder = Path("bench-data", f"scale-{scale}").absolute()
    if not (folder / "schema_realistic.sql").exists():
        command = [sys.executable, "-m", "loader", "sample", "--realistic", f"--scale={scale}", f"--cache-dir={folder}"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return folder


def _run(job: Job, rows: int, scratch: Path) -> tuple[Cost, int]:
    """Returns the cost, and the rows that the report counts."""
    folder = _sample(job.scale) if job.scale else inputs.prepare("row", rows)[0]
    is_extract, report, config = "extract" in job.arguments, scratch / "report.json", scratch / "config.toml"
    # Only a subset needs the foreign keys of the second script.
    paths = {"schema": folder if is_extract else folder / "schema.sql", "report": report, "config": config}
    paths |= {"source": folder, "cache-dir": scratch / "subset"} if is_extract else {"cache-dir": folder}
    flags = ["--memory-limit=512M", *(f"--{flag}={path}" for flag, path in paths.items())]
    environment = {**os.environ, "LOADER_TARGET": f"duckdb:///{scratch / 'bench.duckdb'}"}
    config.write_text(f"[tables.{BENCHMARK.name}]\n{job.settings}\n")
    if job.after_load:
        measure([sys.executable, "-m", "loader", *_LOAD, *flags], environment)
    cost = measure([sys.executable, "-m", "loader", *job.arguments, *flags], environment)
    tables = json.loads(report.read_text())["tables"]
    if sum(bool(table["rows"]) for table in tables) != (len(TABLES) if job.scale else 1) and not is_extract:
        raise SystemExit(f"{job.label} left a table empty.")
    return cost, sum(table["rows"] for table in tables)


def compare(names: Sequence[str], rows: int, repeats: int) -> None:
    runs, counts = defaultdict(list), {}
    for job in [JOBS[name] for name in names] * repeats:
        with TemporaryDirectory() as scratch:
            cost, counts[job] = _run(job, rows, Path(scratch))
        runs[job].append(cost)
    print("| Job | Rows | Wall, s | Peak, MB |\n|---|--:|--:|--:|")
    for job, costs in runs.items():
        wall, peak = median(cost.wall for cost in costs), max(cost.peak for cost in costs) / 2**20
        print(f"| {job.label} | {counts[job]:,} | {wall:.1f} | {peak:.0f} |")
