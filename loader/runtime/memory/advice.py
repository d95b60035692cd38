"""Names a limit that will work, for a table that ran short of memory in a way that planning could not foresee."""

from collections.abc import Callable, Iterable

from loader.catalog import Table
from loader.catalog.sizes import index_bytes
from loader.contracts import MB
from loader.errors import LoaderError, Share, reword
from loader.runtime.memory.budget import Budget, Needs, limit_where

_RAISE = "Raise --memory-limit"

_SHARES: dict[Share, Callable[[Budget], int]] = {
    "embedded": lambda budget: budget.allowance.engine_bytes + budget.allowance.spare_bytes,
    "blocking": lambda budget: budget.limits.engine_bytes,
    "lookup": lambda budget: budget.lookup_bytes,
}


def with_limit(
    error: LoaderError, staged: Iterable[tuple[Table, int]], used: Budget, bounds: Budget, needs: Needs, limit: int
) -> LoaderError:
    """`staged` has each table that was being loaded, with its rows. If the need is unknown, the share is doubled."""
    if not error.shortage:
        return error
    share, needed = _SHARES[error.shortage.share], error.shortage.needed
    if error.shortage.share == "embedded":
        needed = max(2 * share(used), needs.engine_bytes + max(needed, sum(index_bytes(*pair) for pair in staged)))
    enough = limit_where(bounds, needs, limit, lambda budget: share(budget) >= (needed or 2 * share(used)))
    return reword(error, str(error).replace(_RAISE, f"{_RAISE} to {enough // MB}M")) if enough else error
