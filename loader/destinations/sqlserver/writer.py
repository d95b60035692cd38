"""Writes encoded batches into SQL Server's staging heaps."""

import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from loader.catalog import MAX, SqlType, TableName
from loader.contracts import Bytes, RunContext, Stage
from loader.destinations.sql.watchdog import Watchdog
from loader.destinations.sqlserver.address import Address
from loader.destinations.sqlserver.bulk_copy import BulkCopy
from loader.destinations.sqlserver.connection import SqlServerConnection, pyodbc
from loader.errors import TargetError


@dataclass
class _Batch:
    """The rows that wait at the start of a file. What follows them is left from an earlier batch."""

    stage: Stage
    file: Path
    rows: int = 0
    size: int = 0

    def add(self, payload: Bytes, rows: int) -> None:
        with self.file.open("r+b" if self.file.exists() else "wb") as output:
            output.seek(self.size)
            output.write(payload)
        self.rows += rows
        self.size += len(payload)

    def trim(self) -> None:
        if self.size:
            os.truncate(self.file, self.size)
        else:
            self.file.unlink(missing_ok=True)


class SqlServerWriter:
    def __init__(self, address: Address, run: RunContext, batch_bytes: int) -> None:
        self._db = SqlServerConnection(address, run.timeout, for_rows=True)
        self._bulk = BulkCopy.find(self._db)
        self.check_connection = Watchdog(self._db, run).check_if_waiting
        # A bulk copy that fails keeps its earlier rows, unless it is inside a transaction.
        self._db.raw.autocommit = False
        self._db.raw.timeout = max(1, round(run.timeout))
        self._scratch, self._batch_bytes = run.scratch, batch_bytes
        self._batches: dict[TableName, _Batch] = {}
        self._numbers = count()

    def write(self, stage: Stage, payload: Bytes, rows: int) -> None:
        if stage.method != "bulk_copy":
            self._insert(stage, pickle.loads(payload))
            return
        # The driver reads only from a file, and each copy is a transaction, so batches are gathered.
        if stage.name not in self._batches:
            for other in self._batches.values():
                other.trim()
            self._batches[stage.name] = _Batch(stage, self._scratch / f"{os.getpid()}-{next(self._numbers)}.bcp")
        self._batches[stage.name].add(payload, rows)
        if sum(batch.size for batch in self._batches.values()) >= self._batch_bytes:
            largest = max(self._batches.values(), key=lambda batch: batch.size)
            # Writing over a file costs half as much as filling a new one. Several such files would pass the allowance.
            self._copy(largest, keep_file=len(self._batches) == 1)

    def flush(self, stage: Stage) -> None:
        if batch := self._batches.get(stage.name):
            self._copy(batch, keep_file=False)

    def _copy(self, batch: _Batch, keep_file: bool) -> None:
        assert self._bulk
        stage = self._batches.pop(batch.stage.name).stage
        types = [column.type for column in stage.detail]
        # Unlike a stage, a table may have computed columns among those that are sent.
        places = [stage.table.columns.index(stage.table.column(c.name)) + 1 for c in stage.detail if stage.is_table]
        try:
            if batch.rows:
                batch.trim()
                with self._committed():
                    copied = self._bulk.copy(self._db.relation(stage.name), types, batch.file, places=places)
                    if copied != batch.rows:
                        raise TargetError(f"bulk copy took {copied:,} of {batch.rows:,} rows")
            if keep_file:
                self._batches[stage.name] = _Batch(stage, batch.file)
        finally:
            if stage.name not in self._batches:
                batch.file.unlink(missing_ok=True)

    def _insert(self, stage: Stage, rows: list[tuple[object, ...]]) -> None:
        db = self._db
        # A cast to varchar would pass the text through the database's code page, which may not be the column's.
        marks = ("?" if column.type.family == "text" else f"CAST(? AS {column.type})" for column in stage.detail)
        with self._committed():
            cursor = db.raw.cursor()
            cursor.setinputsizes([_input_size(column.type, db) for column in stage.detail])
            cursor.executemany(f"INSERT INTO {db.relation(stage.name)} VALUES ({', '.join(marks)})", rows)

    @contextmanager
    def _committed(self) -> Iterator[None]:
        try:
            with self._db.waiting, self._db.translated():
                yield
                self._db.raw.commit()
        except TargetError:
            with self._db.waiting, suppress(pyodbc.Error):  # This must not hide the cause.
                self._db.raw.rollback()
            raise


def _input_size(kind: SqlType, db: SqlServerConnection) -> tuple[int, int, int]:
    """Stated for every column, so that a NULL has a type and no string is shortened."""
    if kind.family in ("text", "binary"):
        if kind.length == MAX or kind.length > 4000:
            return db.long_text_size() if kind.family == "text" else (pyodbc.SQL_LONGVARBINARY, 2**30 - 1, 0)
        return pyodbc.SQL_WVARCHAR if kind.family == "text" else pyodbc.SQL_VARBINARY, kind.length, 0
    numbers = {"bit": pyodbc.SQL_BIT, "integer": pyodbc.SQL_BIGINT, "float": pyodbc.SQL_DOUBLE}
    return (numbers[kind.family], 0, 0) if kind.family in numbers else (pyodbc.SQL_VARCHAR, 48, 0)
