"""SQL Server, written by bulk copy through Microsoft's ODBC driver."""

from dataclasses import dataclass, field

from loader.contracts import Allowance, Encoder, RunContext, Session, Stage, Writer
from loader.destinations.sqlserver.address import Address


@dataclass(frozen=True)
class SqlServer:
    """`target` is an mssql:// URL, or an ODBC or ADO.NET connection string."""

    target: str = field(repr=False)
    embedded = False

    def __post_init__(self) -> None:
        Address.parse(self.target)

    @property
    def name(self) -> str:
        return f"SqlServer:{Address.parse(self.target)}"

    def open(self, run: RunContext) -> Session:
        from loader.destinations.sqlserver.session import SqlServerSession

        return SqlServerSession(Address.parse(self.target), run)

    def writer(self, run: RunContext, session: Session | None, allowance: Allowance) -> Writer:
        from loader.destinations.sqlserver.writer import SqlServerWriter

        return SqlServerWriter(Address.parse(self.target), run, allowance.batch_bytes)

    def encoder(self, stage: Stage) -> Encoder:
        from loader.destinations.sqlserver import native, parameters

        encode = native.encode if stage.method == "bulk_copy" else parameters.encode
        return lambda batch: encode(batch, stage.detail)
