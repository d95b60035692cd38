"""DuckDB: one file, with nothing to install or start."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from loader.catalog import TableName
from loader.contracts import MB, Allowance, Encoder, ReadLimits, RunContext, Session, Stage, Writer
from loader.contracts.server import Server
from loader.errors import TargetError


@dataclass(frozen=True)
class DuckDB:
    path: str | Path
    embedded = True
    dialect = "duckdb"
    read_bytes = 150 * MB

    @property
    def name(self) -> str:
        return f"DuckDB:{self.path}"

    def open(self, run: RunContext) -> Session:
        from loader.destinations.duckdb.dialect import DuckDialect
        from loader.destinations.sql.session import SqlSession
        from loader.destinations.swap import entering

        if not run.read_only:  # Importing the writer while the parsers start keeps the first rows from waiting.
            import_module(f"{__name__}.writer")
        with entering(self.server, run):
            return SqlSession(DuckDialect(Path(self.path), run.read_only), run)

    def server(self, timeout: float) -> Server:
        from loader.destinations.duckdb.server import DuckServer

        return DuckServer(Path(self.path), timeout)

    def writer(self, run: RunContext, session: Session | None, allowance: Allowance) -> Writer:
        from loader.destinations.duckdb.connection import DuckConnection
        from loader.destinations.duckdb.writer import DuckWriter
        from loader.destinations.sql.session import SqlSession

        assert isinstance(session, SqlSession) and isinstance(session.db, DuckConnection)
        return DuckWriter(session.db, allowance)

    @staticmethod
    def engine_memory(columns: int, copies: bool) -> int:
        """DuckDB pins a block of 256 KB for each column that it reads or appends to, and a commit may do both.

        Text needs about half a block more for each column, for its vectors and the marks of its NULLs.
        """
        return 16 * MB + columns * (MB if copies else 3 * MB // 4)

    def encoder(self, stage: Stage) -> Encoder:
        from loader.destinations.duckdb.rows import encode

        return lambda batch: encode(batch, stage)

    def read(self, what: TableName | str) -> Iterator[Any]:
        return self.read_batches(what, ReadLimits(record_bytes=0))

    def read_batches(self, what: TableName | str, limits: ReadLimits) -> Iterator[Any]:
        from loader.destinations.duckdb.connection import DuckConnection
        from loader.destinations.duckdb.reader import read

        if not Path(self.path).exists():
            raise TargetError(f"there is no file {self.path}")
        with closing(DuckConnection.open(Path(self.path), read_only=True)) as db:
            # A query holds whole vectors of long rows. It takes a part of the room that is planned for a large record.
            db.allow(64 * MB + isinstance(what, str) * 6 * limits.record_bytes, threads=1)
            yield from read(db, what)
