"""DuckDB: one file, with nothing to install or start."""

from dataclasses import dataclass
from pathlib import Path

from loader.contracts import Allowance, Encoder, RunContext, Session, Stage, Writer


@dataclass(frozen=True)
class DuckDB:
    path: str | Path
    embedded = True

    @property
    def name(self) -> str:
        return f"DuckDB:{self.path}"

    def open(self, run: RunContext) -> Session:
        from loader.destinations.duckdb.session import DuckSession

        return DuckSession(Path(self.path), run)

    def writer(self, run: RunContext, session: Session | None, allowance: Allowance) -> Writer:
        from loader.destinations.duckdb.session import DuckSession
        from loader.destinations.duckdb.writer import DuckWriter

        assert isinstance(session, DuckSession)
        return DuckWriter(session.db, allowance)

    def encoder(self, stage: Stage) -> Encoder:
        from loader.columns import to_ipc
        from loader.destinations.sql.natural import natural_batch

        return lambda batch: to_ipc(natural_batch(batch, stage))
