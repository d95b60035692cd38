"""A load as `check` and `verify` run it."""

from dataclasses import replace
from typing import TypeVar

from loader.catalog import ColumnRules
from loader.contracts import REJECTS_SUFFIX, Destination, PublishOptions, Readable
from loader.planning.blueprint import Blueprint
from loader.runtime.work import Job, Load
from loader.sources.database import DatabaseSource

Plan = TypeVar("Plan", bound=Blueprint)


def redirected(pipeline: Plan, destination: Destination) -> Plan:
    """With one table and no scripts. Rows that would have gone to an `errors` table are dropped."""
    steps = [replace(step, errors=None, quiet=step.errors is not None) for step in pipeline.steps]
    sink = replace(pipeline.destinations[0], destination=destination, schema=None)
    return replace(pipeline, transforms=steps, destinations=[sink], before=(), after=())


def checked(load: Load) -> Load:
    """The rows that a real load refused may be waiting to be mended, so their file is left alone."""
    file = load.reject_file
    file = file and file.with_name(f"{file.name.removesuffix(REJECTS_SUFFIX)}.check{REJECTS_SUFFIX}")
    return replace(load, success="passed", settings="", reject_file=file)


def compared(load: Load, target: Readable) -> Load:
    """The load, followed by a pass over the table that it would have filled."""
    last = load.jobs[-1]
    output = last.outputs[0]
    table = replace(output.stage.table, foreign_keys=())  # each table passes or fails alone
    columns = tuple(column for column in output.stage.columns if column in table.columns)
    ours = replace(output, stage=replace(output.stage, table=table, columns=columns), options=PublishOptions())
    name = replace(ours.stage.name, name=ours.stage.name.name + "_held")
    theirs = replace(ours, stage=replace(ours.stage, name=name), arriving=None, links=())
    plain = tuple(replace(column, rules=ColumnRules()) for column in table.writable if column.type.family != "other")
    held = Job(DatabaseSource(target, table.name), "the target", plain, (theirs,))
    jobs = (*load.jobs[:-1], replace(last, outputs=(ours,)), held)
    return replace(checked(load), jobs=jobs, size=2 * load.size, reject_file=None)
