"""Two destinations that keep nothing: one checks keys, and one compares two streams of rows."""

from dataclasses import dataclass

from loader.contracts import Allowance, Encoder, RunContext, Session, Stage, Writer
from loader.destinations.duckdb import DuckDB


@dataclass(frozen=True)
class KeyCheck:
    """Stages only the key columns, in a temporary DuckDB file."""

    name = "check"
    embedded = True

    def open(self, run: RunContext) -> Session:
        from loader.destinations.audit.key_check import KeySession

        return KeySession(run.scratch / "check.duckdb", run)

    def writer(self, run: RunContext, session: Session | None, allowance: Allowance) -> Writer:
        return DuckDB("").writer(run, session, allowance)

    def encoder(self, stage: Stage) -> Encoder:
        return DuckDB("").encoder(stage)


@dataclass(frozen=True)
class Comparison:
    """Each load gives it the file's rows and then the target's. `loses` is as in the target's Catalog."""

    loses: frozenset[str]
    name = "verify"
    embedded = True

    def open(self, run: RunContext) -> Session:
        from loader.destinations.audit.comparison import Comparer

        return Comparer()

    def writer(self, run: RunContext, session: Session | None, allowance: Allowance) -> Writer:
        assert isinstance(session, Writer)
        return session

    def encoder(self, stage: Stage) -> Encoder:
        from loader.destinations.audit.digest import digest

        return lambda batch: digest(batch, stage, self.loses)
