"""What a rebuild needs from the place that holds a target's database: a server, or for DuckDB a folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from loader.catalog import TableName
from loader.errors import TargetError


class Busy(TargetError):
    """Another run holds the target's lock."""


@dataclass(frozen=True)
class Contents:
    """What one database holds."""

    is_marked: bool  # whether `Server.mark` was called for it
    rows: Mapping[TableName, int]  # for every table, including the loader's own


class Server(Protocol):
    """Creates, renames and drops databases. It decides nothing: the rules for when that is safe are in `rebuild/`.

    A database is named as the user would name it. For DuckDB that is its file's name without the suffix.
    """

    @property
    def database(self) -> str:
        """The target's own database."""

    @property
    def longest_name(self) -> int:
        """How many bytes a database's name may have."""

    def address(self, database: str) -> str:
        """A target, in the form that the user wrote, that names another database here. It may hold a password."""

    def lock(self, wait: float) -> None:
        """Takes a lock on the target's name that is kept outside the target, until `close`. Raises Busy."""

    def holds_lock(self) -> bool: ...

    def refuse_running_load(self) -> None:
        """Raises Busy if a load holds its own lock, which is inside the target."""

    def databases(self) -> list[str]:
        """The target's database, and those whose names begin with its name and two underscores, if they exist."""

    def contents(self, database: str) -> Contents:
        """Changes nothing, and leaves no connection to the database open."""

    def create(self, database: str) -> list[str]:
        """Creates an empty database, with the options of the target's if that exists. Returns any warnings."""

    def mark(self, database: str) -> None:
        """Marks a database as the loader's. The mark is not a table, as migration tools refuse to start beside one."""

    def copy_access(self, database: str) -> list[str]:
        """Gives a database the target's owner, users, roles and grants. Returns a warning for each that it cannot."""

    def rename(self, renames: Sequence[tuple[str, str]]) -> None:
        """Ends the sessions in each database, and gives it its new name, in order. It retries until the timeout."""

    def reopen(self, database: str) -> None:
        """Lets users into a database again, if a run was killed while it kept them out. Otherwise it does nothing."""

    def drop(self, database: str) -> None:
        """Ends the sessions in a database, and drops it."""

    def rest(self) -> None:
        """Gives back any memory that it can, before a step that needs it."""

    def close(self) -> None: ...
