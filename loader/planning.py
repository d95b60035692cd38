"""Turns tables and their sources into the runtime's work."""

import codecs
import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from loader.catalog import Column, ColumnRules, Table, TableName
from loader.catalog.collations import codec_of
from loader.contracts import POSITION_COLUMN, STAGE_PREFIX, PublishOptions, Readable, RunContext, Source, Stage
from loader.errors import ConfigError
from loader.runtime.work import Job, Load, Output
from loader.settings import TableSettings
from loader.sources.database import DatabaseSource


def configured(table: Table, settings: TableSettings) -> Table:
    """The table with the user's code page and rules on its columns."""
    try:
        codecs.lookup(codec_of(settings.code_page))
    except LookupError:
        raise ConfigError(f"There is no code page {settings.code_page}.") from None
    rules = {table.column(name).name: given for name, given in settings.columns.items()}

    def column(found: Column) -> Column:
        own = rules.get(found.name, ColumnRules())
        own = replace(own, date_format=own.date_format or settings.date_format)
        return replace(found, code_page=found.code_page or settings.code_page, rules=own)

    return replace(table, columns=tuple(map(column, table.columns)))


def _stage(table: Table, name: str) -> Stage:
    columns = [column for column in table.writable if column.type.family != "other"]
    if any(column.identity for column in columns):
        columns.append(POSITION_COLUMN)
    return Stage(TableName(table.name.schema, name), table, tuple(columns))


def allowed_rejects(written: str | int) -> tuple[int, float]:
    """A count and a percentage, of which at most one is not zero."""
    if not (match := re.fullmatch(r"(\d+)|(\d+(?:\.\d+)?) ?%", str(written).strip())):
        raise ConfigError(f"max_rejects must be a count such as 10 or a percentage such as 1%, not {written}.")
    return int(match[1] or 0), float(match[2] or 0)


def _described(table: Table, settings: TableSettings) -> str:
    """Spelled so that a table reads the same from its script as from the target that it was made in."""
    shape = [
        [(c.name, str(c.type), c.nullable, c.type.uses_code_page and c.code_page) for c in table.writable],
        sorted(str(key.columns).lower() for key in table.unique_keys),
        sorted(str((key.columns, key.parent.key)).lower() for key in table.foreign_keys),
    ]
    digest = hashlib.sha256(repr(shape).lower().encode()).hexdigest()[:16]
    return f"{digest} {replace(settings, file=None, reject_dir=Path())}"


def plan(tables: Sequence[tuple[Table, Source, str, TableSettings]], context: RunContext) -> list[Load]:
    loads = []
    for number, (table, source, origin, settings) in enumerate(tables):
        table = configured(table, settings)
        count, percent = allowed_rejects(settings.max_rejects)
        output = Output(
            0, _stage(table, f"{STAGE_PREFIX}{context.id}_{number}"), PublishOptions(settings.fire_triggers)
        )
        job = Job(source, origin, table.writable, (output,), tolerant=bool(count or percent))
        file = settings.reject_dir / f"{quote(str(table.name).lower(), safe=' ')}.rejects.jsonl"
        loads.append(Load(str(table.name), (job,), source.size(), _described(table, settings), count, percent, file))
    return loads


def compared(load: Load, target: Readable) -> Load:
    """The load, followed by a pass over the table that it would have filled."""
    last = load.jobs[-1]
    stage = last.outputs[0].stage
    stage = replace(stage, table=replace(stage.table, foreign_keys=()))  # each table passes or fails alone
    ours = replace(last.outputs[0], stage=stage)
    theirs = replace(ours, stage=replace(stage, name=replace(stage.name, name=stage.name.name + "_held")))
    columns = tuple(replace(column, rules=ColumnRules()) for column in stage.table.writable if column in stage.columns)
    held = Job(DatabaseSource(target, stage.table.name), "the target", columns, (theirs,))
    jobs = (*load.jobs[:-1], replace(last, outputs=(ours,)), held)
    return replace(load, jobs=jobs, size=2 * load.size, reject_file=None, success="passed")
