"""How many processes a run gets, and how much each may hold."""

from collections.abc import Sequence
from dataclasses import dataclass

from loader.contracts import Allowance, ReadLimits

# Each pair of processes has a socket, and the readers could not feed more parsers than this.
_MOST_PARSERS, _MOST_WRITERS = 16, 8
# Below this much input for each, a process costs more to start than it saves.
_BYTES_A_PROCESS = 2**18


@dataclass(frozen=True)
class Budget:
    readers: int
    parsers: int
    writers: tuple[int, ...]  # for each target
    limits: ReadLimits = ReadLimits()
    allowance: Allowance = Allowance()


def most(cores: int, workers: int | None, writers: int | None, embedded: Sequence[bool]) -> Budget:
    """The upper bounds, before anything is known of the work."""
    parsers = min(workers or cores, cores, _MOST_PARSERS)
    each = min(writers or max(2, min(4, cores // 2)), _MOST_WRITERS)
    return Budget(1 + (parsers + 1) // 6, parsers, tuple(1 if alone else each for alone in embedded))


def fit(bounds: Budget, sizes: Sequence[int]) -> Budget:
    useful = 1 + sum(sizes) // _BYTES_A_PROCESS
    return Budget(
        min(bounds.readers, useful, max(1, len(sizes))),
        min(bounds.parsers, useful),
        tuple(min(count, useful) for count in bounds.writers),
    )
