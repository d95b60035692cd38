"""Times the benchmark rows in each of the shapes that files commonly have, beside the plain file."""

import os
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import duckdb
import zstandard

from loader.batches.columns import spans
from loader.sample.tables import BENCHMARK, Field
from scripts.benchmark import inputs
from scripts.benchmark.measure import cpu_a_row, measure

_DATES = ("GlDate", "LastUpdateDT")
_NAMES = [field.name for field in BENCHMARK.fields]
_NESTED = "{'Site': BranchCode, 'Steps': [AddressNumber, 2], 'By': {'Id': UserID}}"


class Shape(NamedTuple):
    record: str  # SQL for the text of one record
    settings: str = ""
    extra: str = ""  # the type of a column that the table gains
    suffix: str = "json"


def _json(names: Sequence[str] = _NAMES, **changed: str) -> str:
    values = {name: name for name in names} | changed
    return "to_json({" + ", ".join(f"'{name}': {value}" for name, value in values.items()) + "})"


def _dates(spelling: str) -> dict[str, str]:
    return {name: spelling.format(f"{name}::timestamp") for name in _DATES}


def _csv() -> str:
    quoted = "'\"' || replace(Remark, '\"', '\"\"') || '\"'"
    cells = (f"coalesce({quoted if name == 'Remark' else name}::text, '')" for name in _NAMES)
    return f"concat_ws(',', {', '.join(cells)})"


_JULIAN = "(year(GlDate::date) - 1900) * 1000 + dayofyear(GlDate::date)"
_ORDERS = (_json(_NAMES[start:] + _NAMES[:start]) for start in range(0, 12, 3))
SHAPES = {
    "plain": Shape(_json()),
    "nested, stored": Shape(_json(Extra=_NESTED), extra="nvarchar(max)"),
    "nested, ignored": Shape(_json(Extra=_NESTED)),
    "/Date()/": Shape(_json(**_dates("'/Date(' || epoch_us({}) // 1000 || ')/'"))),
    "date_format": Shape(
        _json(**_dates("strftime({}, '%m/%d/%Y %I:%M:%S %p')")), 'date_format = "%m/%d/%Y %I:%M:%S %p"'
    ),
    "Julian": Shape(_json(GlDate=_JULIAN), f'tables.{BENCHMARK.name}.columns.GlDate.date_format = "julian"'),
    "epoch": Shape(_json(**_dates("epoch_us({}) // 1000")), 'date_format = "epoch_ms"'),
    "missing keys": Shape(f"json_merge_patch('{{}}', {_json()})"),  # A patch leaves out its NULLs.
    "keys out of order": Shape(f"[{', '.join(_ORDERS)}][1 + (hash(UniqueID) % 4)::int]"),
    "an xml column": Shape(_json(Extra="'<by id=\"' || UserID || '\"/>'"), extra="xml"),
    "CSV": Shape(_csv(), suffix="csv"),
}


def _prepare(number: int, shape: Shape, rows: int) -> Path:
    plain, _ = inputs.prepare("row", rows)
    folder = plain.with_name(f"shape{number}-{rows}")
    if (folder / "schema.sql").exists():
        return folder
    folder.mkdir(exist_ok=True)
    types = {f.name: "text" if f.type.startswith(("var", "nvar", "date")) else f.type for f in BENCHMARK.fields}
    source = f"read_json(?, format = 'array', compression = 'zstd', columns = {types | {'IsPosted': 'boolean'}})"
    start, gap, end = ("[", ",", "]") if shape.suffix == "json" else (",".join(_NAMES) + "\r\n", "\r\n", "\r\n")
    query = duckdb.sql(f"SELECT ? || {shape.record} FROM {source}", params=[gap, str(next(plain.glob("*.zstd")))])
    with zstandard.open(folder / f"{BENCHMARK.name.lower()}.{shape.suffix}.zstd", "wb") as file:
        file.write(start.encode())
        for index, batch in enumerate(query.to_arrow_reader(16_384)):
            file.write(spans(batch.column(0))[1].data[0 if index else len(gap) :])
        file.write(end.encode())
    added = [Field("Extra", shape.extra, BENCHMARK.fields[0].maker)] if shape.extra else []
    (folder / "config.toml").write_text(f'schema = "schema.sql"\ncache_dir = "."\n{shape.settings}\n')
    (folder / "schema.sql").write_text(BENCHMARK._replace(fields=[*BENCHMARK.fields, *added]).create())
    return folder


def _content(file: Path, shape: Shape) -> object:
    """A hash of the rows. Times are cut to the second, which is all that some shapes hold."""
    values = ", ".join(f"date_trunc('second', {name})" if name in _DATES else name for name in _NAMES)
    with duckdb.connect(file, read_only=True) as db:
        filled = "COUNT(Extra)" if shape.extra else "COUNT(*)"
        return db.sql(f"SELECT {filled}, SUM(hash({values})) FROM {BENCHMARK.name}").fetchall()


def compare(rows: int, repeats: int) -> None:
    folders = {name: _prepare(number, shape, rows) for number, (name, shape) in enumerate(SHAPES.items())}
    runs, contents = defaultdict(list), {}
    for name, folder in [*folders.items()] * repeats:
        file = folder / "bench.duckdb"
        command = [sys.executable, "-m", "loader", "--all", "--workers=8", f"--config={folder / 'config.toml'}"]
        runs[name].append(measure(command, {**os.environ, "LOADER_TARGET": f"duckdb:///{file}"}))
        contents[name] = _content(file, SHAPES[name])
        file.unlink()
        if contents[name] != contents["plain"]:
            raise SystemExit(f"The shape {name} gave other rows than the plain file.")
    print("| Shape | CPU, µs a row | Against plain |\n|---|--:|--:|")
    for name, costs in runs.items():
        cost = cpu_a_row(costs, rows)
        print(f"| {name} | {cost:.2f} | {cost / cpu_a_row(runs['plain'], rows):.2f} |")
