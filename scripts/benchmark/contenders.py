"""Runs every contender on the same files, taking turns, and prints the medians as a Markdown table."""

import json
import os
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from scripts.benchmark import chart, inputs, targets
from scripts.benchmark.measure import HEADING, Cost, cpu_a_row, measure, table_row

CONTENDERS = {  # the database, and the label
    "loader": ("duckdb", "loader, DuckDB"),
    "python_lane": ("duckdb", "loader, DuckDB, Python lane"),
    "read_json": ("duckdb", "DuckDB's read_json"),
    "dlt_pipeline": ("duckdb", "dlt, DuckDB"),
    "zstd_alone": (None, "floor: zstd alone"),
    "decompressor_alone": (None, "our decompressor alone"),
    "loader_sqlserver": ("sqlserver", "loader, SQL Server"),
    "orjson_script": ("sqlserver", "orjson + fast_executemany"),
    "ijson_script": ("sqlserver", "ijson + fast_executemany"),
    "driver_alone": ("sqlserver", "floor: driver alone"),
}
SERVER = os.environ.get("LOADER_TEST_SQLSERVER", "")


def run_once(name: str, folder: Path, expected: object, code: Path | None = None) -> dict[str, Cost]:
    """`code` is another checkout, whose loader is run in place of this one."""
    database, label = CONTENDERS[name]
    file, report, environment = folder / "bench.duckdb", folder / "report.json", dict(os.environ)
    file.unlink(missing_ok=True)
    target = str(file)
    if database == "sqlserver":
        targets.empty_sqlserver(SERVER)
        target = f"{SERVER};Database={targets.DATABASE}"
    command = [str(Path(__file__).with_name("peers.py")), name, str(folder), target]
    if label.startswith("loader"):
        environment["LOADER_TARGET"] = f"duckdb:///{file}" if database == "duckdb" else target
        environment["LOADER_LANE"] = "python" if name == "python_lane" else ""
        paths = {"--cache-dir": folder, "--schema": folder / "schema.sql", "--report": report, "--config": os.devnull}
        command = ["-m", "loader", "--all", "--workers", "8", *(f"{flag}={path}" for flag, path in paths.items())]
    if code:
        label, environment["PYTHONPATH"] = f"{label}, in {code.name}", str(code.absolute())
        command.insert(0, "-P")  # or Python would look in the current folder first
    costs = {label: measure([sys.executable, *command], environment)}
    if database:
        is_file = database == "duckdb"
        found = targets.totals_in_duckdb(folder, file) if is_file else targets.totals_in_sqlserver(folder, SERVER)
        if found != expected:
            raise SystemExit(f"{label} loaded the wrong rows:\n{found}\nand not\n{expected}")
    if name == "loader_sqlserver":
        publishing = json.loads(report.read_text())["stages"]["publishing"]["busy"]
        costs[f"{label}, until staged"] = costs[label]._replace(wall=costs[label].wall - publishing)
    return costs


def compare(
    kinds: Sequence[str], only: Sequence[str], size: int, repeats: int, against: Path | None, picture: Path | None
) -> None:
    if not SERVER:
        print("LOADER_TEST_SQLSERVER is not set, so SQL Server is left out.", file=sys.stderr)
    print(HEADING)
    for kind in kinds:
        names = only or (CONTENDERS if kind == "row" else ["loader", "read_json"])
        names = [name for name in names if SERVER or CONTENDERS[name][0] != "sqlserver"]
        folder, rows = inputs.prepare(kind, size)
        targets.describe(folder, SERVER if any(CONTENDERS[name][0] == "sqlserver" for name in names) else None)
        expected, runs = targets.expected(folder), defaultdict(list)
        turns = [(name, None) for name in names]
        turns += [(name, against) for name in names if against and name.startswith("loader")]
        for name, code in turns * repeats:
            for label, cost in run_once(name, folder, expected, code).items():
                runs[label].append(cost)
        for label, costs in runs.items():
            print(table_row(kind, rows, label, costs), flush=True)
        if picture and kind == kinds[0]:
            shown = {label: cpu_a_row(costs, rows) for label, costs in runs.items() if "staged" not in label}
            picture.write_text(chart.bars(f"Client CPU, µs a row ({rows:,} rows; less is better)", shown), "utf-8")
