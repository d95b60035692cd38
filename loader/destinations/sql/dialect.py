"""The statements and steps of publishing that differ between databases."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING

from loader.catalog import Catalog, Column, Index, Table, TableName
from loader.contracts import Stage, Staged
from loader.destinations.sql.connection import Connection
from loader.destinations.sql.keys import ChildKey
from loader.destinations.sql.sequences import IdSequence, Numbering
from loader.destinations.sql.state import State

if TYPE_CHECKING:
    from loader.destinations.sql.building import BuildDialect

Statement = tuple[TableName, str]  # The table is the one to blame if the statement fails.


@dataclass(frozen=True)
class Suspension:
    """How to switch off a group's constraints and triggers, so that its rows can change in any order."""

    foreign_keys: Sequence[ChildKey]  # This includes every key that refers to a table of the group.
    suspended_keys: Sequence[ChildKey]  # The database does not enforce these while the rows change.
    suspend: Sequence[Statement]
    restore: Sequence[Statement]  # These also add the foreign keys of the tables that were just created.


class RestartTransaction(Exception):
    """A dialect raises this when a step has ended the transaction and a second try will take another way."""


class SqlDialect(ABC):
    """One database's part in a session. It never commits and never runs a check, since the publisher does both.

    A new database must write the abstract methods. The other members have defaults that are safe.
    Where a method takes `tables`, that is the session's whole catalog.
    """

    state_types = ("text", "text")  # The state table's column types, for a short name and for long text.
    hash_join = ""  # The hint that makes a query join by hashing, where the server needs one.
    validates_foreign_keys = False  # Unless restoring a key validates it, the publisher checks it by query.
    indexes_need_own_options = False  # Whether a script's SET options must be undone before indexes are altered.

    def __init__(self, db: Connection) -> None:
        self.db = db
        # The state table stores no definition for these, since that would pass them off as the loader's own.
        self.externally_created: set[TableName] = set()

    @abstractmethod
    def lock(self, wait: float) -> None:
        """Takes the target for this run alone, or raises TargetError after `wait` seconds."""

    @abstractmethod
    def holds_lock(self) -> bool: ...

    @abstractmethod
    def table_names(self) -> list[TableName]:
        """Every table that exists at present, including the loader's own."""

    @abstractmethod
    def read_catalog(self, schema: Catalog, state: State) -> Catalog:
        """The tables that can be loaded: those that exist, and those that only the schema defines."""

    @abstractmethod
    def create_schema(self, name: str) -> None:
        """Creates the database schema, unless it exists."""

    @abstractmethod
    def create_stage(self, stage: Stage, tables: Catalog) -> Stage:
        """Creates the staging table, and returns the stage with its `method` and `detail`."""

    @abstractmethod
    def create_table(self, table: Table, tables: Catalog) -> None:
        """Creates the table without its foreign keys."""

    @abstractmethod
    def suspension(self, group: Sequence[Staged], new_keys: Sequence[ChildKey], tables: Catalog) -> Suspension:
        """Reads the group's constraints, and changes nothing. `new_keys` belong to tables that were just created."""

    @abstractmethod
    def unenforced_keys(self, table: Table) -> Sequence[Index]:
        """The unique keys that the publisher must check by query, because the database would let a repeat in."""

    @abstractmethod
    def numberings(self, staged: Staged) -> list[Numbering]:
        """The table's columns that draw on a sequence, which must end up ahead of the loaded ids."""

    @abstractmethod
    def empty(self, table: Table) -> None:
        """Removes all the table's rows, in a way that a rollback undoes."""

    def existing(self, names: Collection[TableName]) -> set[TableName]:
        """Those of these tables that exist at present. Each group asks, so it pays not to list every table."""
        return set(self.table_names()).intersection(names)

    def build_dialect(self) -> "BuildDialect | None":
        """How a build strips a table for its rows. Without one, it stages and publishes every table as a load does."""
        return None

    def prepare_publish(self, group: Sequence[Staged]) -> None:  # noqa: B027, as only some databases need it
        """Is called once the stages are full, before the transaction begins."""

    def prepare_transaction(self, group: Sequence[Staged]) -> None:  # noqa: B027, as only some databases need it
        """Is called after `prepare_publish`, unless the stages are only checked."""

    def prepare_restart(self) -> None:  # noqa: B027, as only some databases need it
        """Is called after the rollback that follows RestartTransaction."""

    def finish_publish(self) -> None:  # noqa: B027, as only some databases need it
        """Is called last, whether or not the group was published."""

    def moving_rows(self, staged: Staged) -> AbstractContextManager[None]:
        """Surrounds the statements that compare, update and insert whole rows of one table."""
        return nullcontext()

    def prepare_joins(self, staged: Staged) -> None:  # noqa: B027, as only some databases need it
        """Gathers the statistics that the server needs to plan joins with the stage."""

    def can_adopt(self, staged: Staged) -> bool:
        """Whether `adopt_stage` will replace the table, whatever that holds."""
        return False

    def adopt_stage(self, staged: Staged) -> bool:
        """Turns the stage itself into the table where that can be done, and says whether it did."""
        return False

    def index_memory(self, staged: Staged) -> int:
        """What an embedded database needs for the indexes that the table really has, which its script may lack."""
        return 0

    def can_sort(self, staged: Staged) -> bool:
        """Whether the database can sort the stage's whole rows in the memory that it has."""
        return True

    def insert(self, staged: Staged, columns: Sequence[str], select: str) -> int:
        return self.db.execute(self.db.insert(staged.table.name, columns, select))

    def update(self, table: TableName, values: Mapping[str, str], source: str, where: str, tables: Catalog) -> int:
        """The keys of `values` are column names that are already quoted."""
        return self.db.execute(self.db.update(table, values, source, where))

    def upcoming_id(self, table: TableName, column: Column) -> int | None:
        """The id that an identity column would give next. The ids of deleted rows must not be given again."""
        return None

    def raise_identity(self, table: TableName, column: Column, upcoming: int) -> None:  # noqa: B027, as most have none
        """Makes an identity that is not a sequence give no id before this one."""

    def sequences_of(self, table: Table) -> Mapping[str, IdSequence]:
        """The sequence behind each of the table's columns that has one."""
        return {}

    def stored_rows(self, table: TableName) -> int | None:
        """The server's own tally of the table's rows, with those that row security hides, if it keeps one."""
        return None

    def is_surely_unique(self, relation: str, table: Table, columns: Sequence[str]) -> bool:
        """A cheap proof that no key is repeated, which saves the full check."""
        return False

    def near_repeats(self, relation: str, table: Table, columns: Sequence[str]) -> list[str]:
        """Warnings about keys that differ here, but that SQL Server would find equal."""
        return []

    def disable_indexes(self, table: TableName) -> int:
        return 0

    def rebuild_indexes(self, table: TableName, tables: Catalog) -> int:
        return 0
