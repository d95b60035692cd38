"""Gathers what budget.py needs to know from the settings, the machine and the plans."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from loader.contracts import MB, Destination
from loader.contracts.declared import driver_memory, engine_memory
from loader.contracts.plan import Output, TablePlan
from loader.contracts.settings import RunSettings
from loader.errors import ConfigError
from loader.runtime import fork_server
from loader.runtime.memory import budget, machine
from loader.runtime.memory.monitor import OWN_SHARE
from loader.support import ulimits
from loader.support.units import parse_size, show_size

log = logging.getLogger("loader")

_PRELOADED = 44 * MB  # the command, with what it has imported for its workers
_JOINING_ENGINE = 64 * MB  # With less, DuckDB cannot spill a join and a grouping in one statement.


def memory_limit(settings: RunSettings) -> int:
    usable = ulimits.usable_memory()
    if settings.memory_limit is not None:
        return parse_size(settings.memory_limit)
    # What this process holds is not free, and yet it counts against the limit.
    free = int(machine.free_memory() * 0.9) + (_PRELOADED if fork_server.running else OWN_SHARE)
    return min(free, usable or free)


def bounds_and_needs(settings: RunSettings, destinations: Sequence[Destination]) -> tuple[budget.Budget, budget.Needs]:
    given = settings.max_record_size, settings.chunk_size, settings.queue_size, settings.batch_size
    record, chunk, queue, batch = (None if size is None else parse_size(size) for size in given)
    if 0 in (record, chunk, queue, batch):
        raise ConfigError("A size must be more than 0.")
    needs = budget.Needs([d.embedded for d in destinations], (), 0, record, chunk, queue, batch)
    needs = replace(needs, driver_bytes=sum(map(driver_memory, destinations)))
    bounds = budget.most(machine.cores(), settings.workers, settings.writers, needs.embedded)
    return budget.within_open_files(bounds, ulimits.most_open_files()), needs


def _engine_memory(output: Output, destination: Destination) -> int:
    columns = output.stage.table.columns
    copies = not output.options.copies_stage or any(column.identity for column in columns)
    joins = destination.embedded and (output.options.mode == "merge" or bool(output.options.references))
    return max(engine_memory(destination, len(columns), copies), joins * _JOINING_ENGINE)


def with_plans(needs: budget.Needs, plans: Sequence[TablePlan], destinations: Sequence[Destination]) -> budget.Needs:
    jobs = [job for plan in plans for job in plan.jobs]
    outputs = [output for job in jobs for output in job.outputs]
    lookups = [
        len({step.number for step in job.all_steps if step.context.other} - {one.resumes for one in job.inputs})
        for job in jobs
    ]
    return replace(
        needs,
        sizes=[plan.size for plan in plans],
        reader_bytes=max((job.reader_bytes for job in jobs), default=0),
        sorts=any(one.resumes is not None for job in jobs for one in job.inputs),
        lookups=max(lookups, default=0),
        caches=any(step.caches for job in jobs for step in job.all_steps),
        computes=any(not step.keeps_values for job in jobs for step in job.all_steps),
        columns=sum(len(output.stage.columns) for output in outputs),
        engine_bytes=max((_engine_memory(output, destinations[output.target]) for output in outputs), default=0),
    )


def budget_for(bounds: budget.Budget, needs: budget.Needs, settings: RunSettings, limit: int) -> budget.Budget:
    chosen = budget.fit(bounds, needs, limit)
    if chosen.allowance.engine_bytes < needs.engine_bytes:
        least = budget.least_limit(bounds, needs) // MB
        log.warning("Unless it has few rows, the widest table needs --memory-limit %dM.", least)
    if chosen.parsers < budget.useful(bounds, needs.sizes, needs.chunk_bytes).parsers:
        log.info("Lowered --workers to %d, to fit in %s.", chosen.parsers, show_size(limit))
    elif chosen.parsers == bounds.parsers < budget.most(machine.cores(), settings.workers, None, ()).parsers:
        log.info("Lowered --workers to %d, to fit in the limit on open files (ulimit -n).", chosen.parsers)
    elif chosen.parsers == bounds.parsers < (settings.workers or 0):
        log.info("Lowered --workers to %d: more would only compete for the cores.", chosen.parsers)
    return chosen
