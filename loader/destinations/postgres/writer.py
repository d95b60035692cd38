"""Writes encoded batches into PostgreSQL's staging tables."""

from loader.contracts import Bytes, RunContext, Stage
from loader.destinations.postgres.connection import PostgresConnection, translated
from loader.destinations.sql.watchdog import Watchdog

_BINARY = b"PGCOPY\n\xff"  # how the binary format begins, and no UTF-8 can


class PostgresWriter:
    def __init__(self, url: str, run: RunContext) -> None:
        self._db = PostgresConnection(url, run.timeout)
        self._db.execute("SET TimeZone = 'UTC'; SET synchronous_commit = off")
        self.check_connection = Watchdog(self._db, run).check_if_waiting

    def write(self, stage: Stage, payload: Bytes, rows: int) -> None:
        form = "binary" if bytes(payload[: len(_BINARY)]) == _BINARY else "csv"
        statement = (
            f"COPY {self._db.relation(stage.name)} ({self._db.names(stage.column_names)}) FROM STDIN (FORMAT {form})"
        )
        with self._db.waiting, translated(), self._db.raw.cursor() as cursor, cursor.copy(statement.encode()) as copy:
            copy.write(memoryview(payload))

    def flush(self, stage: Stage) -> None:
        """Nothing is held back."""
