"""Runs users' scripts on the loader's own connection, and keeps them from changing what its statements mean."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from loader.catalog import TableName
from loader.catalog.dialects import refuse_transaction_statements
from loader.contracts import Database, Script
from loader.destinations.sql.connection import Connection
from loader.errors import TargetError, explain, reword
from loader.results import StepResult


class ScriptRunner:
    def __init__(self, db: Connection) -> None:
        self._db = db
        self._restoring: list[str] | None = None  # These statements undo the options that scripts have set.
        self._in_publish = False

    def run(self, script: Script, database: Database, table: TableName | None) -> StepResult:
        """A script that is given a table runs inside the transaction that publishes it."""
        start, self._in_publish = time.perf_counter(), table is not None
        try:
            with self._same_database(), self._db.same_transaction() if table else self._no_open_transaction():
                try:
                    rows = script.run(database, table)
                finally:
                    with suppress(TargetError):  # This must not hide the script's own error.
                        self._db.end_dry_run()
        except Exception as error:  # A script may be the user's own class, and raise anything.
            failure = explain(error)
            raise reword(failure, f"{script.name}: {failure}") from failure.__cause__
        return StepResult(script.name, "script", rows, time.perf_counter() - start)

    def execute(self, sql: str) -> int:
        if self._in_publish:  # Planning cannot see the SQL of a user's own class.
            refuse_transaction_statements("it", sql, self._db.dialect)
        if self._restoring is None:
            self._restoring = self._db.current_options()
        self._db.forget()
        return self._db.execute_script(sql)

    def restore_options(self) -> None:
        """Undoes scripts' options before the loader's own work. Until then, each script inherits them."""
        if self._restoring is not None:
            self._db.restore_options(self._restoring)
            self._restoring = None

    @contextmanager
    def _same_database(self) -> Iterator[None]:
        db, home = self._db, self._db.database()
        try:
            yield
        except Exception:
            with suppress(TargetError):  # The scripts that are marked `always` have yet to run.
                db.use(home)
            raise
        if (found := db.database()) != home:
            db.use(home)
            raise TargetError(f"it left the connection in the database {found}. Take its USE out, or USE {home} last")

    @contextmanager
    def _no_open_transaction(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            with suppress(TargetError):
                self._roll_back()
            raise
        if self._roll_back():
            raise TargetError("it left a transaction open, which was rolled back. End the script with COMMIT")

    def _roll_back(self) -> bool:
        if is_open := self._db.in_transaction():
            self._db.execute("ROLLBACK")
        return is_open
