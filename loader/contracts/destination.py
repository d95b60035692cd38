"""What a destination must do: take rows into a staging table, and then publish them all at once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, MutableSet, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from loader.catalog import Catalog, Column, Table, TableName
from loader.contracts.guards import Guards
from loader.contracts.records import MB, Bytes, Refusal
from loader.contracts.refusals import RefusalSpool
from loader.errors import LoaderError
from loader.results import Fault, StepResult

if TYPE_CHECKING:
    import pyarrow as pa

OWN_PREFIX = "_loader_"  # The names of the loader's own tables in a target begin with this.
STAGE_PREFIX = OWN_PREFIX + "stage_"


@dataclass(frozen=True)
class Allowance:
    """The memory and threads that one writer may use."""

    queue_bytes: int = 16 * MB
    batch_bytes: int = 16 * MB
    engine_bytes: int = 128 * MB  # for an embedded database
    threads: int = 1
    spare_bytes: int = 0  # what an embedded database may take besides, for indexes that must fit in memory


class Database(Protocol):
    """The database as a script sees it."""

    def execute(self, sql: str) -> int:
        """Returns the rows affected."""

    def disable_indexes(self, table: TableName) -> int: ...

    def rebuild_indexes(self, table: TableName) -> int: ...


class Script(Protocol):
    @property
    def name(self) -> str: ...

    def run(self, database: Database, table: TableName | None) -> int:
        """Returns the rows affected. A script around a whole run is given no table."""


def _no_heartbeat() -> None:
    """Outside a run's session process, nobody is listening."""


@dataclass(frozen=True)
class RunContext:
    """What a destination is told about the run that opens it."""

    id: str
    scratch: Path  # private to the run, and removed after it
    create_database: bool = False
    timeout: float = 60
    lock_wait: float = 2  # long enough for a server to notice that a run which was just killed has gone
    read_only: bool = False  # such a session takes no lock, and changes nothing
    # A destination that is slow to open calls this at least once in each `timeout`, to keep the run waiting.
    heartbeat: Callable[[], None] = field(default=_no_heartbeat, repr=False, compare=False)


@dataclass(frozen=True)
class Stage:
    """A staging table. It has no keys or indexes, and collects the new rows of one target table."""

    name: TableName
    table: Table
    columns: tuple[Column, ...]
    method: str = ""  # the report's write_method
    detail: Any = None  # the session's notes for its encoders and writers
    natural_key: tuple[str, ...] = ()
    # In a build, this is the table itself. It takes every batch that leaves no column to the database.
    direct: Stage | None = None
    # These columns have the name of one in the table, but hold the parent's key from which a reference fills it.
    parent_keys: frozenset[str] = frozenset()
    ordered: bool = False  # whether the rows arrive in an order that is worth keeping

    @property
    def column_names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def is_table(self) -> bool:
        """Whether its rows are in the target table itself, as they may be in a build."""
        return self.name == self.table.name


@dataclass(frozen=True)
class Reference:
    """A column that takes its parent's id, found by the parent's natural key."""

    column: str
    parent: TableName
    parent_column: str
    match: tuple[tuple[str, str], ...]  # pairs of a parent's column and a staged or referenced column
    from_source: frozenset[str] = frozenset()  # the parts that are staged, though a reference fills their namesakes

    @property
    def matched_columns(self) -> list[str]:
        """The parts of its key that stand for the table's column of the same name, if there is one."""
        return [ours for _, ours in self.match if ours not in self.from_source]


@dataclass(frozen=True)
class PublishOptions:
    """How a stage's rows are put into their table."""

    fire_triggers: bool = False
    before: tuple[Script, ...] = ()
    after: tuple[Script, ...] = ()
    mode: str = "replace"
    natural_key: tuple[str, ...] = ()
    keep_last: bool = False
    delete_missing: bool = False
    newer: str | None = None
    references: tuple[Reference, ...] = ()
    # What becomes of a row whose parent is absent: "fail", "reject" or "null". Planning may turn "fail" into
    # "cascade", which rejects only the children of rejected rows.
    orphans: str = "fail"
    guards: Guards = field(default_factory=Guards)
    update_columns: tuple[str, ...] | None = None  # the only columns that a merge may overwrite, if it is limited

    @property
    def removes_rows(self) -> bool:
        """Whether old rows that the source lacks are lost."""
        return self.mode == "replace" or self.delete_missing

    @property
    def copies_stage(self) -> bool:
        """Whether the table is left with exactly the staged rows, unless a trigger or a script changes them."""
        return self.mode == "replace" and not (self.references or self.keep_last or self.orphans != "fail")


@dataclass(frozen=True)
class Staged:
    """A full stage, ready to publish."""

    stage: Stage
    rows: int
    origin: str  # names the source in messages
    left_to_database: frozenset[str] = frozenset()  # columns that no record has, which take their defaults
    options: PublishOptions = PublishOptions()
    fingerprint: str = ""
    settings: str = ""
    spare_rejects: int = 0  # how many more records may be refused
    refused: int = 0
    chunk_starts: tuple[int, ...] = ()  # for each chunk, how many records precede it
    # The tables that one source feeds share this set, so that a record which several refuse counts once.
    refused_records: MutableSet[int] = field(default_factory=set, compare=False)
    most_refused: int = 0  # the size that `refused_records` may reach before the table fails
    is_partial: bool = False  # whether the source broke off, which only `check` goes on past
    parts: tuple[tuple[int, str], ...] = ()  # for each member of a union, how many records precede it, and its name

    def record(self, index: int) -> str:
        """Names the record that has this many before it."""
        start, origin = next((part for part in reversed(self.parts) if part[0] <= index), (0, ""))
        return f"record {index - start + 1:,}" + (origin and f" of {origin}")

    @property
    def table(self) -> Table:
        return self.stage.table

    @property
    def supplied(self) -> list[str]:
        """The columns whose values come from the source."""
        own = {column.name for column in self.table.columns} - self.left_to_database - self.stage.parent_keys
        return [name for name in self.stage.column_names if name in own]


@dataclass
class Outcome:
    """What publishing did to one table."""

    counts: Counter[str] = field(default_factory=Counter)
    refusals: list[Refusal] | RefusalSpool = field(default_factory=list)  # each `index` counts from the source's start
    before: list[StepResult] = field(default_factory=list)
    after: list[StepResult] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    rows: bytes | None = None  # for a Receiving destination
    changes: Counter[tuple[str, str]] = field(default_factory=Counter)  # altered values, by kind and column
    faults: list[Fault] = field(default_factory=list)  # what `check` found wrong with its keys
    error: LoaderError | None = None  # the first of those, which does not stop the check of the other tables


@dataclass(frozen=True)
class LastLoad:
    """What the state table says about the latest load of one table."""

    run_id: str
    fingerprint: str
    settings: str
    rows: int
    loaded_at: str = ""  # ISO 8601, in UTC


class Session(Protocol):
    """A run's main connection to a target. It takes the lock, reads the catalog, creates stages and publishes them."""

    def catalog(self, scripts: Catalog) -> Catalog:
        """Returns the tables to load into, given those that the schema defines."""

    def stage(self, stage: Stage) -> Stage:
        """Creates the stage, and returns it with its `method` and `detail`."""

    def run_script(self, script: Script) -> StepResult: ...

    def publish(self, group: Sequence[Staged]) -> dict[TableName, Outcome]:
        """Moves the staged rows into their tables and commits, for all of them or for none. Parents come first."""

    def discard(self, stage: Stage) -> None: ...

    def history(self) -> dict[TableName, LastLoad]:
        """What was last published into each table that still exists."""

    def count(self, table: TableName) -> int: ...

    def ping(self, idle: bool) -> None:
        """Returns if the server is answering. If `idle` is false, another thread is in the middle of a call."""

    def close(self) -> None: ...


@runtime_checkable
class Writer(Protocol):
    """A connection that puts encoded batches into stages."""

    def write(self, stage: Stage, payload: Bytes, rows: int) -> None:
        """Takes one encoded batch, and may hold it back until `flush`."""

    def flush(self, stage: Stage) -> None: ...


Encoder = Callable[["pa.RecordBatch"], "pa.Buffer | bytes"]


class Destination(Protocol):
    """The settings for a target. It is pickled and sent to each worker, which opens what it needs."""

    @property
    def name(self) -> str:
        """The name for messages. It must not contain a password."""

    @property
    def embedded(self) -> bool:
        """Whether one process must be both the session and the only writer."""

    def open(self, run: RunContext) -> Session: ...

    def writer(self, run: RunContext, session: Session | None, allowance: Allowance) -> Writer:
        """An embedded destination is given its session. Any other is given None, and makes a new connection."""

    def encoder(self, stage: Stage) -> Encoder:
        """Called in a parser process, so that formatting is shared among all of them."""


# A destination, its session or its writer may also implement any of the Protocols below.


@runtime_checkable
class AnnouncingSession(Protocol):
    """A session that can report a publish's outcomes before it commits, in case the commit's answer is lost."""

    def announce_commits(self, announce: Callable[[dict[TableName, Outcome]], None]) -> None: ...


class BuildingSession(Session, Protocol):
    """A session that can fill a new database, which nobody else uses. Its groups are published once all are staged."""

    def begin_build(self, groups: Sequence[Sequence[tuple[Stage, PublishOptions]]], connections: int) -> None:
        """Is called in each attempt, before the stages are created, with the groups that are not yet published."""

    def fill(self, staged: Staged) -> None:
        """Is called when a table is staged. It may start work on the table, and returns without waiting for that."""

    def finish_build(self) -> list[str]:
        """Is called once every group is published. Returns notes for the user."""


@runtime_checkable
class WatchedWriter(Protocol):
    """A writer that can tell whether its connection is lost."""

    def check_connection(self) -> None:
        """Called every few seconds from another thread. Raises ConnectionStalled."""


@runtime_checkable
class Receiving(Protocol):
    """A destination whose rows end up in the caller's own process."""

    def receive(self, staged: Staged, rows: bytes) -> None: ...
