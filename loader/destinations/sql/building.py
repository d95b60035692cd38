"""Fills a new database that nobody else uses, where a failure need not leave any table as it was.

A table is stripped of its keys, indexes and triggers, takes its rows, and gets them back while other tables load.
The publisher then checks and commits it like any other table, but has no rows to move.
"""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from loader.catalog import Catalog, Table, TableName
from loader.catalog.graph import groups, parents_first, parents_of
from loader.contracts import POSITION, LastLoad, Outcome, PublishOptions, Stage, Staged
from loader.destinations.sql.blame import blaming
from loader.destinations.sql.connection import Connection
from loader.destinations.sql.deferred import Step, StepQueue
from loader.destinations.sql.dialect import RestartTransaction
from loader.destinations.sql.indexes import DroppableIndex
from loader.destinations.sql.keys import declared_keys
from loader.destinations.sql.reconciliation import Reconciliation
from loader.destinations.sql.transfer import Transfer
from loader.errors import ConnectionLost, LoaderError, TargetError, reword

if TYPE_CHECKING:
    from loader.destinations.sql.session import SqlSession

Planned = tuple[Stage, PublishOptions]


class BuildDialect(ABC):
    """One server's part in a build. Each `drop_` method returns the steps that undo what it did."""

    @abstractmethod
    def ordinary_tables(self) -> set[TableName]:
        """The tables that can be stripped and then filled, whatever any other table holds at the time."""

    @abstractmethod
    def drop_foreign_keys(self, tables: Collection[TableName]) -> list[Step]:
        """Drops the keys from and to these tables. The steps validate each key that is enabled."""

    @abstractmethod
    def drop_indexes_and_triggers(self, table: TableName) -> list[Step]:
        """Leaves any index that it could not restore exactly."""

    @abstractmethod
    def has_unique_index(self, table: TableName) -> bool: ...

    @abstractmethod
    def takes_rows_directly(self, stage: Stage) -> bool:
        """Whether the rows that are encoded for this stage would be just as exact in its table."""

    @abstractmethod
    def finish(self, tables: Catalog) -> list[tuple[TableName, str]]:
        """Validates each constraint that is enabled but untrusted. Returns the CHECK constraints that are disabled."""

    def begin(self) -> None:  # noqa: B027, as only some servers need it
        """Is called in each attempt, before anything is dropped."""

    def gather_statistics(self, table: TableName) -> list[str]:
        """The statements that follow a table's indexes, unless `finish` gathers statistics for the whole database."""
        return []

    def direct_stage(self, stage: Stage) -> Stage:
        """The table itself, described as a stage that writers can fill."""
        return replace(stage, name=stage.table.name, columns=tuple(c for c in stage.columns if c.name != POSITION))


def drop_indexes(db: Connection, table: TableName, indexes: Sequence[DroppableIndex]) -> list[Step]:
    """Returns the steps that build them again, unique ones first, so that a repeated key is found early."""
    steps = []
    for index in sorted(indexes, key=lambda index: not index.is_unique):
        for sql in index.drop:
            db.execute(sql)
        # CREATE INDEX only keeps writers out, whereas any ALTER takes the whole table.
        steps.append(Step(table, index.create, is_shared=all(sql.startswith("CREATE") for sql in index.create)))
    return [*steps, Step(table, [sql for index in indexes for sql in index.finish])]


def strippable(group: Sequence[Planned]) -> list[TableName]:
    """The tables that take exactly their sources' rows, and need nothing of any other table to do so."""
    # A `before` script or a trigger expects to run before the group's later tables have their rows.
    if any(options.before or options.fire_triggers for _, options in group):
        return []
    return [
        stage.table.name
        for stage, options in group
        if options.mode == "replace" and options.orphans == "fail" and not (options.references or options.keep_last)
    ]


@dataclass
class _Original:
    """A group's tables before they were stripped, and the steps that restore them."""

    tables: list[Table]
    steps: list[Step]

    def kept_in(self, file: Path) -> "_Original":
        """A retry finds the tables stripped already, so what the first attempt saw is the one that counts."""
        if file.exists():
            earlier: _Original = pickle.loads(file.read_bytes())
            return earlier
        draft = file.with_suffix(".draft")
        draft.write_bytes(pickle.dumps(self))
        draft.replace(file)
        return self


class Builder:
    def __init__(self, session: "SqlSession", connections: int) -> None:
        self._session, self._db, self._dialect = session, session.db, session.dialect
        self._server = session.dialect.build_dialect()
        self.queue = StepQueue(self._db.another, session.run, connections)
        self._stripped: set[TableName] = set()
        self._filled: set[TableName] = set()

    def begin(self, planned: Sequence[Sequence[Planned]]) -> None:
        """Creates the missing tables, and strips and empties those that can be. It is safe to repeat in a retry."""
        for stage, _ in (pair for group in planned for pair in group):
            self._session.tables.tables.setdefault(stage.table.name, stage.table)
        existing, tables = set(self._dialect.table_names()), self._session.tables.tables
        for names in groups(parents_of(table for table in tables.values() if table.name not in existing)):
            try:
                self._create([tables[name] for name in names])
            except LoaderError as error:
                raise _naming_table(error, "cannot be created") from error.__cause__
        if self._server:
            self._server.begin()
            ordinary = self._server.ordinary_tables()
            for group in planned:
                while not self._strip(self._server, group, [name for name in strippable(group) if name in ordinary]):
                    continue
        else:
            for group in planned:
                self._empty_children(group)

    def _empty_children(self, group: Sequence[Planned]) -> None:
        """DuckDB cannot drop a foreign key, and keeps a parent's row until its children's deletion is committed."""
        if any(options.before or options.fire_triggers for _, options in group):
            return
        tables = {stage.table.name: stage.table for stage, options in group if options.mode == "replace"}
        for name in reversed(parents_first(parents := parents_of(tables.values()))):
            if parents[name] and name in self._dialect.externally_created and not self._db.has_triggers(name):
                with blaming(name):
                    self._dialect.empty(tables[name])

    def _create(self, created: Sequence[Table]) -> None:
        """Creates tables that foreign keys connect, with those keys."""
        dialect, tables = self._dialect, self._session.tables
        with self._db.transaction():
            for table in created:
                with blaming(table.name):
                    self._session.create_schema(table.name.schema)
                    dialect.create_table(table, tables)
                    self._session.state.record(table, LastLoad("", "", "", 0))
            if keys := declared_keys(created, tables):
                # The keys are added just as they are when nothing is appended to a new table.
                empty = [Staged(Stage(t.name, t, ()), 0, "", options=PublishOptions(mode="append")) for t in created]
                suspension = dialect.suspension(empty, keys, tables)
                for name, sql in [*suspension.suspend, *suspension.restore]:
                    with blaming(name):
                        self._db.execute(sql)

    def _strip(self, server: BuildDialect, group: Sequence[Planned], names: Sequence[TableName]) -> bool:
        """Returns False if the dialect asked for the transaction to start again."""
        tables, members = self._session.tables, [stage.table.name for stage, _ in group]
        file = self._session.run.scratch / f"{min(stage.name.name for stage, _ in group)}.original"
        try:
            with self._db.transaction():
                keys = server.drop_foreign_keys(names) if names else []
                steps = [step for name in names for step in server.drop_indexes_and_triggers(name)]
                steps += [Step(name, server.gather_statistics(name)) for name in members]
                for name in names:
                    self._dialect.empty(tables.tables[name])
                touched = map(tables.tables.get, {*members, *(step.table for step in keys)})
                original = _Original(list(filter(None, touched)), steps + keys).kept_in(file)
        except RestartTransaction:
            return False
        for table in original.tables:
            tables.add(table)
        self._stripped.update(names)
        self.queue.add(original.steps, unready=members)
        return True

    def with_direct_stage(self, stage: Stage) -> Stage:
        """A unique index would refuse a repeat in a writer, which could not say which rows share the key."""
        server, name = self._server, stage.table.name
        if server and name in self._stripped and server.takes_rows_directly(stage):
            return stage if server.has_unique_index(name) else replace(stage, direct=server.direct_stage(stage))
        return stage

    def fill(self, staged: Staged) -> None:
        """Moves a stripped table's rows out of its stage, if that is where they are, and starts on its indexes.

        Values that are left to the database may depend on the order of the tables, so the publisher writes those rows.
        """
        name = staged.table.name
        if name not in self._stripped or staged.left_to_database:
            return
        if not staged.stage.direct:
            assert self._server
            if self._server.has_unique_index(name):
                return
            self._dialect.prepare_publish([staged])
            try:
                with self._db.transaction():
                    reconciliation = Reconciliation(self._dialect, staged, Outcome(), triggered=False)
                    tables, scratch = self._session.tables, self._session.run.scratch
                    Transfer(self._dialect, tables, reconciliation, {name: staged}, (), scratch).run()
            except LoaderError as error:
                raise reword(error, f"{staged.origin}: {error}") from error.__cause__
            self._session.discard(staged.stage)
        self._filled.add(name)
        self.queue.release(name)

    def in_place(self, staged: Staged) -> Staged:
        """Names the table as its own stage, if it has its rows already."""
        if self._server and staged.table.name in self._filled:
            return replace(staged, stage=self._server.direct_stage(staged.stage))
        return staged

    def finish(self) -> list[str]:
        """Returns a note that lists the constraints which the scripts left disabled, if there are any."""
        try:
            disabled = self._server.finish(self._session.tables) if self._server else []
        except LoaderError as error:
            raise _naming_table(error, "breaks a constraint that was added without a check") from error.__cause__
        for table in self._session.tables:
            disabled += [(table.name, str(key)) for key in table.foreign_keys if not key.enabled]
            disabled += [(table.name, str(key)) for key in table.indexes if key.kind != "index" and not key.enabled]
        listed = "; ".join(f"{what} of {table}" for table, what in disabled)
        return [f"Not checked, as the scripts leave them disabled: {listed}."] if disabled else []


def _naming_table(error: LoaderError, what: str) -> LoaderError:
    """An error that fails the whole run must name its table itself."""
    if error.table is None or isinstance(error, ConnectionLost) or not isinstance(error, TargetError):
        return error
    return reword(error, f"{TableName(*error.table)} {what}: {error}")
