"""SQL Server, written by bulk copy through Microsoft's ODBC driver."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

from loader.catalog import TableName
from loader.contracts import MB, Allowance, Encoder, ReadLimits, RunContext, Session, Stage, Writer
from loader.contracts.blocks import Block
from loader.contracts.server import Server
from loader.destinations.sqlserver.address import Address


@dataclass(frozen=True)
class SqlServer:
    """`target` is an mssql:// URL, or an ODBC or ADO.NET connection string."""

    target: str = field(repr=False)
    scratch_prefix: str = field(default="", repr=False, kw_only=True)  # Only the doctor sets it; see SqlSession.
    snapshot_isolation: bool = field(default=False, repr=False, kw_only=True)  # whether `read` asks for it
    embedded = False
    dialect = "tsql"
    worker_modules = (f"{__name__}.writer",)
    read_bytes = 32 * MB  # the driver, the bound buffers and the block that is being filled

    def __post_init__(self) -> None:
        Address.parse(self.target)

    @property
    def name(self) -> str:
        return f"SqlServer:{Address.parse(self.target)}"

    def open(self, run: RunContext) -> Session:
        from loader.destinations.sql.session import SqlSession
        from loader.destinations.sqlserver.dialect import SqlServerDialect
        from loader.destinations.swap import entering

        with nullcontext() if self.scratch_prefix else entering(self.server, run):
            dialect = SqlServerDialect(Address.parse(self.target), run)
            return SqlSession(dialect, run, scratch_prefix=self.scratch_prefix)

    def writer(self, run: RunContext, session: Session | None, allowance: Allowance) -> Writer:
        from loader.destinations.sqlserver.writer import SqlServerWriter

        return SqlServerWriter(Address.parse(self.target), run, allowance.batch_bytes)

    def server(self, timeout: float) -> Server:
        from loader.destinations.sqlserver.server.instance import Instance

        return Instance(self.target, timeout)

    def encoder(self, stage: Stage) -> Encoder:
        if stage.method == "bulk_copy":
            from loader.destinations.sqlserver.encoding import native_encoder

            return native_encoder(stage.detail)
        from loader.destinations.sqlserver.parameters import encode

        return lambda batch: encode(batch, stage.detail)

    def read_blocks(self, what: TableName | str, limits: ReadLimits) -> Iterator[Block | dict[str, Any]]:
        from loader.destinations.sqlserver.reader import read_blocks

        return read_blocks(Address.parse(self.target), what, limits, self.snapshot_isolation)

    def read(self, what: TableName | str) -> Iterator[dict[str, Any]]:
        from loader.destinations.sqlserver.reader import read

        return read(Address.parse(self.target), what, self.snapshot_isolation)
