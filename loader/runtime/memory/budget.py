"""How many processes a run gets, and how much each may hold, so that the sum stays under the memory limit."""

import math
from collections.abc import Callable, Iterator, Sequence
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
_LAST_STEP = 512
_LIMIT_STEP, _MOST_LIMIT = 16 * MB, 2**20 * MB  # for the limits that are suggested

# A limit that is too small for step 0 is tight. The budget then counts what forking saves, and has smaller buffers.
_FORK_SAVING = 10 * MB  # A forked worker shares Python's objects with the others, and not only the libraries' code.
_TIGHT_EIGHTHS = range(8, 1, -1)  # of the record at step 0. The rest shrinks no further than to a half.
# The roomy sizes have slack for these, so only a tight budget counts them.
_TIGHT_EMBEDDED, _TIGHT_BUILD, _TIGHT_COLUMN = 10 * MB, 20 * MB, 8 * 1024
_FILE_BYTES_A_BYTE = 128  # DuckDB keeps notes on every row group, which its own limit leaves out.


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
    forks: bool = False  # whether the workers are forked, and not spawned
    builds: bool = False  # whether it is a rebuild, whose coordinator connects to the server too
    driver_bytes: int = 0  # what the targets' drivers hold beyond the usual
    columns: int = 0  # of all the tables together
    engine_bytes: int = 0  # what the widest table needs of an embedded database


@dataclass(frozen=True)
class Budget:
    readers: int
    parsers: int
    writers: tuple[int, ...]  # for each target
    limits: ReadLimits = ReadLimits()
    allowance: Allowance = Allowance()
    lookup_bytes: int = 0  # for each second source that a parser keeps in memory
    is_tight: bool = False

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
        return int((total + (self._tight_correction(needs) if self.is_tight else 0)) / _PLANNED_SHARE)

    def _tight_correction(self, needs: Needs) -> int:
        embedded = sum(needs.embedded)
        workers = self.readers + self.parsers + sum(self.writers) + len(self.writers) - embedded
        each_embedded = _TIGHT_EMBEDDED + sum(needs.sizes) // _FILE_BYTES_A_BYTE
        is_connected = needs.builds and not needs.embedded[0]
        extra = embedded * each_embedded + is_connected * _TIGHT_BUILD + needs.columns * _TIGHT_COLUMN
        return extra + needs.driver_bytes - needs.forks * workers * _FORK_SAVING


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
    window = _USUAL_WINDOW if step < _LAST_STEP else 128 * MB
    limits = ReadLimits(needs.chunk_bytes or chunk, record, window, engine)
    embedded = max(engine, needs.engine_bytes)
    allowance = Allowance(needs.queue_bytes or buffer, needs.batch_bytes or buffer, embedded, budget.allowance.threads)
    return replace(budget, limits=limits, allowance=allowance, lookup_bytes=_LEAST_BUFFER + step * 2 * MB)


def _tight(least: Budget, needs: Needs, eighths: int) -> Budget:
    """Shrinks the budget of step 0. A sort keeps its engine, and a wide table its room for records."""
    record = _LEAST_RECORD * (8 if needs.engine_bytes > _LEAST_ENGINE else eighths) // 8
    chunk, buffer, engine = (size * max(4, eighths) // 8 for size in (MB, _LEAST_BUFFER, _LEAST_ENGINE))
    limits = replace(least.limits, chunk_bytes=needs.chunk_bytes or chunk, record_bytes=needs.record_bytes or record)
    queue, batch = needs.queue_bytes or buffer, needs.batch_bytes or buffer
    allowance = Allowance(queue, batch, max(engine, needs.engine_bytes), least.allowance.threads)
    return replace(least, limits=limits, allowance=allowance, is_tight=True)


def _choices(bounds: Budget, needs: Needs) -> list[Budget]:
    """The budgets to start from, best first."""
    roomy = [_grown(budget, needs, 0) for budget in _shrinking(useful(bounds, needs.sizes, needs.chunk_bytes))]
    return [*roomy, *(_tight(roomy[-1], needs, eighths) for eighths in _TIGHT_EIGHTHS)]


def least_limit(bounds: Budget, needs: Needs) -> int:
    """The smallest limit that has room for all that is needed, in whole megabytes."""
    return math.ceil(min(budget.cost(needs) for budget in _choices(bounds, needs)) / MB) * MB


def _fitting(bounds: Budget, needs: Needs, limit: int) -> Budget | None:
    chosen = next((budget for budget in _choices(bounds, needs) if budget.cost(needs) <= limit), None)
    if not chosen or chosen.is_tight:
        return chosen
    larger = (_grown(chosen, needs, step) for step in range(_LAST_STEP, -1, -2))
    chosen = next(budget for budget in larger if budget.cost(needs) <= limit)
    spare = (limit - chosen.cost(needs)) * _PLANNED_SHARE / _ENGINE_OVERRUN / max(1, sum(needs.embedded))
    return replace(chosen, allowance=replace(chosen.allowance, spare_bytes=int(spare)))


def fit(bounds: Budget, needs: Needs, limit: int) -> Budget:
    """Keeps as many processes as the limit allows, and then spends the rest on their buffers.

    A wide table with few rows needs little, and its rows are not known yet. So if the limit is not tight, it is tried
    even without the engine that many rows would need.
    """
    if chosen := _fitting(bounds, needs, limit):
        return chosen
    if (chosen := _fitting(bounds, replace(needs, engine_bytes=0), limit)) and not chosen.is_tight:
        return chosen
    raise refusal(bounds, needs, limit)


def refusal(bounds: Budget, needs: Needs, limit: int) -> ConfigError:
    cause = f", of which one source needs {needs.reader_bytes // MB}M" if needs.reader_bytes > _USUAL_WINDOW else ""
    return too_small(limit, least_limit(bounds, needs), cause)


def too_small(limit: int, least: int, cause: str = "") -> ConfigError:
    return ConfigError(
        f"A memory limit of {limit // MB}M is too small. The least that works for this run is "
        f"--memory-limit {math.ceil(least / MB)}M{cause}."
    )


def limit_where(bounds: Budget, needs: Needs, limit: int, is_enough: Callable[[Budget], bool]) -> int | None:
    """A limit above this one whose budget is enough, if there is one. More processes may use up a still higher one."""
    limit = max(limit, least_limit(bounds, needs) - 1)
    while limit < _MOST_LIMIT:
        limit = math.ceil(limit * 1.04 / _LIMIT_STEP) * _LIMIT_STEP
        if is_enough(fit(bounds, needs, limit)):
            return limit
    return None
