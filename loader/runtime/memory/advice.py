"""Names a limit that will work, for a table that ran short of memory in a way that planning could not foresee."""

from collections.abc import Callable, Iterable

from loader.catalog import MAX, Column, Table
from loader.contracts import MB
from loader.errors import LoaderError, reword
from loader.runtime.memory.budget import Budget, Needs, limit_where

_RAISE = "Raise --memory-limit"
# DuckDB builds an index for the new rows and then merges it into the table's, so it holds each key twice.
_INDEX_ROW_BYTES, _KEY_COPIES, _USUAL_VALUE_BYTES, _LONGEST_KEY_BYTES = 80, 2, 16, 100

_SHARES: dict[str, Callable[[Budget], int]] = {
    "embedded": lambda budget: budget.allowance.engine_bytes + budget.allowance.spare_bytes,
    "blocking": lambda budget: budget.limits.engine_bytes,
    "lookup": lambda budget: budget.lookup_bytes,
}


def _value_bytes(column: Column) -> int:
    length = column.type.length if column.type.family in ("text", "binary") else _USUAL_VALUE_BYTES
    return _LONGEST_KEY_BYTES if not length or length == MAX else min(length, _LONGEST_KEY_BYTES)


def index_bytes(table: Table, rows: int) -> int:
    """Estimates the memory of a table's indexes in an embedded database, where they cannot spill."""
    keys = [index.columns for index in table.indexes] + [key.columns for key in table.foreign_keys]
    values = (_value_bytes(column) for key in keys for column in table.columns if column.name in key)
    return rows * (len(keys) * _INDEX_ROW_BYTES + _KEY_COPIES * sum(values))


def with_limit(
    error: LoaderError, staged: Iterable[tuple[Table, int]], used: Budget, bounds: Budget, needs: Needs, limit: int
) -> LoaderError:
    """`staged` has each table that was being loaded, with its rows. If the need is unknown, the share is doubled."""
    if not error.shortage:
        return error
    share, needed = _SHARES[error.shortage.share], error.shortage.needed
    if error.shortage.share == "embedded":
        needed = max(2 * share(used), needs.engine_bytes + sum(index_bytes(*pair) for pair in staged))
    enough = limit_where(bounds, needs, limit, lambda budget: share(budget) >= (needed or 2 * share(used)))
    return reword(error, str(error).replace(_RAISE, f"{_RAISE} to {enough // MB}M")) if enough else error
