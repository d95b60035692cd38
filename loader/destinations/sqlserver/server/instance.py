"""A SQL Server instance as a rebuild sees it, through one connection to `master`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

from loader.contracts.server import Busy, Contents
from loader.destinations.sql.connection import Connection
from loader.destinations.sql.holders import naming_holders
from loader.destinations.sqlserver.address import Address, with_database
from loader.destinations.sqlserver.connection import SqlServerConnection
from loader.destinations.sqlserver.database import recovery_statements, retry_while_busy
from loader.destinations.sqlserver.errors import LOGIN_FAILED
from loader.destinations.sqlserver.server import access, statements
from loader.destinations.sqlserver.server.babelfish import Babelfish
from loader.destinations.sqlserver.server.engine import AzureDatabase, Engine, ManagedInstance
from loader.errors import ConfigError, ConnectionLost, MissingDatabase, TargetError, reword

_FACTS = "SELECT CAST(SERVERPROPERTY('EngineEdition') AS int), @@VERSION, CASE WHEN N'a' = N'A' THEN 1 ELSE 0 END"
_AZURE_EDITIONS = {5: AzureDatabase, 8: ManagedInstance}
_SYSTEM_DATABASES = ("master", "model", "msdb", "tempdb")
_DENIED = {229, 262, 297, 300, 916, 3701, 5011, 6102, 15151, 15247}
_CREATOR = "the server role dbcreator (dbmanager on Azure SQL Database)"


@contextmanager
def _needing(permission: str, action: str) -> Iterator[None]:
    try:
        yield
    except TargetError as error:
        if not error.numbers & _DENIED:
            raise
        number = min(error.numbers & _DENIED)
        raise TargetError(f"This login may not {action}. It needs {permission} (error {number}).") from error


class Instance:
    """Implements `Server`."""

    def __init__(self, target: str, timeout: float) -> None:
        self._target, self._timeout = target, timeout
        address = Address.parse(target)
        if "attachdbfilename" in address.keywords:
            raise ConfigError("A database that the target attaches with AttachDbFilename cannot be rebuilt.")
        if not address.database or address.database.lower() in _SYSTEM_DATABASES:
            raise ConfigError("A rebuild needs a target that names its database, and that is not a system database.")
        self.database = address.database
        try:
            self._master = SqlServerConnection(address.at("master"), timeout)
        except MissingDatabase as error:
            raise TargetError(f"This login cannot open {address.at('master')}, which a rebuild needs.") from error
        except TargetError as error:  # The user wrote the name of their own database, and would look for that.
            raise reword(error, str(error).replace(str(address.at("master")), str(address))) from None
        [(self._edition, self._version, self._ignores_case)] = self._master.query(_FACTS)
        kind = Babelfish if "Babelfish" in self._version else _AZURE_EDITIONS.get(self._edition, Engine)
        self._engine = kind(self._master, timeout)
        self.longest_name = kind.longest_name

    def address(self, database: str) -> str:
        return with_database(self._target, database)

    def _folded(self, name: str) -> str:
        return name.lower() if self._ignores_case else name

    @cached_property
    def _resource(self) -> str:
        return statements.lock_resource(self._folded(self.database))

    def _busy(self) -> Busy:
        return Busy(f"Another run is loading {self._master.address.at(self.database)}. Wait for it to end.")

    def lock(self, wait: float) -> None:
        if self._master.query(statements.take_lock(self._resource, 0))[0][0] >= 0:
            return
        with naming_holders(self._master):
            if self._master.query(statements.take_lock(self._resource, wait))[0][0] < 0:
                raise self._busy()

    def refuse_running_load(self) -> None:
        if self.database in self.databases():
            with self._as_owner(self.database) as db, naming_holders(db):
                if db.query(statements.LOAD_IS_RUNNING) == [(1,)]:
                    raise self._busy()

    def holds_lock(self) -> bool:
        try:
            return self._master.query(statements.lock_mode(self._resource)) == [("Exclusive",)]
        except ConnectionLost:
            return False

    def databases(self) -> list[str]:
        """Each is spelled as the target spells it, whatever letter case the server keeps."""
        own = self._folded(self.database)
        listed = self._master.query("SELECT CAST(name AS nvarchar(128)) FROM sys.databases")
        names = [self._folded(name) for (name,) in listed]
        return sorted(self.database + name[len(own) :] for name in names if name == own or name.startswith(f"{own}__"))

    @contextmanager
    def _as_owner(self, database: str) -> Iterator[Connection]:
        """Any lesser user is shown only some of the tables, and a database full of work could pass for empty."""
        advice = "It must be online, and this login must own it, or have the role db_owner in it."
        try:
            with self._engine.inside(database) as db:
                if db.query("SELECT CASE WHEN USER_NAME() = 'dbo' THEN 1 ELSE IS_MEMBER('db_owner') END") != [(1,)]:
                    raise TargetError(f"This login cannot see all of the database {database}. {advice}")
                yield db
        except TargetError as error:
            if isinstance(error, MissingDatabase) or error.numbers & LOGIN_FAILED:
                raise TargetError(f"This login cannot open the database {database}. {advice}") from error
            raise

    def contents(self, database: str) -> Contents:
        with self._as_owner(database) as db:
            return Contents(bool(db.query(statements.IS_MARKED)), self._engine.row_counts(db))

    def create(self, database: str) -> list[str]:
        like = self._engine.options(self.database) if self.database in self.databases() else None

        def attempt() -> None:
            self._master.execute(statements.create(database, like))

        with _needing(_CREATOR, f"create the database {database}"):
            retry_while_busy(attempt, self._timeout)
        self._engine.wait_until_online(database)
        settings = statements.set_options(database, like) if like else []
        settings += recovery_statements(database, self._edition, self._version)
        return [warning for sql in settings if (warning := _try(self._master, sql))]

    def mark(self, database: str) -> None:
        with self._as_owner(database) as db:
            if not db.query(statements.IS_MARKED):
                db.execute(statements.MARK)

    def _owner(self, database: str) -> bytes:
        return bytes(self._master.query("SELECT owner_sid FROM sys.databases WHERE name = ?", database)[0][0] or b"")

    def copy_access(self, database: str) -> list[str]:
        if self.database not in self.databases():
            return []
        with self._as_owner(self.database) as db:
            old = self._engine.read_access(db)
        warnings: list[str] = []
        owner = self._owner(self.database)
        if owner and owner != self._owner(database) and (login := self._engine.login_of(owner)):
            # Anybody else would lock themselves out by giving the database away.
            if self._master.query("SELECT IS_SRVROLEMEMBER('sysadmin')") == [(1,)]:
                warnings += filter(None, [_try(self._master, statements.set_owner(database, login))])
            else:
                warnings.append(f"Only a sysadmin can keep {login} as the owner, so it gets db_owner instead.")
                old = access.with_administrator(old, login, owner)
        if login := self._engine.login_of(self._owner(database)):
            old = access.without_login(old, login)
        with self._as_owner(database) as db:
            steps, obstacles = access.plan(old, self._engine.read_access(db))
            warnings += self._engine.rename_hazards(db)
            missing = set()
            for step in steps:
                if step.principal not in missing and (warning := _try(db, step.sql)):
                    warnings.append(warning)
                    missing |= {step.principal} if step.creates else set()
        return warnings + obstacles

    def rename(self, renames: Sequence[tuple[str, str]]) -> None:
        with _needing(f"{_CREATOR}, and to own the database", f"rename {' or '.join(old for old, _ in renames)}"):
            self._engine.rename(renames)

    def reopen(self, database: str) -> None:
        with _needing("ALTER on the database", f"take {database} out of single-user mode"):
            self._engine.reopen(database, self.databases)

    def drop(self, database: str) -> None:
        if self._master.query("SELECT 1 FROM sys.databases WHERE name = ?", database):
            with _needing(f"{_CREATOR}, or to own the database", f"drop {database}"):
                self._engine.drop(database)

    def rest(self) -> None:
        """A connection takes little memory."""

    def close(self) -> None:
        self._master.close()


def _try(db: Connection, sql: str) -> str | None:
    """Runs a statement that the new database can do without, and returns a warning if it fails."""
    try:
        db.execute(sql)
    except ConnectionLost:
        raise
    except TargetError as error:
        return f"The new database lacks what `{sql}` would give it. {error}"
    return None
