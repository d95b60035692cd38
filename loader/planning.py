"""Turns tables and their sources into the runtime's work."""

import codecs
from collections.abc import Sequence
from dataclasses import replace

from loader.catalog import Column, ColumnRules, Table, TableName
from loader.catalog.collations import codec_of
from loader.catalog.graph import groups, parents_of
from loader.contracts import POSITION_COLUMN, STAGE_PREFIX, PublishOptions, RunContext, Source, Stage
from loader.errors import ConfigError
from loader.runtime.work import Group, Job, Load, Output
from loader.settings import TableSettings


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


def plan(tables: Sequence[tuple[Table, Source, str, TableSettings]], context: RunContext) -> list[Group]:
    loads = {}
    for number, (table, source, origin, settings) in enumerate(tables):
        table = configured(table, settings)
        stage = _stage(table, f"{STAGE_PREFIX}{context.id}_{number}")
        job = Job(source, origin, table.writable, (Output(0, stage, PublishOptions(settings.fire_triggers)),))
        loads[table.name] = Load(str(table.name), (job,), source.size())
    return [[loads[name] for name in group] for group in groups(parents_of(table for table, *_ in tables))]
