"""How many processes a run gets, and how much each may hold, so that the sum stays under the memory limit."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from loader.contracts import MB, Allowance, ReadLimits
from loader.errors import ConfigError

# Each pair of processes has a socket, and the readers could not feed more parsers than this.
_MOST_PARSERS, _MOST_WRITERS = 16, 8
# Below this much input for each, a process costs more to start than it saves.
_BYTES_A_PROCESS = 2**18
_SPARE_FILES = 48  # for sources, reject files and spools, and for what the caller has open

# These sizes were measured on Linux, while the processes worked on ordinary chunks.
_COMMON = 54 * MB  # the coordinator, and the libraries that all processes share
_READER, _PARSER, _SESSION, _WRITER, _EMBEDDED = 14 * MB, 28 * MB, 24 * MB, 22 * MB, 60 * MB
_SORTER, _TRANSFORMS, _CHUNK_COPIES = 50 * MB, 8 * MB, 4
# The copies of one large record that exist at once, as bytes, objects, columns and encoded rows.
_RECORD_COPIES = 14
_ENGINE_OVERRUN = 1.25  # DuckDB's own limit leaves out some of what it allocates
_PLANNED_SHARE = 0.94

_LEAST_RECORD, _USUAL_RECORD = 2 * MB, 64 * MB
_LEAST_BUFFER, _MOST_BUFFER = 2 * MB, 16 * MB
_MOST_CHUNK, _MOST_CACHE = 4 * MB, 64 * MB
_LEAST_ENGINE, _MOST_ENGINE = 64 * MB, 1024 * MB
_USUAL_WINDOW = 8 * MB  # the largest that zstd uses without --long or --ultra


@dataclass(frozen=True)
class Needs:
    """What the settings and the plans ask of the budget. A size of None leaves the choice to `fit`."""

    embedded: Sequence[bool]  # for each target
    sizes: Sequence[int] = ()  # of each plan
    reader_bytes: int = 0  # the most that any source asks for
    record_bytes: int | None = None
    chunk_bytes: int | None = None
    queue_bytes: int | None = None
    batch_bytes: int | None = None
    sorts: bool = False  # whether a reader runs a blocking transform
    lookups: int = 0  # the most second sources that one job keeps in the memory of each parser
    computes: bool = False  # whether parsers run transforms
    caches: bool = False  # whether any of those keeps its results


@dataclass(frozen=True)
class Budget:
    readers: int
    parsers: int
    writers: tuple[int, ...]  # for each target
    limits: ReadLimits = ReadLimits()
    allowance: Allowance = Allowance()
    lookup_bytes: int = 0  # for each second source that a parser keeps in memory

    @property
    def lone_bytes(self) -> int:
        """Chunks up to this size may be in every parser at once."""
        return max(_LEAST_RECORD, self.limits.chunk_bytes, self.limits.record_bytes // self.parsers)

    @property
    def cache_bytes(self) -> int:
        """What all of one job's transforms may keep of their results, in each parser."""
        return min(self.lookup_bytes // 2, _MOST_CACHE)

    def cost(self, needs: Needs) -> int:
        """The memory limit that a run with this budget needs."""
        buffers = self.allowance.queue_bytes + self.allowance.batch_bytes
        engine = _SORTER + int(self.limits.engine_bytes * _ENGINE_OVERRUN) if needs.sorts else 0
        reader = _READER + max(self.limits.window_bytes, needs.reader_bytes, engine)
        parser = _PARSER + needs.computes * _TRANSFORMS + needs.lookups * self.lookup_bytes * self.readers
        parser += needs.caches * self.cache_bytes * self.readers
        parser += max(0, self.limits.chunk_bytes - MB) * _CHUNK_COPIES
        parser += (self.readers + sum(self.writers)) * self.limits.chunk_bytes  # the memory shared with each peer
        total = _COMMON + self.readers * (reader + _RECORD_COPIES * self.limits.record_bytes) + self.parsers * parser
        for count, embedded in zip(self.writers, needs.embedded, strict=True):
            if embedded:
                total += _EMBEDDED + buffers + int(self.allowance.engine_bytes * _ENGINE_OVERRUN)
            else:
                total += _SESSION + count * (_WRITER + buffers)
        return int(total / _PLANNED_SHARE)


def most(cores: int, workers: int | None, writers: int | None, embedded: Sequence[bool]) -> Budget:
    """The most processes that a run may use, before anything is known of its tables."""
    parsers = min(workers or cores, cores, _MOST_PARSERS)
    each = min(writers or max(2, min(4, cores // 2)), _MOST_WRITERS)
    counts = tuple(1 if alone else each for alone in embedded)
    return Budget(1 + (parsers + 1) // 6, parsers, counts, allowance=Allowance(threads=cores))


def useful(bounds: Budget, sizes: Sequence[int], chunk_bytes: int | None = None) -> Budget:
    """Leaves out the processes that so little input could not keep busy."""
    count = 1 + sum(sizes) * MB // min(MB, chunk_bytes or MB) // _BYTES_A_PROCESS
    return replace(
        bounds,
        readers=min(bounds.readers, count, max(1, len(sizes))),
        parsers=min(bounds.parsers, count),
        writers=tuple(min(writers, count) for writers in bounds.writers),
    )


def _shrinking(budget: Budget) -> Iterator[Budget]:
    """Yields the budget, and then budgets with fewer and fewer processes."""
    yield budget
    while (writers := max(budget.writers, default=1)) > 1 or budget.parsers > 1:
        if budget.parsers > writers:
            budget = replace(budget, parsers=budget.parsers - 1, readers=min(budget.readers, 1 + budget.parsers // 6))
        else:
            budget = replace(budget, writers=tuple(min(count, writers - 1) for count in budget.writers))
        yield budget


def _open_files(budget: Budget) -> int:
    """What the coordinator holds, which is more than any worker does: every socket, and pipes for each process."""
    peers = budget.readers + sum(budget.writers)
    return 2 * budget.parsers * peers + 3 * (budget.parsers + peers + len(budget.writers)) + _SPARE_FILES


def within_open_files(bounds: Budget, most: int | None) -> Budget:
    """Leaves out processes until their sockets fit under the limit on open files."""
    for budget in _shrinking(bounds):
        if most is None or _open_files(budget) <= most:
            return budget
    least = _open_files(budget)
    raise ConfigError(f"A limit of {most} open files is too low. The least that works here is ulimit -n {least}.")


def _grown(budget: Budget, needs: Needs, step: int) -> Budget:
    """Sizes the buffers. They are smallest at step 0, and grow with each step."""
    record = needs.record_bytes or min(_USUAL_RECORD, _LEAST_RECORD + step // 8 * MB)
    buffer = min(_MOST_BUFFER, _LEAST_BUFFER + step * MB // 2)
    engine = min(_MOST_ENGINE, _LEAST_ENGINE + step * 2 * MB)
    # Larger chunks mean fewer messages, but a function's Python rows would grow with them.
    chunk = MB if needs.computes else min(_MOST_CHUNK, MB + step // 8 * MB)
    window = _USUAL_WINDOW if step < 512 else 128 * MB
    limits = ReadLimits(needs.chunk_bytes or chunk, record, window, engine)
    allowance = Allowance(needs.queue_bytes or buffer, needs.batch_bytes or buffer, engine, budget.allowance.threads)
    return replace(budget, limits=limits, allowance=allowance, lookup_bytes=_LEAST_BUFFER + step * 2 * MB)


def fit(bounds: Budget, needs: Needs, limit: int) -> Budget:
    """Keeps as many processes as the limit allows, and then spends the rest on their buffers."""
    choices = [_grown(budget, needs, 0) for budget in _shrinking(useful(bounds, needs.sizes, needs.chunk_bytes))]
    chosen = next((budget for budget in choices if budget.cost(needs) <= limit), None)
    if chosen is None:
        cause = f", of which one source needs {needs.reader_bytes // MB}M" if needs.reader_bytes > _USUAL_WINDOW else ""
        raise ConfigError(
            f"A memory limit of {limit // MB}M is too small. The least that works for this run is "
            f"--memory-limit {math.ceil(choices[-1].cost(needs) / MB)}M{cause}."
        )
    larger = (_grown(chosen, needs, step) for step in range(512, -1, -2))
    return next(budget for budget in larger if budget.cost(needs) <= limit)
