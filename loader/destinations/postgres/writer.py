"""Encoded batches into PostgreSQL's staging tables."""

from loader.contracts import Bytes, RunContext, Stage
from loader.destinations.postgres.connection import PostgresConnection, translated


class PostgresWriter:
    def __init__(self, url: str, run: RunContext) -> None:
        self._db = PostgresConnection(url, run.timeout)
        self._db.execute("SET TimeZone = 'UTC'; SET synchronous_commit = off")

    def write(self, stage: Stage, payload: Bytes, rows: int) -> None:
        statement = f"COPY {self._db.relation(stage.name)} FROM STDIN (FORMAT csv)"
        with translated(), self._db.raw.cursor() as cursor, cursor.copy(statement.encode()) as copy:
            copy.write(memoryview(payload))

    def flush(self, stage: Stage) -> None:
        """Nothing is held back."""
