"""Gathers what budget.py needs to know from the settings, the machine and the plans."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from loader.contracts import Destination
from loader.contracts.plan import TablePlan
from loader.contracts.settings import RunSettings
from loader.errors import ConfigError
from loader.runtime.memory import budget, machine
from loader.runtime.memory.monitor import OWN_SHARE
from loader.support import ulimits
from loader.support.units import parse_size, show_size

log = logging.getLogger("loader")


def memory_limit(settings: RunSettings) -> int:
    usable = ulimits.usable_memory()
    if settings.memory_limit is not None:
        return parse_size(settings.memory_limit)
    free = int(machine.free_memory() * 0.9) + OWN_SHARE
    return min(free, usable or free)


def bounds_and_needs(settings: RunSettings, destinations: Sequence[Destination]) -> tuple[budget.Budget, budget.Needs]:
    given = settings.max_record_size, settings.chunk_size, settings.queue_size, settings.batch_size
    record, chunk, queue, batch = (None if size is None else parse_size(size) for size in given)
    if 0 in (record, chunk, queue, batch):
        raise ConfigError("A size must be more than 0.")
    needs = budget.Needs([d.embedded for d in destinations], (), 0, record, chunk, queue, batch)
    bounds = budget.most(machine.cores(), settings.workers, settings.writers, needs.embedded)
    return budget.within_open_files(bounds, ulimits.most_open_files()), needs


def budget_for(
    plans: Sequence[TablePlan], settings: RunSettings, destinations: Sequence[Destination], limit: int
) -> budget.Budget:
    bounds, needs = bounds_and_needs(settings, destinations)
    jobs = [job for plan in plans for job in plan.jobs]
    lookups = [
        len({step.number for step in job.all_steps if step.context.other} - {one.resumes for one in job.inputs})
        for job in jobs
    ]
    needs = replace(
        needs,
        sizes=[plan.size for plan in plans],
        reader_bytes=max((job.reader_bytes for job in jobs), default=0),
        sorts=any(one.resumes is not None for job in jobs for one in job.inputs),
        lookups=max(lookups, default=0),
        caches=any(step.caches for job in jobs for step in job.all_steps),
        computes=any(not step.keeps_values for job in jobs for step in job.all_steps),
    )
    chosen = budget.fit(bounds, needs, limit)
    if chosen.parsers < budget.useful(bounds, needs.sizes, needs.chunk_bytes).parsers:
        log.info("Lowered --workers to %d, to fit in %s.", chosen.parsers, show_size(limit))
    elif chosen.parsers == bounds.parsers < budget.most(machine.cores(), settings.workers, None, ()).parsers:
        log.info("Lowered --workers to %d, to fit in the limit on open files (ulimit -n).", chosen.parsers)
    elif chosen.parsers == bounds.parsers < (settings.workers or 0):
        log.info("Lowered --workers to %d: more would only compete for the cores.", chosen.parsers)
    return chosen
