"""What the user's `target` means."""

from pathlib import Path

from loader.contracts import Destination
from loader.destinations.duckdb import DuckDB
from loader.destinations.sqlserver import SqlServer
from loader.errors import ConfigError


def destination_for(target: str, folder: Path = Path()) -> Destination:
    """A DuckDB path is relative to `folder`."""
    target = target.strip()
    scheme, is_url, rest = target.partition("://")
    scheme = scheme.lower().partition("+")[0] if is_url and "=" not in scheme else ""
    if scheme == "duckdb" and rest.strip("/"):
        return DuckDB(folder / Path(rest.removeprefix("/")).expanduser())
    if scheme == "mssql" or (not scheme and "=" in target):
        return SqlServer(target)
    # The text may hold a password, so it is not repeated.
    raise ConfigError(
        "The target is not understood. Give duckdb:///FILE, mssql://user:password@host:port/database, "
        "or an ODBC or ADO.NET connection string."
    )
