"""The stage-and-publish sequence. Each database fills in the steps that are its own."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

from loader.catalog import Catalog, Column, ForeignKey, Table, TableName
from loader.catalog.graph import reachable
from loader.contracts import POSITION, STAGE_PREFIX, LastLoad, RunContext, Stage, Staged
from loader.destinations.sql import keys
from loader.destinations.sql.connection import Connection
from loader.destinations.sql.state import State
from loader.errors import ConnectionLost, DataError, LoaderError, TargetError

Link = tuple[TableName, ForeignKey]  # a foreign key and the table that has it


class Blamed(Exception):
    """Ties a failure within a group to the table that was being worked on."""

    def __init__(self, table: TableName, error: LoaderError) -> None:
        self.table, self.error = table, error


@contextmanager
def blaming(table: TableName) -> Iterator[None]:
    try:
        yield
    except LoaderError as error:
        raise Blamed(table, error) from None


class SqlSession(ABC):
    state_types: tuple[str, str]  # for a short name and for long text

    def __init__(self, db: Connection, run: RunContext) -> None:
        self.db, self.run = db, run
        self.tables = Catalog()
        self._pulse: Connection | None = None
        if not run.read_only:
            self.lock()
        existing = self.existing()
        self.state = State(db, existing, *self.state_types)
        if not run.read_only:
            self.state.create()
            for name in existing:
                if name.name.lower().startswith(STAGE_PREFIX):  # we hold the lock, so its run is dead
                    db.execute(f"DROP TABLE {db.relation(name)}")

    @abstractmethod
    def lock(self) -> None:
        """Takes the target for this run alone."""

    @abstractmethod
    def holds_lock(self) -> bool: ...

    @abstractmethod
    def existing(self) -> list[TableName]: ...

    @abstractmethod
    def read_catalog(self, scripts: Catalog) -> Catalog: ...

    @abstractmethod
    def create_schema(self, name: str) -> None: ...

    @abstractmethod
    def create_stage(self, stage: Stage) -> Stage: ...

    @abstractmethod
    def create_table(self, table: Table) -> None:
        """Without its foreign keys."""

    @abstractmethod
    def keys_set_aside(self, group: Sequence[Staged], created: Sequence[Table]) -> AbstractContextManager[None]:
        """Lets the group's rows change in any order. On leaving, all keys stand and have been checked."""

    @abstractmethod
    def replace_rows(self, staged: Staged) -> None: ...

    def catalog(self, scripts: Catalog) -> Catalog:
        self.tables = self.read_catalog(scripts)
        return self.tables

    def stage(self, stage: Stage) -> Stage:
        self.create_schema(stage.name.schema)
        return self.create_stage(stage)

    def discard(self, stage: Stage) -> None:
        self.db.execute(f"DROP TABLE IF EXISTS {self.db.relation(stage.name)}")

    def history(self) -> dict[TableName, LastLoad]:
        existing = set(self.existing())
        return {name: load for name, load in self.state.history().items() if name in existing}

    def count(self, table: TableName) -> int:
        return self.db.count(self.db.relation(table))

    def ping(self) -> None:
        pulse, self._pulse = self._pulse or self.db.another(), None  # one that fails is not used again
        pulse.query("SELECT 1")
        self._pulse = pulse

    def close(self) -> None:
        self.db.close()

    def publish(self, group: Sequence[Staged]) -> None:
        try:
            for staged in group:
                with blaming(staged.table.name):
                    if (held := self.db.count(self.db.relation(staged.stage.name))) != staged.rows:
                        raise TargetError(f"{staged.rows:,} rows were sent, but the staging table holds {held:,}")
            self.commit_group(group)
        except Blamed as failure:
            failure = self._diagnose(group, failure)
            origin = next((s.origin for s in group if s.table.name == failure.table), None)
            error = type(failure.error)(f"{origin}: {failure.error}" if origin else str(failure.error))
            error.table = failure.table.key
            raise error from None

    def commit_group(self, group: Sequence[Staged]) -> None:
        with self.db.transaction():
            if not self.holds_lock():
                raise ConnectionLost("the run has lost its lock on the target")
            created = self._create_missing(group)
            with self.keys_set_aside(group, created):
                for staged in group:
                    with blaming(staged.table.name):
                        self.replace_rows(staged)
            for staged in group:
                self.state.record(staged.table, LastLoad(self.run.id, staged.fingerprint, staged.settings, staged.rows))

    def _create_missing(self, group: Sequence[Staged]) -> list[Table]:
        """Creates the group's missing tables, and any missing parents that their keys need, empty."""
        existing = set(self.existing())
        missing = {t.name: [key.parent for key in t.foreign_keys] for t in self.tables if t.name not in existing}
        created = []
        for name in reachable(missing, [staged.table.name for staged in group]):
            if name in missing:
                with blaming(name):
                    self.create_schema(name.schema)
                    self.create_table(self.tables.tables[name])
                created.append(self.tables.tables[name])
                self.state.record(created[-1], LastLoad("", "", "", 0))
        return created

    def declared_links(self, tables: Sequence[Table]) -> list[Link]:
        """These tables' foreign keys, spelled as the target spells each parent. Unknown parents are left out."""
        return [
            (table.name, replace(key, parent=parent.name, parent_columns=_spelled(parent, key)))
            for table in tables
            for key in table.foreign_keys
            if (parent := self.tables.tables.get(key.parent))
        ]

    def refuse_stale_children(self, group: Sequence[Staged], links: Sequence[Link]) -> None:
        """Rows outside the group would pass their key's check against new ids, and point at the wrong parents."""
        members = {staged.table.name: staged for staged in group}
        for child, key in links:
            parent = members.get(key.parent)
            fresh = {name.lower() for name in parent.left_to_database} if parent else set()
            if child not in members and fresh.intersection(map(str.lower, key.parent_columns)):
                filled = f"{self.db.relation(child)} WHERE {self.db.quote(key.columns[0])} IS NOT NULL"
                if self.db.count(filled):
                    child = self.tables.tables[child].name
                    reason = (
                        f"the ids of {key.parent} would be generated afresh, so the rows of {child} would point "
                        f"at the wrong ones. Load {child} in the same run"
                    )
                    raise Blamed(key.parent, DataError(reason))

    def insert(self, staged: Staged, values: dict[str, str], hint: str = "") -> int:
        """Copies the stage into the table. `values` gives each column's expression over the stage, `s`."""
        db = self.db
        return db.execute(
            f"INSERT INTO {db.relation(staged.table.name)} {hint} ({db.names(values)}) {db.overriding} "
            f"SELECT {', '.join(values.values())} FROM {db.relation(staged.stage.name)} AS s"
        )

    def fresh_values(self, staged: Staged) -> dict[str, str]:
        """What fills an emptied table. We number its rows ourselves, so that ids follow the file on any target."""
        values = {name: f"s.{self.db.quote(name)}" for name in staged.supplied}
        for column in staged.table.columns:
            if column.identity and column.name in staged.left_to_database:
                values[column.name] = self.numbering(column)
        return values

    def numbering(self, column: Column) -> str:
        seed, step = column.identity or (1, 1)
        return f"({seed}) + ({step}) * (ROW_NUMBER() OVER (ORDER BY s.{self.db.quote(POSITION)}) - 1)"

    def _diagnose(self, group: Sequence[Staged], failure: Blamed) -> Blamed:
        """Servers seldom say which rows broke a key, so after the rollback we look for them in the stages."""
        if type(failure.error) is not TargetError:
            return failure
        try:
            self.check_stages(group, self.tables.tables[failure.table], outside=True)
        except DataError as cause:
            return Blamed(failure.table, cause)
        except (TargetError, KeyError):
            pass  # the server's own words will have to do
        return failure

    def check_stages(self, group: Sequence[Staged], table: Table, outside: bool) -> None:
        """Checks one table's keys as they would stand. With `outside`, against tables not in the group too."""
        members, existing = {staged.table.name: staged for staged in group}, set(self.existing())

        def rows(name: TableName, columns: Sequence[str]) -> str | None:
            if name in members:
                return (
                    self.db.relation(members[name].stage.name) if set(columns) <= set(members[name].supplied) else None
                )
            nothing = ", ".join(f"NULL AS {self.db.quote(column)}" for column in columns)
            return (
                None
                if not outside
                else self.db.relation(name)
                if name in existing
                else f"(SELECT {nothing} WHERE 1 = 0)"
            )

        for index in table.unique_keys if table.name in members else ():
            if relation := rows(table.name, index.columns):
                keys.check_unique(self.db, relation, index.columns, f"{index} of {table.name}")
        for _, key in self.declared_links([table]):
            children, parents = rows(table.name, key.columns), rows(key.parent, key.parent_columns)
            if key.trusted and children and parents:
                keys.check_parents(self.db, children, parents, table.name, key)


def _spelled(parent: Table, key: ForeignKey) -> tuple[str, ...]:
    return tuple(parent.column(name).name for name in key.parent_columns or parent.primary_key)
