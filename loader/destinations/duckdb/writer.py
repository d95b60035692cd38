"""Writes Arrow batches into DuckDB's staging tables."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa

from loader.batches.columns import from_ipc
from loader.catalog import TableName
from loader.contracts import MB, Allowance, Bytes, Stage
from loader.destinations.duckdb import DuckDB
from loader.destinations.duckdb.connection import DuckConnection, translated
from loader.errors import TargetError

# DuckDB compresses a row group at a time, and reads it for that a vector at a time.
_ROW_GROUP, _VECTOR = 122_880, 2048
_LEAST_MEMORY = 64 * MB
_MOST_CONNECTIONS = 4  # One reader cannot feed more.


@dataclass
class _OpenStage:
    stage: Stage
    # Each has one transaction for the whole stage. DuckDB then writes full row groups to the file, not to its log.
    connections: list[DuckConnection] = field(default_factory=list)
    batches: list[pa.RecordBatch] = field(default_factory=list)
    rows: int = 0  # that have been inserted
    row_bytes: int = 0  # This is the average size of a row in its widest batch so far.
    failure: TargetError | None = None


def _draining(batches: list[pa.RecordBatch]) -> pa.RecordBatchReader:
    """DuckDB keeps what was registered until the transaction ends, so by then it must hold nothing."""
    batches.reverse()
    return pa.RecordBatchReader.from_batches(batches[0].schema, (batches.pop() for _ in range(len(batches))))


def _shares(batches: Sequence[pa.RecordBatch], inserted: int, count: int) -> Iterator[list[pa.RecordBatch]]:
    """Divides the rows among `count` connections, so that they all fill a row group, and compress it, at once.

    The first row group is left to the first connection. A small table is not worth dividing.
    """
    table = pa.Table.from_batches(batches)
    undivided = min(len(table), max(0, _ROW_GROUP - inserted))
    ends = [undivided + (len(table) - undivided) * number // count for number in range(1, count + 1)]
    for start, end in zip([0, *ends], ends, strict=False):
        if end > start:
            yield table.slice(start, end - start).to_batches()


def _insert(db: DuckConnection, name: TableName, batches: list[pa.RecordBatch]) -> None:
    with translated():
        db.raw.register("_loader_batch", _draining(batches))
        db.execute(f"INSERT INTO {db.relation(name)} BY NAME SELECT * FROM _loader_batch")
        db.raw.unregister("_loader_batch")


class DuckWriter:
    """An insert runs on one thread, so a large stage is filled through several connections where memory allows."""

    def __init__(self, db: DuckConnection, allowance: Allowance) -> None:
        self._db, self._allowance = db, allowance
        self._stages: dict[TableName, _OpenStage] = {}
        self._waiting_bytes = self._open_bytes = 0  # not yet inserted, and since the last checkpoint
        self._threads = ThreadPoolExecutor(_MOST_CONNECTIONS - 1)
        db.allowance = allowance
        db.execute("SET write_buffer_row_group_count = 1")
        if allowance.engine_bytes >= 2 * _LEAST_MEMORY:  # A pool avoids asking the system for every block.
            db.execute(f"SET block_allocator_memory = '{_LEAST_MEMORY // MB}MiB'")

    def write(self, stage: Stage, payload: Bytes, rows: int) -> None:
        opened = self._stages.setdefault(stage.name, _OpenStage(stage))
        opened.batches.append(from_ipc(payload))
        if len(payload) > MB // 8:  # A small batch is mostly its header.
            opened.row_bytes = max(opened.row_bytes, len(payload) // rows)
        self._waiting_bytes += len(payload)
        self._open_bytes += len(payload)
        if self._waiting_bytes >= self._allowance.batch_bytes:
            self._waiting_bytes = 0
            # A vector of very long rows would not fit in memory, so row groups are closed while still short.
            long_rows = any(f.row_bytes * _VECTOR > self._allowance.engine_bytes // 6 for f in self._stages.values())
            closes = long_rows or self._is_cramped(opened)
            for each in self._stages.values():
                self._send(each, commit=closes)
            if closes:
                self._db.execute("CHECKPOINT")
                self._open_bytes = 0
        if opened.failure:
            raise opened.failure

    def _is_cramped(self, opened: _OpenStage) -> bool:
        """Whether a wide table's row group must be closed now, since there is no room for a block of each column."""
        memory = self._allowance.engine_bytes
        return DuckDB.engine_memory(len(opened.stage.table.columns), False) > memory and self._open_bytes > memory // 8

    def flush(self, stage: Stage) -> None:
        self._send(self._stages[stage.name], commit=True)
        if failure := self._stages.pop(stage.name).failure:
            raise failure

    def _send(self, opened: _OpenStage, commit: bool) -> None:
        """A failure is kept for its own stage, which need not be the one being written."""
        try:
            if opened.batches and not opened.failure:
                self._insert_waiting(opened)
            if commit:
                self._commit(opened, keep=0)
        except TargetError as error:
            opened.failure = error
        opened.batches = []
        while opened.failure and opened.connections:
            opened.connections.pop().close()

    def _insert_waiting(self, opened: _OpenStage) -> None:
        row_groups = sum(f.row_bytes for f in self._stages.values()) * _ROW_GROUP * 3 // 2  # one for each stage
        fitting = (self._allowance.engine_bytes - _LEAST_MEMORY // 2) // max(row_groups, _LEAST_MEMORY // 4)
        count = 1 if opened.stage.ordered else max(1, min(fitting, self._allowance.threads, _MOST_CONNECTIONS))
        self._commit(opened, keep=count)  # The rows may have grown longer.
        self._narrow_engine(row_groups * count)
        shares = list(_shares(opened.batches, opened.rows, count))
        opened.rows += sum(map(len, opened.batches))
        opened.batches = []
        while len(opened.connections) < len(shares):
            opened.connections.append(self._db.another())
            opened.connections[-1].execute("BEGIN TRANSACTION")
        pairs = zip(opened.connections, shares, strict=False)
        self._at_once([partial(_insert, db, opened.stage.name, share) for db, share in pairs])

    def _commit(self, opened: _OpenStage, keep: int) -> None:
        """Each commit compresses its connection's last row group."""
        self._at_once([partial(db.execute, "COMMIT") for db in opened.connections[keep:]])
        while len(opened.connections) > keep:
            opened.connections.pop().close()

    def _at_once(self, calls: Sequence[Callable[[], object]]) -> None:
        """Returns, or raises the first failure, only when every call has ended."""
        others = [self._threads.submit(call) for call in calls[1:]]
        try:
            for call in calls[:1]:
                call()
        finally:
            wait(others)
        for other in others:
            other.result()

    def _narrow_engine(self, row_groups: int) -> None:
        """Limits DuckDB while staging, where more memory or more threads of its own would only make extra copies."""
        wanted = max(_LEAST_MEMORY, _LEAST_MEMORY // 2 + row_groups)
        with suppress(TargetError):  # DuckDB cannot give up the memory that open stages use.
            self._db.allow(min(self._allowance.engine_bytes, wanted), threads=1)
