"""Times jobs at their usual size and at ten times the rows, the columns or the tables. No ratio should pass ten."""

import json
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

from loader.sample.tables import BENCHMARK, ID
from loader.sample.writer import write_table
from scripts.benchmark import inputs, targets, usable
from scripts.benchmark.measure import measure

_MERGED_ROWS = 12_000
_MERGE = '[tables.T]\nmode = "merge"\nnatural_key = ["Code"]\n'


def _rows(folder: Path, count: int) -> Path:
    return inputs.prepare("row", count)[0]


def _columns(folder: Path, count: int) -> Path:
    mixed = BENCHMARK.fields[1:]
    fields = [ID, *(mixed[n % len(mixed)]._replace(name=f"Column{n}") for n in range(count - 1))]
    write_table(folder, table := BENCHMARK._replace(fields=fields), 5000)
    (folder / "schema.sql").write_text(table.create())
    return folder


def _tables(folder: Path, count: int, chained: bool) -> Path:
    """If they are `chained`, each table refers to the one before it."""
    script = []
    for number in range(count):
        key = f" REFERENCES T{number - 1}" if chained and number else ""
        script.append(f"CREATE TABLE T{number} (Id int PRIMARY KEY, Parent int{key}, Name nvarchar(20));\n")
        (folder / f"t{number}.json").write_text(json.dumps([{"Id": n, "Parent": n, "Name": "x"} for n in range(100)]))
    (folder / "schema.sql").write_text("".join(script))
    return folder


def _wall(command: str, folder: Path, target: str, config: str = os.devnull) -> float:
    paths = [f"--cache-dir={folder}", f"--schema={folder / 'schema.sql'}", f"--config={config}"]
    arguments = ["load", "--all"] if command == "load" else [command]
    return measure([sys.executable, "-m", "loader", *arguments, *paths], {**os.environ, "LOADER_TARGET": target}).wall


def _on_duckdb(command: str, make: Callable[[Path, int], Path], count: int, repeats: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        folder = make(Path(scratch), count)
        return median(_wall(command, folder, f"duckdb:///{scratch}/{n}.duckdb") for n in range(repeats))


def _merge(server: usable.Postgres, with_null: bool, repeats: int) -> float:
    """Merges rows into a table that has them all already."""
    database = f"{targets.DATABASE}_growth"
    rows = [{"Code": None if with_null and not n else f"C{n}", "Value": n} for n in range(_MERGED_ROWS)]
    with tempfile.TemporaryDirectory() as scratch, closing(server.connect(server.admin_database)) as admin:
        folder = Path(scratch)
        (folder / "t.json").write_text(json.dumps(rows))
        (folder / "schema.sql").write_text("CREATE TABLE T (Code varchar(12), Value int)")
        (config := folder / "config.toml").write_text(_MERGE)
        usable.drop_database(admin, database)
        admin.execute(f"CREATE DATABASE {database}")
        _, *walls = (_wall("load", folder, server.target(database), str(config)) for _ in range(1 + repeats))
        usable.drop_database(admin, database)
    return median(walls)


def _print_row(job: str, sizes: str, first: float, second: float) -> None:
    print(f"| {job} | {sizes} | {first:.2f} | {second:.2f} | {second / first:.1f} |", flush=True)


def compare(repeats: int) -> None:
    jobs: list[tuple[str, str, Callable[[Path, int], Path], int]] = [
        ("load", "rows", _rows, 500_000),
        ("load", "columns of 5,000 rows", _columns, 100),
        ("load", "unconnected tables", partial(_tables, chained=False), 30),
        ("load", "chained tables", partial(_tables, chained=True), 30),
        ("plan", "chained tables", partial(_tables, chained=True), 150),
    ]
    print("| Job | Sizes | Wall at the first, s | At the second, s | Ratio |\n|---|---|--:|--:|--:|")
    for command, unit, make, usual in jobs:
        walls = (_on_duckdb(command, make, count, repeats) for count in (usual, 10 * usual))
        _print_row(f"`{command}`, DuckDB", f"{usual:,} and {10 * usual:,} {unit}", *walls)
    if url := os.environ.get("LOADER_TEST_POSTGRES"):
        walls = (_merge(usable.Postgres(url), with_null, repeats) for with_null in (False, True))
        _print_row("merge, PostgreSQL", f"{_MERGED_ROWS:,} rows, without and with a NULL key", *walls)
    else:
        print("LOADER_TEST_POSTGRES is not set, so the merge is left out.", file=sys.stderr)
