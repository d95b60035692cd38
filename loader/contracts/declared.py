"""The optional members that a source, transform, destination or script may declare, and their defaults.

The Protocols list what a class must have. This module lists everything else that planning and the runtime look at,
and is the only place that looks. A user's class may use one of these names for a purpose of its own, so a member
counts only if it has the expected form.
"""

import inspect
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, get_args

from loader.catalog import Column
from loader.catalog.dialects import Dialect
from loader.contracts import Destination, Script, Source
from loader.support.urls import Location, Url


def _member(owner: object, name: str) -> Any:
    return getattr(owner, name, None)


def has_method(owner: object, name: str) -> bool:
    return callable(_member(owner, name))


# Sources. See also the optional Protocols in source.py: Fingerprinted, Watched and Demanding.


def source_path(source: object) -> Location | None:
    """`path` is the file that a source reads. Messages then name the file instead of the source."""
    return path if isinstance(path := _member(source, "path"), Path | Url) else None


def declared_columns(source: Source, infer: bool = False) -> tuple[Column, ...]:
    """`columns` holds a source's own columns. Without them, it is read with the columns of the target table.

    With `infer`, a source that has none is asked to work them out, if it has an `infer_columns()` method.
    """
    from loader.catalog.tsql import parse_columns  # Workers import this module, and never parse T-SQL.

    given = _member(source, "columns") or ()
    columns = parse_columns(given) if isinstance(given, Iterable) else ()
    if columns and all(isinstance(column, Column) for column in columns):
        return columns
    return tuple(method()) if infer and callable(method := _member(source, "infer_columns")) else ()


def expecting(source: Source, columns: Sequence[Column]) -> Source:
    """`expecting(names)` returns a copy of a source that knows which names to look for, as in a CSV file's header."""
    return method([column.name for column in columns]) if callable(method := _member(source, "expecting")) else source


def ordered_as(source: Source, layouts: Sequence[tuple[str, ...]]) -> Source:
    """`ordered_as(layouts)` returns a copy of a source that knows in which orders values without names may come.

    Each layout names all the values of a record. There is none if their order cannot be known.
    """
    return method(layouts) if callable(method := _member(source, "ordered_as")) else source


def for_preview(source: Source) -> Source:
    """`for_preview` is a cheaper source that `preview` reads instead."""
    return cheaper if has_method(cheaper := _member(source, "for_preview"), "chunks") else source


def python_records(source: Source) -> Iterable[Any] | None:
    """`python_records()` yields mappings or Arrow batches, whose types tell `infer` more than a chunk's text does."""
    return method() if callable(method := _member(source, "python_records")) else None


def reader_memory(source: Source) -> int:
    """`memory()` returns the bytes that a source needs in its reader process, beyond its chunks."""
    return method() if callable(method := _member(source, "memory")) else 0


# Transforms


class Traits:
    """What a transform may declare, each as a member of the same name.

    A transform that declares nothing is assumed to look at every column, and to change any value.
    """

    def __init__(self, transform: object) -> None:
        inputs, other = _member(transform, "inputs"), _member(transform, "other")
        takes_columns = inspect.ismethod(inputs) and len(inspect.signature(inputs).parameters) == 1
        # This gives the columns that the transform needs, from those that are wanted after it.
        self.inputs: Callable[[Sequence[Column]], Sequence[Column]] = inputs if takes_columns else list
        self.other: Source | None = other if has_method(other, "chunks") else None  # its second source
        self.ordered = _member(transform, "ordered") is True  # whether it needs every row, in order, in one process
        self.keeps_values = _member(transform, "keeps_values") is True  # whether it only renames columns
        # This says whether it can be given more digits than the target's types have.
        self.takes_wide_types = _member(transform, "takes_wide_types") is True
        self.secrets = _names(transform, "secrets") or []  # the columns that it masks
        self.caches = _member(transform, "caches") is True  # whether it keeps results, within its context's memory
        self.keeps_distinct = _member(transform, "keeps_distinct") is True  # whether it masks no two values alike
        self.unfit_for_keys = _names(transform, "unfit_for_keys") or []  # the columns that no unique key may hold
        agrees_with = _member(transform, "agrees_with")
        # Given another transform and some columns, this says whether both mask equal values alike in all of those.
        self.agrees_with: Callable[..., bool] = agrees_with if callable(agrees_with) else lambda *_: False
        self.reads = _names(transform, "reads") or []  # the columns that it consumes, which need not reach a table
        self.key_columns = _names(transform, "key_columns") or []  # those by which it matches or groups rows
        self.used_columns = _names(transform, "used_columns")  # those whose values it looks at, or None for all


def _names(transform: object, member: str) -> list[str] | None:
    found = _member(transform, member)
    is_names = isinstance(found, Collection) and not isinstance(found, str) and all(isinstance(n, str) for n in found)
    return list(found) if is_names else None


# Destinations


def dialect_of(destination: Destination) -> Dialect | None:
    """`dialect` names the SQL that a destination runs, so that its scripts can be checked before the run."""
    return dialect if (dialect := _member(destination, "dialect")) in get_args(Dialect) else None


def engine_memory(destination: Destination, columns: int, copies: bool) -> int:
    """`engine_memory(columns, copies)` returns the least `Allowance.engine_bytes` that fills a table of that width.

    `copies` says whether the rows are copied from their stage, which cannot simply become the table.
    """
    return method(columns, copies) if callable(method := _member(destination, "engine_memory")) else 0


def driver_memory(destination: Destination) -> int:
    """`driver_bytes` is what its driver holds beyond the few megabytes that are usual."""
    return size if isinstance(size := _member(destination, "driver_bytes"), int) else 0


def worker_modules(destination: Destination) -> list[str]:
    """`worker_modules` names the modules that its session and its writers all import, and that start no thread."""
    return _names(destination, "worker_modules") or []


# Scripts


def _flag(script: Script, name: str) -> bool:
    return bool(value := _member(script, name)) and not callable(value)


def runs_always(script: Script) -> bool:
    """`always` marks a script after a whole run that is run even when a table has failed."""
    return _flag(script, "always")


def ends_transaction(script: Script) -> bool:
    """`ends_transaction` marks a script that commits or rolls back, and so cannot run in a table's transaction."""
    return _flag(script, "ends_transaction")
