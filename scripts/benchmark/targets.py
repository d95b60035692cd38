"""Prepares each database for a contender, and afterwards checks what it holds."""

import json
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import duckdb

from loader.catalog import MAX, Column, Table, ddl
from loader.catalog.tsql import read_scripts
from loader.contracts import MB, ReadLimits, Tally
from loader.destinations.sql.portable import type_name
from loader.destinations.sqlserver.address import Address
from loader.destinations.sqlserver.encoding import native_encoder
from loader.destinations.sqlserver.layout import staged_column
from loader.sources.json.file import JsonSource

DATABASE = "loader_bench"


def _file(folder: Path, table: Table) -> Path:
    return folder / f"{table.name.name.lower()}.json.zstd"


def _types(table: Table) -> dict[str, str]:
    return {column.name: type_name(column.type) for column in table.columns}


def _sums(table: Table, length: str) -> str:
    """The row count, the sum of each exact number, the length of all text, and the values in other columns."""

    def summed(column: Column) -> str:
        name = f'"{column.name}"'
        if column.type.family in ("integer", "decimal"):
            return f"SUM(CAST({name} AS decimal(28, 4)))"
        return f"SUM(CAST({length}({name}) AS bigint))" if column.type.family == "text" else f"COUNT({name})"

    return f"SELECT COUNT(*), {', '.join(map(summed, table.columns))} FROM"


def expected(folder: Path) -> list[Any]:
    """Read straight from the files."""
    source = "read_json(?, format = 'array', compression = 'zstd', columns = ?)"
    return [
        duckdb.execute(f"{_sums(table, 'length')} {source}", [str(_file(folder, table)), _types(table)]).fetchall()
        for table in read_scripts(folder / "schema.sql")
    ]


def totals(folder: Path, query: Callable[[str], Any], length: str) -> list[Any]:
    """`length` is the database's function for the length of a text."""
    return [query(f'{_sums(table, length)} "{table.name.name}"') for table in read_scripts(folder / "schema.sql")]


def totals_in_duckdb(folder: Path, file: Path) -> list[Any]:
    with duckdb.connect(file) as db:
        return totals(folder, lambda sql: db.execute(sql).fetchall(), "length")


def _connect(server: str, database: str) -> Any:
    from loader.destinations.sqlserver.connection import SqlServerConnection

    return closing(SqlServerConnection(Address.parse(server), 600, database=database))


def totals_in_sqlserver(folder: Path, server: str) -> list[Any]:
    with _connect(server, DATABASE) as db:
        return totals(folder, db.query, "LEN")


def empty_sqlserver(server: str) -> None:
    with _connect(server, "master") as db:
        db.execute(f"DROP DATABASE IF EXISTS {DATABASE}")
        db.execute(f"CREATE DATABASE {DATABASE}")


def _input_size(column: Column) -> tuple[int, int, int]:
    kind, wide_text, bit, bigint, double = column.type, -9, -7, -5, 8
    if kind.family == "text":
        return wide_text, 0 if kind.length == MAX else kind.length, 0
    return {"bit": bit, "integer": bigint, "decimal": double}.get(kind.family, wide_text), 40, 0


def _native_files(folder: Path, table: Table, columns: list[Column]) -> list[str]:
    files: list[Path] = []
    encode = native_encoder(columns)
    for chunk in JsonSource(_file(folder, table)).chunks(ReadLimits()):
        if not files or files[-1].stat().st_size > 16 * MB:
            files.append(folder / f"{table.name.name}-{len(files)}.native")
            files[-1].write_bytes(b"")
        with files[-1].open("ab") as file:
            for batch in chunk.format.decoder(table.columns).decode(chunk.data, 0, Tally()):
                file.write(encode(batch))
    return list(map(str, files))


def describe(folder: Path, server: str | None) -> None:
    """Writes tables.json for the peers. They fill a bare heap, which is less work than a table with its key."""
    described = []
    for table in read_scripts(folder / "schema.sql"):
        described.append({"name": table.name.name, "file": str(_file(folder, table)), "duckdb": _types(table)})
        if server:
            from loader.destinations.sqlserver.babelfish import variant_of

            with _connect(server, "master") as db:
                columns = list(map(variant_of(db).staged, map(staged_column, table.columns)))
            described[-1] |= {
                "heap": ddl.create_table(Table(table.name, tuple(columns))),
                "sizes": list(map(_input_size, columns)),
                "native": _native_files(folder, table, columns),
            }
    (folder / "tables.json").write_text(json.dumps(described))
