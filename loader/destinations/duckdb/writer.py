"""Arrow batches into DuckDB's staging tables."""

import pyarrow as pa

from loader.catalog import TableName
from loader.columns import from_ipc
from loader.contracts import Allowance, Bytes, Stage
from loader.destinations.duckdb.connection import DuckConnection, translated


class DuckWriter:
    def __init__(self, db: DuckConnection, allowance: Allowance) -> None:
        self._db, self._batch_bytes = db, allowance.batch_bytes
        db.allow(allowance.engine_bytes, allowance.threads)
        db.execute("SET write_buffer_row_group_count = 1")
        # One transaction a stage: DuckDB then writes full row groups straight to the file, not to its log.
        self._open: dict[TableName, DuckConnection] = {}
        self._waiting: dict[TableName, list[pa.RecordBatch]] = {}
        self._waiting_bytes = 0

    def write(self, stage: Stage, payload: Bytes, rows: int) -> None:
        self._waiting.setdefault(stage.name, []).append(from_ipc(payload))
        self._waiting_bytes += len(payload)
        if self._waiting_bytes >= self._batch_bytes:
            self._waiting_bytes = 0
            for name in list(self._waiting):
                self._insert(name)

    def _insert(self, name: TableName) -> None:
        if name not in self._open:
            self._open[name] = self._db.another()
            self._open[name].execute("BEGIN TRANSACTION")
        db = self._open[name]
        with translated():
            db.raw.register("_loader_batch", pa.Table.from_batches(self._waiting.pop(name)))
            db.execute(f"INSERT INTO {db.relation(name)} BY NAME SELECT * FROM _loader_batch")
            db.raw.unregister("_loader_batch")

    def flush(self, stage: Stage) -> None:
        try:
            if stage.name in self._waiting:
                self._insert(stage.name)
            if stage.name in self._open:
                self._open[stage.name].execute("COMMIT")
        finally:
            if stage.name in self._open:
                self._open.pop(stage.name).close()
