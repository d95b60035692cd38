"""A run's session with a SQL database. It is the same class for every database."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import final

from loader.catalog import Catalog, TableName
from loader.contracts import OWN_PREFIX, STAGE_PREFIX, LastLoad, Outcome, RunContext, Script, Stage, Staged
from loader.destinations.sql.building import Builder, Planned
from loader.destinations.sql.dialect import SqlDialect
from loader.destinations.sql.publisher import Publisher
from loader.destinations.sql.scripting import ScriptRunner
from loader.destinations.sql.state import State
from loader.destinations.sql.watchdog import Watchdog
from loader.results import StepResult


@final
class SqlSession:
    """Holds the connection, the lock, the catalog, the stages, the state table and the scripts' options.

    With `check_only`, publishing checks the keys in the stages and changes no table.

    A `scratch_prefix` is for the doctor, which holds the lock on another connection. It goes into the names of the
    stages and of the state table, so that the session leaves those of real loads alone.
    """

    def __init__(self, dialect: SqlDialect, run: RunContext, check_only: bool = False, scratch_prefix: str = ""):
        self.dialect, self.db, self.run = dialect, dialect.db, run
        self._check_only, self._scratch_prefix = check_only, scratch_prefix
        self.tables = Catalog()
        self.scripts = ScriptRunner(self.db)
        self.announce: Callable[[dict[TableName, Outcome]], None] = lambda outcomes: None
        self.builder: Builder | None = None
        takes_lock = not (run.read_only or scratch_prefix)
        self._watchdog = Watchdog(self.db, replace(run, read_only=not takes_lock))
        if takes_lock:
            self._watchdog.end_earlier_backends()
            dialect.lock(run.lock_wait)
        existing, state_table = dialect.table_names(), TableName.parse(f"{OWN_PREFIX}{scratch_prefix}state")
        self.state = State(self.db, state_table, state_table in existing, *dialect.state_types)
        if not run.read_only:
            self.state.create()
        for name in existing:
            if takes_lock and name.name.lower().startswith(STAGE_PREFIX):  # The run that made this stage is dead.
                self.db.execute(f"DROP TABLE {self.db.relation(name)}")

    def holds_lock(self) -> bool:
        return bool(self._scratch_prefix) or self.dialect.holds_lock()

    def catalog(self, scripts: Catalog) -> Catalog:
        self.scripts.restore_options()
        self.db.forget()
        self.tables = self.dialect.read_catalog(scripts, self.state)
        return self.tables

    def stage(self, stage: Stage) -> Stage:
        self.scripts.restore_options()
        name = stage.name.name.replace(STAGE_PREFIX, STAGE_PREFIX + self._scratch_prefix, 1)
        self.tables.tables.setdefault(stage.table.name, stage.table)  # A pipeline may define a table of its own.
        self.create_schema(stage.name.schema)
        stage = self.dialect.create_stage(replace(stage, name=TableName(stage.name.schema, name)), self.tables)
        return self.builder.with_direct_stage(stage) if self.builder else stage

    def create_schema(self, name: str) -> None:
        self.db.remembered(("schema", name), lambda: self.dialect.create_schema(name))

    def begin_build(self, groups: Sequence[Sequence[Planned]], connections: int) -> None:
        self.scripts.restore_options()
        self.builder = Builder(self, connections)
        self.builder.begin(groups)

    def fill(self, staged: Staged) -> None:
        assert self.builder
        self.builder.fill(staged)

    def finish_build(self) -> list[str]:
        assert self.builder
        self.scripts.restore_options()
        return self.builder.finish()

    def publish(self, group: Sequence[Staged]) -> dict[TableName, Outcome]:
        self.scripts.restore_options()
        if self.builder:
            group = list(map(self.builder.in_place, group))
        return Publisher(self, group).publish(self._check_only)

    def announce_commits(self, announce: Callable[[dict[TableName, Outcome]], None]) -> None:
        """`announce` is called with a group's outcomes just before its COMMIT is sent."""
        self.announce = announce

    def discard(self, stage: Stage) -> None:
        self.scripts.restore_options()
        self.db.execute(f"DROP TABLE IF EXISTS {self.db.relation(stage.name)}")

    def history(self) -> dict[TableName, LastLoad]:
        self.scripts.restore_options()
        existing = set(self.dialect.table_names())
        return {name: load for name, load in self.state.history().items() if name in existing}

    def count(self, table: TableName) -> int:
        self.scripts.restore_options()
        return self.db.count(self.db.only(table))

    def ping(self, idle: bool) -> None:
        if self.builder:
            self.builder.queue.check_connections()
        if idle:
            self.db.query("SELECT 1")
        else:
            self._watchdog.check()

    def close(self) -> None:
        if self.builder:
            self.builder.queue.close()
        self.db.close()

    def run_script(self, script: Script, table: TableName | None = None) -> StepResult:
        return self.scripts.run(script, self, table)

    # A script is given the session as its `Database`, and may call the three methods below.

    def execute(self, sql: str) -> int:
        return self.scripts.execute(sql)

    def disable_indexes(self, table: TableName) -> int:
        if self.dialect.indexes_need_own_options:
            self.scripts.restore_options()
        return self.dialect.disable_indexes(table)

    def rebuild_indexes(self, table: TableName) -> int:
        if self.dialect.indexes_need_own_options:
            self.scripts.restore_options()
        return self.dialect.rebuild_indexes(table, self.tables)
