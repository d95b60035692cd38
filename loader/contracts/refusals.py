"""Collections of refusals that stay small in memory, however many records are refused."""

import heapq
import pickle
import re
from collections.abc import Iterable, Iterator, MutableSet
from dataclasses import dataclass, field, replace
from pathlib import Path

from loader.contracts.records import Refusal

EXAMPLES = 3  # how many examples of a fault are shown
# A user's own transform may put a value in its reason, which would make each row a kind of its own.
_MOST_KINDS = 1000
_GROUP_BYTES, _REFUSAL_BYTES = 2**18, 512  # A spool pickles refusals in groups, which is far quicker than singly.
_FIGURES = re.compile(r"U\+[0-9A-F]+|\d+")


class RecordSet(MutableSet[int]):
    """A set of record indexes that takes one bit for each record of the source."""

    def __init__(self, indexes: Iterable[int] = ()) -> None:
        self._bits, self._count = bytearray(), 0
        for index in indexes:
            self.add(index)

    def __contains__(self, index: object) -> bool:
        return (
            isinstance(index, int) and 0 <= index < 8 * len(self._bits) and self._bits[index >> 3] >> index % 8 & 1 > 0
        )

    def __iter__(self) -> Iterator[int]:
        return (index for index in range(8 * len(self._bits)) if index in self)

    def __len__(self) -> int:
        return self._count

    def add(self, value: int) -> None:
        if value >= 0 and value not in self:  # `verify` gives negative indexes to rows whose records it does not know.
            self._bits += bytes(max(0, (value >> 3) + 1 - len(self._bits)))
            self._bits[value >> 3] |= 1 << value % 8
            self._count += 1

    def discard(self, value: int) -> None:
        if value in self:
            self._bits[value >> 3] ^= 1 << value % 8
            self._count -= 1


class RefusalSpool:
    """Refusals that wait in a file. Only the file's path passes from the session to the coordinator."""

    SUFFIX = ".refusals"  # Such a file outlives its attempt, since the next one may find that the commit went through.

    def __init__(self, path: Path) -> None:
        self._path = path
        self.clear()

    def clear(self) -> None:
        self._count = 0
        self._path.write_bytes(b"")

    def extend(self, refusals: Iterable[Refusal]) -> None:
        with self._path.open("ab") as file:
            group, size = [], 0
            for refusal in refusals:
                group.append(refusal)
                self._count += 1
                if (size := size + _REFUSAL_BYTES + len(refusal.original or b"")) >= _GROUP_BYTES:
                    pickle.dump(group, file)
                    group, size = [], 0
            pickle.dump(group, file)

    def merge(self, refusals: Iterable[Refusal]) -> None:
        """Adds refusals that are in the source's order, and keeps that order."""
        merged = RefusalSpool(self._path.with_name(f"{self._path.name}-merged"))
        merged.extend(heapq.merge(self, refusals, key=lambda refusal: refusal.index))
        merged._path.replace(self._path)
        self._count = len(merged)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Refusal]:
        with self._path.open("rb") as file:
            while file.peek(1):
                yield from pickle.load(file)


@dataclass
class RefusalKind:
    count: int = 0
    examples: list[Refusal] = field(default_factory=list)


class RefusalSummary:
    """Counts refusals by column and kind of reason, and keeps the first few of each. Add them in the source's order."""

    def __init__(self) -> None:
        self.kinds: dict[tuple[str, str], RefusalKind] = {}

    def _kind(self, column: str, reason: str) -> RefusalKind:
        is_full = len(self.kinds) >= _MOST_KINDS and (column, reason) not in self.kinds
        return self.kinds.setdefault((column, "" if is_full else reason), RefusalKind())

    def add_record(self, refusals: Iterable[Refusal]) -> None:
        """Takes all the refusals of one record. A fault that several of its tables find counts once."""
        seen = set()
        for first in refusals:
            for refusal in (first, *first.others):
                # Figures, and the details that follow a colon, differ from one value to the next.
                key = refusal.column, _FIGURES.sub("", refusal.reason.partition(": ")[0])
                if key not in seen:
                    seen.add(key)
                    kind = self._kind(*key)
                    kind.count += 1
                    if len(kind.examples) < EXAMPLES:
                        kind.examples.append(replace(refusal, index=first.index, original=None, others=()))

    def add_chunk(self, chunk: "RefusalSummary", start: int) -> None:
        """`start` is the number of records that come before the chunk."""
        for key, found in chunk.kinds.items():
            kind = self._kind(*key)
            kind.count += found.count
            kind.examples += (replace(example, index=start + example.index) for example in found.examples)
            del kind.examples[EXAMPLES:]
