"""Loads the benchmark rows, with their key, under the least memory limit that the loader accepts for each target."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from scripts.benchmark import inputs, targets, usable
from scripts.benchmark.measure import measure

_SERVERS: dict[str, tuple[type[usable.Server], str]] = {  # the kind of server, and the variable that has its address
    "postgres": (usable.Postgres, "LOADER_TEST_POSTGRES"),
    "sqlserver": (usable.SqlServer, "LOADER_TEST_SQLSERVER"),
}
TARGETS = ("duckdb", *_SERVERS)
_DATABASE = f"{targets.DATABASE}_least"
_SAMPLE_SECONDS = 0.02

Target = tuple[str, str, Callable[[], list[Any]]]  # its label, its address, and a function that adds up its rows


@contextmanager
def _empty_target(name: str, folder: Path, scratch: Path) -> Iterator[Target]:
    if name == "duckdb":
        file = scratch / "least.duckdb"
        yield "DuckDB", f"duckdb:///{file}", lambda: targets.totals_in_duckdb(folder, file)
        return
    kind, variable = _SERVERS[name]
    server = kind(os.environ[variable])

    def totals() -> list[Any]:
        with closing(server.connect(_DATABASE)) as db:
            return targets.totals(folder, db.query, server.length)

    with closing(server.connect(server.admin_database)) as admin:
        usable.drop_database(admin, _DATABASE)
        admin.execute(f"CREATE DATABASE {_DATABASE}")
        try:
            yield server.label, server.target(_DATABASE), totals
        finally:
            usable.drop_database(admin, _DATABASE)


def _least_limit(command: list[str], environment: dict[str, str]) -> str:
    refusal = subprocess.run([*command, "--memory-limit=1M"], env=environment, capture_output=True, text=True).stderr
    if not (found := re.search(r"--memory-limit (\d+M)", refusal)):
        raise SystemExit(f"The loader named no least limit:\n{refusal}")
    return found[1]


def compare(names: Sequence[str], rows: int, repeats: int) -> None:
    folder, _ = inputs.prepare("row", rows)
    expected = targets.expected(folder)
    print("| Target | Least limit | Wall, s | Peak from outside, MB | Reported peak, MB |\n|---|--:|--:|--:|--:|")
    for name in names:
        if name in _SERVERS and not os.environ.get(_SERVERS[name][1]):
            print(f"{_SERVERS[name][1]} is not set, so {name} is left out.", file=sys.stderr)
            continue
        with TemporaryDirectory() as scratch, _empty_target(name, folder, Path(scratch)) as (label, address, totals):
            report, environment = Path(scratch, "report.json"), {**os.environ, "LOADER_TARGET": address}
            paths = {"cache-dir": folder, "schema": folder / "schema.sql", "report": report, "config": os.devnull}
            command = [sys.executable, "-m", "loader", "--all", *(f"--{flag}={path}" for flag, path in paths.items())]
            limit = _least_limit(command, environment)
            costs, reported = [], 0
            for _ in range(repeats):
                costs.append(measure([*command, f"--memory-limit={limit}"], environment, _SAMPLE_SECONDS))
                reported = max(reported, json.loads(report.read_text())["peak_memory"])
                if (found := totals()) != expected:
                    raise SystemExit(f"{label} holds the wrong rows:\n{found}\nand not\n{expected}")
            peaks = f"{max(cost.peak for cost in costs) / 2**20:.0f} | {reported / 2**20:.0f}"
            print(f"| {label} | {limit} | {median(cost.wall for cost in costs):.1f} | {peaks} |", flush=True)
