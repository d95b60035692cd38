"""PostgreSQL, written with COPY."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from loader.catalog import TableName
from loader.contracts import MB, Allowance, Encoder, ReadLimits, RunContext, Session, Stage, Writer
from loader.contracts.blocks import Block
from loader.contracts.server import Server
from loader.errors import ConfigError


@dataclass(frozen=True)
class Postgres:
    url: str = field(repr=False)
    scratch_prefix: str = field(default="", repr=False, kw_only=True)  # Only the doctor sets it; see SqlSession.
    snapshot: str = field(default="", repr=False, kw_only=True)  # an exported snapshot, for `read` to see
    embedded = False
    dialect = "postgres"
    driver_bytes = 8 * MB
    worker_modules = (f"{__name__}.writer",)
    read_bytes = 32 * MB  # the driver, and the block that is being filled

    def __post_init__(self) -> None:
        # Otherwise a part of the password would be taken for the host or the database, and shown.
        try:
            parts = urlsplit(self.url)
        except ValueError:
            parts = None
        if not parts or parts.netloc.count("@") > 1 or "@" in parts.path + parts.fragment or _cut_at_question(self.url):
            raise ConfigError(
                "The target is not of the form postgresql://user:password@host:port/database. In a password, write "
                "@ as %40, / as %2F, ? as %3F and # as %23."
            )

    @property
    def name(self) -> str:
        parts = urlsplit(self.url)
        return f"PostgreSQL:{parts.netloc.rpartition('@')[2]}{parts.path}"

    def open(self, run: RunContext) -> Session:
        from loader.destinations.postgres.dialect import PostgresDialect
        from loader.destinations.sql.session import SqlSession
        from loader.destinations.swap import entering

        with nullcontext() if self.scratch_prefix else entering(self.server, run):
            return SqlSession(PostgresDialect(self.url, run), run, scratch_prefix=self.scratch_prefix)

    def server(self, timeout: float) -> Server:
        from loader.destinations.postgres.server import PostgresServer

        return PostgresServer(self.url, timeout)

    def writer(self, run: RunContext, session: Session | None, allowance: Allowance) -> Writer:
        from loader.destinations.postgres.writer import PostgresWriter

        return PostgresWriter(self.url, run)

    def encoder(self, stage: Stage) -> Encoder:
        from loader.destinations.postgres.encoding import copy_encoder

        return copy_encoder(stage)

    def read_blocks(self, what: TableName | str, limits: ReadLimits) -> Iterator[Block | dict[str, Any]]:
        from loader.destinations.postgres.reader import read_blocks

        return read_blocks(self.url, what, limits, self.snapshot)

    def read(self, what: TableName | str) -> Iterator[dict[str, Any]]:
        from loader.destinations.postgres.reader import read

        return read(self.url, what, self.snapshot)


def _cut_at_question(url: str) -> bool:
    parts = urlsplit(url)
    return "@" in parts.query and not parts.path
