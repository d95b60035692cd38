"""The steps of a rebuild and of its undoing. The live database is not changed until the last step, the swap."""

import re
import secrets
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from loader.catalog import TableName
from loader.contracts import Destination
from loader.contracts.guards import Guards
from loader.contracts.server import Contents, Server
from loader.contracts.settings import Settings
from loader.destinations.address import destination_for, server_for
from loader.destinations.swap import Databases, is_ours
from loader.errors import Cancelled, ConfigError, LoaderError, explain
from loader.rebuild import checks, positions, record
from loader.rebuild.schema import Schema
from loader.rebuild.settings import for_rebuild
from loader.results import RunResult
from loader.sources.manifest import check_schema, read_manifest
from loader.support.cancellation import CancellationToken
from loader.support.steps import step

_LOCK_WAIT = 2
_UNIQUE_PART = re.compile(r"_[0-9a-f]{8}")

# Loads every table into the target that the settings name. The function that it returns reads each table's guards.
Fill = Callable[[Settings], tuple[RunResult, Callable[[], Mapping[TableName, Guards]]]]


def rebuild(
    settings: Settings,
    folder: Path,
    fill: Fill,
    cancel: CancellationToken,
    undo: bool,
    adopt: bool,
    discard_extra: bool,
) -> RunResult:
    """Raises ConfigError if it is refused before any row has moved. Every other failure is in the result."""
    start, started, run, error = time.monotonic(), datetime.now(UTC), None, None
    settings = settings if undo else for_rebuild(settings, folder)
    try:
        with closing(server_for(settings.target, settings.timeout)) as server:
            run = _Rebuild(server, settings, cancel, adopt)
            run.take_lock()
            if undo:
                run.undo()
            else:
                run.replace_database(Schema(settings, folder, server.database), fill, discard_extra)
    except (LoaderError, OSError) as failure:
        if isinstance(failure, ConfigError) and not (run and run.result.tables):
            raise
        error = explain(failure)
    except KeyboardInterrupt:
        error = Cancelled("interrupted")
    result = run.finished(error) if run else RunResult(error=error)
    return replace(result, started=started, elapsed=time.monotonic() - start)


class _Rebuild:
    def __init__(self, server: Server, settings: Settings, cancel: CancellationToken, adopt: bool) -> None:
        self._server, self._databases = server, Databases(server)
        self._settings, self._cancel, self._adopt = settings, cancel, adopt
        self.result, self._is_swapped = RunResult(), False
        self._notes, self._warnings = list[str](), list[str]()

    def take_lock(self) -> None:
        server = self._server
        if (excess := len(self._unique_name().encode()) - server.longest_name) > 0:
            raise ConfigError(f"The name {server.database} is {excess} bytes too long for a rebuild to add to.")
        server.lock(_LOCK_WAIT)
        self._warnings += filter(None, [self._databases.recover()])
        server.refuse_running_load()

    def replace_database(self, schema: Schema, fill: Fill, discard_extra: bool) -> None:
        databases, keep_previous = self._databases, self._settings.keep_previous
        manifest = read_manifest(self._settings.cache_dir)
        check_schema(self._settings.cache_dir, manifest, self._settings.schema)
        self._live_contents()
        for name in (databases.next, databases.outgoing, *([databases.previous] if keep_previous else [])):
            databases.refuse_stranger(name)
        try:
            self._create()
            settings = schema.create(self._server, databases.next, self._cancel)
            self._server.rest()
            self.result, guards = fill(settings)
            if self.result.success:
                with step("checking the new database", announce=False):
                    live = self._check(guards(), discard_extra)
            if self.result.success:
                self._warnings += positions.restore(self._destination(databases.next), manifest, self._settings)
                self._warnings += self._server.copy_access(databases.next)
                self._swap(databases.next, live, keep_previous)
        finally:
            self._notes[:0] = schema.notes
            with suppress(LoaderError, OSError):  # The next rebuild tries again.
                self._drop_unused()

    def undo(self) -> None:
        databases = self._databases
        if not databases.exists(databases.previous):
            raise ConfigError(f"There is no {databases.previous}, so there is no rebuild to undo.")
        for name in (databases.previous, databases.outgoing):
            databases.refuse_stranger(name)
        live = self._live_contents()
        extra = self._extra_tables(live, self._server.contents(databases.previous).rows)
        self._swap(databases.previous, live, keep_previous=True)
        if extra:
            self._warnings.append(
                f"{databases.previous} now holds rows in tables that no rebuild made: {extra}. "
                "The next rebuild drops that database, so save them first."
            )

    def finished(self, error: LoaderError | None) -> RunResult:
        result = replace(self.result, error=error or self.result.error)
        notes, warnings = result.notes + self._notes, result.warnings + self._warnings
        return replace(result if self._is_swapped else checks.abandoned(result), notes=notes, warnings=warnings)

    def _destination(self, database: str) -> Destination:
        return destination_for(self._server.address(database))

    def _live_contents(self) -> Contents | None:
        """What the live database holds, if it exists. Raises unless it may be replaced."""
        live = self._databases.live
        contents = self._server.contents(live) if self._databases.exists(live) else None
        if not self._adopt:
            checks.refuse_unadopted(live, contents)
        return contents

    def _unique_name(self) -> str:
        return f"{self._databases.next}_{secrets.token_hex(4)}"

    def _create(self) -> None:
        """SQL Server names a database's files after its first name, so that name must be one that never comes again."""
        databases, server = self._databases, self._server
        with step(f"creating {databases.next}"):
            self._drop_unused()
            self._warnings += server.create(name := self._unique_name())
            server.mark(name)
            server.rename([(name, databases.next)])

    def _drop_unused(self) -> None:
        """Drops the new database of a rebuild that failed or was killed."""
        databases, server = self._databases, self._server
        for name in server.databases() if server.holds_lock() else ():
            if name == databases.next:
                databases.drop(name)
            elif name.startswith(databases.next) and _UNIQUE_PART.fullmatch(name, len(databases.next)):
                contents = server.contents(name)
                if contents.is_marked or not contents.rows:  # A kill may have come just before the mark.
                    server.drop(name)

    def _check(self, guards: Mapping[TableName, Guards], discard_extra: bool) -> Contents | None:
        """Compares the new database with the live one, and returns what the live one holds."""
        databases, settings = self._databases, self._settings
        live, new = self._live_contents(), checks.users_rows(self._server.contents(databases.next))
        self.result = checks.with_guards_applied(self.result, checks.users_rows(live), new, guards)
        if not discard_extra and (extra := self._extra_tables(live, new)):
            raise LoaderError(
                f"{databases.live} holds rows in tables that no rebuild made: {extra}. "
                "Save them or add the tables to the schema, or give --discard-extra to let them go."
            )
        record.write(self._destination(databases.next), new, settings)
        return live

    def _extra_tables(self, live: Contents | None, incoming: Iterable[TableName]) -> str:
        was_rebuilt = live and record.TABLE in live.rows
        earlier = record.read(self._destination(self._databases.live), self._settings) if was_rebuilt else ()
        return checks.extra_tables(checks.users_rows(live), {*incoming, *earlier})

    def _swap(self, incoming: str, live: Contents | None, keep_previous: bool) -> None:
        databases, server = self._databases, self._server
        server.refuse_running_load()  # A login that cannot reach the lock outside the target may have begun one.
        if self._cancel.cancelled:
            raise Cancelled("interrupted")
        if live and not is_ours(live):
            server.mark(databases.live)  # It was adopted, or is empty. A later rebuild will drop it.
        with step(f"swapping {incoming} in"):
            databases.swap_in(incoming)
            self._is_swapped = True
            note = f"{incoming} is now {databases.live}."
            try:
                databases.finish_swap(keep_previous)
                if live and keep_previous:
                    note += f" What was {databases.live} is now {databases.previous}."
            except (LoaderError, OSError) as error:
                self._warnings.append(f"{databases.outgoing} is left for the next run to put away: {explain(error)}")
        self._notes.append(note)
