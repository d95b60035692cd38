"""What a database must do to be read many rows at a time, without a Python object for each value."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from loader.catalog import TableName
from loader.contracts.records import Bytes
from loader.contracts.source import ReadLimits


class Layout(Protocol):
    """It is pickled and compared, like a Format."""

    def as_json(self, data: Bytes) -> bytes:
        """Called in a parser. Gives what `jsontext.as_json` would for each row of `Readable.read`, joined by commas."""


@dataclass(frozen=True)
class Block:
    """Whole rows as the driver gave them. As JSON they take about a chunk, and none is too large a record."""

    layout: Layout
    data: bytes


@runtime_checkable
class BlockReadable(Protocol):
    def read_blocks(self, what: TableName | str, limits: ReadLimits) -> Iterator[Block | Mapping[str, Any]]:
        """Yields the rows of `read` in order: in blocks where that is exact, and otherwise singly."""


@runtime_checkable
class BatchReadable(Protocol):
    def read_batches(self, what: TableName | str, limits: ReadLimits) -> Iterator[Any]:
        """Yields the Arrow batches of `read`, in as much memory as the limits allow."""


def key_bytes(names: Sequence[str]) -> int:
    """What a row's keys and punctuation add to its values in JSON."""
    return sum(len(name.encode()) + 8 for name in names)


def are_keys(names: Sequence[str]) -> bool:
    """Whether each of a result's columns can have a key of its own in a record."""
    return 0 < len(names) == len({name.lower() for name in names})
