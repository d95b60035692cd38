"""Cuts a subset whose keys hold. docs/subsets.md has the rules.

`plan` checks the request and finds the roots. `reading` gives each row's keys as digests, and `closure` follows them
in DuckDB. `picking` is the source that then passes on only the rows that were kept.
"""

from functools import partial
from pathlib import Path

from loader.catalog import TableName
from loader.contracts import MB
from loader.contracts.declared import reader_memory
from loader.extract.subset.plan import Kept, Link, Plan, Relation, Request, links_of, plan_of
from loader.runtime.memory.budget import too_small
from loader.runtime.memory.monitor import MemoryMonitor
from loader.runtime.task import in_worker
from loader.support.cancellation import CancellationToken
from loader.support.steps import step

__all__ = ["Kept", "Link", "Relation", "Request", "cut", "links_of"]

_LEAST_LIMIT = 280 * MB  # Choosing the rows takes more than the run that then writes them.


def cut(request: Request, scratch: Path, monitor: MemoryMonitor, cancel: CancellationToken) -> dict[TableName, Kept]:
    """Says what each table is to be read through. Those sources need `scratch` for as long as they are read."""
    plan = plan_of(request)
    kept = {name: Kept(source) for name, source in request.sources.items()}
    if plan.tables:
        least = _LEAST_LIMIT + max(reader_memory(member.source) for member in plan.tables.values())
        if monitor.limit < least:
            raise too_small(monitor.limit, least)
        with step("choosing the subset's rows"):
            kept |= in_worker(partial(_choose, plan, scratch, monitor.limit), monitor, cancel)
    return kept


def _choose(plan: Plan, scratch: Path, memory_limit: int) -> dict[TableName, Kept]:
    from loader.extract.subset.choosing import choose  # The coordinator has no room for DuckDB.

    return choose(plan, scratch, memory_limit)
