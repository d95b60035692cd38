"""Creates, renames and drops databases on a PostgreSQL server, from a connection to its `postgres` database."""

import hashlib
import re
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from urllib.parse import quote

from loader.contracts.server import Busy, Contents
from loader.destinations.postgres import access, properties
from loader.destinations.postgres.backends import advisory_lock_holders
from loader.destinations.postgres.connection import PostgresConnection, keywords
from loader.destinations.postgres.eviction import Eviction
from loader.destinations.postgres.row_counts import row_counts
from loader.destinations.sql.backends import held_by
from loader.errors import ConfigError, ConnectionLost, MissingDatabase, TargetError

_HOME = "postgres"
# The mark is a line of the database's comment, which any owner may set, and which a copy made by TEMPLATE lacks.
_MARK = "Built by devdb-loader, which may replace or drop it."
_LOCK_POLL_SECONDS = 0.05
_LOAD_LOCK = int.from_bytes(b"dvdb")  # The dialect takes this one, inside the target.
_LOADS = f"""
    SELECT 1 FROM pg_locks l JOIN pg_database d ON d.oid = l.database
    WHERE datname = ? AND locktype = 'advisory' AND granted AND (classid, objid, objsubid) = (0, {_LOAD_LOCK}, 1)
"""
_QUICK_SECONDS = 1.5  # This is less than the shortest time that a connection is given to open.


def address(url: str, database: str) -> str:
    """Returns the URL with another database, which the user may have given as its path or as `dbname`."""
    start, _, query = url.partition("?")
    options = "&".join(option for option in query.split("&") if option and not option.startswith("dbname="))
    server = re.sub(r"(://[^/]*).*", r"\1", start)
    return f"{server}/{quote(database, safe='')}{'?' if options else ''}{options}"


class PostgresServer:
    longest_name = 63

    def __init__(self, url: str, timeout: float) -> None:
        self._url, self._timeout = url, timeout
        self.database: str = keywords(url).get("dbname", "")
        if self.database in ("", _HOME, "template0", "template1"):
            raise ConfigError(
                "To be rebuilt, the target must name a database other than the server's own, as in "
                "postgresql://user@host/dev."
            )
        self._key = int.from_bytes(hashlib.sha256(f"devdb-loader {self.database}".encode()).digest()[:8]) >> 1
        self._db = self._connect_home()

    def _connect_home(self) -> PostgresConnection:
        """A refusal may be for this database alone, as a pooler's is, so only silence counts as a lost server."""
        started = time.monotonic()
        try:
            return self._connect(_HOME)
        except TargetError as error:
            if re.search(rf'database:? "?{_HOME}\b', str(error)):
                cause = str(error).partition(". If it is yet")[0].rstrip(".")
                raise TargetError(f"{cause}. To rebuild, the user needs CONNECT on the database {_HOME}.") from None
            if time.monotonic() - started < _QUICK_SECONDS:
                raise TargetError(str(error)) from None
            raise

    def _connect(self, database: str) -> PostgresConnection:
        db = PostgresConnection(self._url, self._timeout, dbname=database)
        # The lock's connection is idle for most of a run. A DROP DATABASE must finish even if the run is killed,
        # since half of one leaves a database that cannot be used. Older servers lack some of these settings.
        db.execute(
            "SET search_path = pg_catalog; SELECT set_config(name, '0', false) FROM pg_settings WHERE name IN "
            "('statement_timeout', 'transaction_timeout', 'idle_session_timeout', 'client_connection_check_interval', "
            "'default_transaction_read_only', 'row_security')"
        )
        return db

    def address(self, database: str) -> str:
        return address(self._url, database)

    def lock(self, wait: float) -> None:
        deadline = time.monotonic() + wait
        while not self._db.query("SELECT pg_try_advisory_lock(?::bigint)", self._key)[0][0]:
            if time.monotonic() >= deadline:
                holder = held_by(advisory_lock_holders(self._db, self._key))
                raise Busy(f"Another run is loading or rebuilding {self.database}.{holder} Wait for it to end.")
            time.sleep(_LOCK_POLL_SECONDS)

    def holds_lock(self) -> bool:
        """The connection is never reopened, and takes no other advisory lock."""
        try:
            return self._db.count("pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()") > 0
        except ConnectionLost:
            return False

    def refuse_running_load(self) -> None:
        deadline = time.monotonic() + _QUICK_SECONDS  # The server takes a moment to notice that a load was killed.
        while self._db.query(_LOADS, self.database):
            if time.monotonic() >= deadline:
                with closing(self._connect(self.database)) as db:
                    holder = held_by(advisory_lock_holders(db, _LOAD_LOCK))
                raise Busy(f"Another run is loading {self.database}.{holder} Wait for it to end.")
            time.sleep(_LOCK_POLL_SECONDS)

    def databases(self) -> list[str]:
        related = "SELECT datname FROM pg_database WHERE datname = ? OR starts_with(datname, ?) ORDER BY 1"
        return [name for (name,) in self._db.query(related, self.database, f"{self.database}__")]

    def contents(self, database: str) -> Contents:
        found = self._existing(database)
        if found.is_half_dropped:
            return Contents(_MARK in found.comment, {})
        with closing(self._connect(database)) as db:
            return Contents(_MARK in found.comment, row_counts(db))

    def _existing(self, database: str) -> properties.Properties:
        if found := properties.read(self._db, database):
            return found
        raise MissingDatabase(f"PostgreSQL: there is no database {database}.")

    def create(self, database: str) -> list[str]:
        old = properties.read(self._db, self.database)
        self._require_permissions(old)
        if not old:
            self._db.execute(f"CREATE DATABASE {self._db.quote(database)}")
            return []
        warnings = properties.create_like(self._db, database, old)
        if obstacle := Eviction(self._db, self._timeout).obstacle(self.database):
            warnings.append(f"The swap will fail unless they have left by then: {obstacle}")
        return warnings

    def _require_permissions(self, old: properties.Properties | None) -> None:
        """Fails before the rows are loaded, if the swap would fail after it."""
        [(user, may_create)] = self._db.query(
            "SELECT quote_ident(rolname), rolsuper OR rolcreatedb FROM pg_roles WHERE rolname = current_user"
        )
        missing = [] if may_create else [f"ALTER ROLE {user} CREATEDB"]
        if old and not old.is_owned:
            missing.append(f"ALTER DATABASE {self._db.quote(self.database)} OWNER TO {user}")
        if missing:
            raise TargetError(
                f"To rebuild {self.database}, the user needs CREATEDB, and must own it or be a member of the role "
                f"that does. Have an administrator run: {'; '.join(missing)}"
            )

    def mark(self, database: str) -> None:
        if _MARK not in (comment := self._existing(database).comment):
            properties.comment(self._db, database, f"{comment}\n{_MARK}".strip())

    def copy_access(self, database: str) -> list[str]:
        old = properties.read(self._db, self.database)
        if not old or old.is_half_dropped:
            return []
        is_marked = _MARK in self._existing(database).comment
        comment = old.comment.replace(_MARK, "").strip()
        properties.comment(self._db, database, f"{comment}\n{_MARK if is_marked else ''}".strip())
        with closing(self._connect(self.database)) as db:
            wanted = access.read(db)
        with closing(self._connect(database)) as db:
            warnings = access.apply(db, wanted)
        return warnings + properties.restrict_like(self._db, database, old)

    def rename(self, renames: Sequence[tuple[str, str]]) -> None:
        """All the renames are one transaction, so a kill leaves every one of them done, or none."""
        for old, _ in renames:
            if (found := properties.read(self._db, old)) and found.is_half_dropped:
                raise TargetError(f"{old} cannot be used, because dropping it was interrupted. Drop it again.")
        name = self._db.quote
        # The server runs the statements of one message as one transaction.
        statements = "; ".join(f"ALTER DATABASE {name(old)} RENAME TO {name(new)}" for old, new in renames)
        Eviction(self._db, self._timeout).execute(statements, [old for old, _ in renames])

    def reopen(self, database: str) -> None:
        """Users are kept out only by a lock, which ends with its transaction."""

    def drop(self, database: str) -> None:
        Eviction(self._db, self._timeout).execute(f"DROP DATABASE IF EXISTS {self._db.quote(database)}", [database])

    def rest(self) -> None:
        """A connection takes little memory."""

    def close(self) -> None:
        with suppress(TargetError):  # The server frees a closed connection's locks too, but a moment later.
            if not self._db.in_transaction():
                self._db.execute("SELECT pg_advisory_unlock_all()")
        self._db.close()
