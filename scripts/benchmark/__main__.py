"""Runs every contender on the same files, taking turns, and prints the medians as a Markdown table."""

import argparse
import json
import os
import sys
from collections import defaultdict
from pathlib import Path

from scripts.benchmark import chart, flow, growth, inputs, least, masking, reading, shapes, targets, usable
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
USABLE: dict[str, tuple[type[usable.Server], str]] = {  # the kind of server, and the variable that has its address
    "postgres": (usable.Postgres, "LOADER_TEST_POSTGRES"),
    "sqlserver": (usable.SqlServer, "LOADER_TEST_SQLSERVER"),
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


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the benchmark row; other inputs match in size")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--inputs", nargs="+", choices=inputs.NAMES, default=inputs.NAMES)
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, help="default: all on row, two on the other inputs")
    parser.add_argument("--against", type=Path, metavar="DIR", help="also time the loader of this built checkout")
    parser.add_argument("--chart", type=Path, help="write the first input's client CPU there as SVG")
    parser.add_argument(
        "--usable",
        nargs="+",
        choices=USABLE,
        help="instead, time rebuild and load until an indexed database is usable, beside each server's own way",
    )
    parser.add_argument(
        "--flow", action="store_true", help="instead, time a flow with a union and a branch, beside SQL"
    )
    parser.add_argument(
        "--reading",
        nargs="+",
        choices=USABLE,
        help="instead, time loading a server's table beside a file of the same rows, and an extract beside pg_dump",
    )
    parser.add_argument(
        "--mask", nargs="*", choices=masking.KINDS, help="instead, time what masks of these kinds add; default: all"
    )
    parser.add_argument(
        "--least", nargs="*", choices=least.TARGETS, help="instead, load under the least memory limit; default: all"
    )
    parser.add_argument("--shapes", action="store_true", help="instead, time nested values, odd dates, CSV and so on")
    parser.add_argument(
        "--growth", action="store_true", help="instead, time jobs at ten times the usual rows, columns and tables"
    )
    options = parser.parse_args()
    if options.growth:
        growth.compare(options.repeats)
        return
    if options.shapes:
        shapes.compare(options.rows, options.repeats)
        return
    if options.least is not None:
        least.compare(options.least or least.TARGETS, options.rows)
        return
    if options.mask is not None:
        masking.compare(options.mask or masking.KINDS, options.rows, options.repeats)
        return
    if options.flow:
        flow.compare(options.rows, options.repeats)
        return
    if options.usable or options.reading:
        chosen = [USABLE[name] for name in options.usable or options.reading]
        if missing := [variable for _, variable in chosen if not os.environ.get(variable)]:
            parser.error(f"set {' and '.join(missing)} to name the server")
        compare = usable.compare if options.usable else reading.compare
        compare([server(os.environ[variable]) for server, variable in chosen], options.rows, options.repeats)
        return
    if not SERVER:
        print("LOADER_TEST_SQLSERVER is not set, so SQL Server is left out.", file=sys.stderr)
    print(HEADING)
    for kind in options.inputs:
        names = options.only or (CONTENDERS if kind == "row" else ["loader", "read_json"])
        names = [name for name in names if SERVER or CONTENDERS[name][0] != "sqlserver"]
        folder, rows = inputs.prepare(kind, options.rows)
        targets.describe(folder, SERVER if any(CONTENDERS[name][0] == "sqlserver" for name in names) else None)
        expected, runs = targets.expected(folder), defaultdict(list)
        turns = [(name, None) for name in names]
        turns += [(name, options.against) for name in names if options.against and name.startswith("loader")]
        for name, code in turns * options.repeats:
            for label, cost in run_once(name, folder, expected, code).items():
                runs[label].append(cost)
        for label, costs in runs.items():
            print(table_row(kind, rows, label, costs), flush=True)
        if options.chart and kind == options.inputs[0]:
            shown = {label: cpu_a_row(costs, rows) for label, costs in runs.items() if "staged" not in label}
            options.chart.write_text(
                chart.bars(f"Client CPU, µs a row ({rows:,} rows; less is better)", shown), "utf-8"
            )


main()
