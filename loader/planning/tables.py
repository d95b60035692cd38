"""Finds a sink's table and applies the user's settings to it: column rules, references, and how to publish it."""

import codecs
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from loader.catalog import Column, ColumnRules, ForeignKey, Table, TableName
from loader.catalog.collations import codec_of
from loader.catalog.tsql import parse_columns
from loader.contracts import POSITION_COLUMN, PublishOptions, Stage
from loader.contracts.plan import Output, Target
from loader.contracts.settings import TableSettings
from loader.errors import ConfigError
from loader.pipeline import Pipeline, Sink, naming
from loader.planning.references import with_references


def target_of(sink: Sink, targets: Sequence[Target]) -> int:
    return [target.destination for target in targets].index(sink.destination)


def table_of(sink: Sink, targets: Sequence[Target], arriving: Sequence[Column] = ()) -> Table | None:
    """The catalog's table, or else a new one with the sink's own columns or the arriving ones, if there are any."""
    catalog = targets[target_of(sink, targets)].catalog
    if sink.schema or catalog.matches(sink.table):
        return catalog.find(sink.table)
    columns = parse_columns(sink.columns or ()) or tuple(arriving)
    return Table(TableName.parse(sink.table), columns) if columns else None


def with_shared_references(pipeline: Pipeline, targets: Sequence[Target]) -> Pipeline:
    """A table that inherits the first table's references keeps only those for which it has the column."""
    sinks = list(pipeline.destinations)
    for number, sink in enumerate(sinks[1:], 1):
        if (references := sink.settings.references) and references == sinks[0].settings.references:
            table = table_of(sink, targets)
            names = {column.name.lower() for column in table.writable} if table else set()
            kept = {name: match for name, match in references.items() if name.lower() in names}
            sinks[number] = replace(sink, settings=replace(sink.settings, references=kept))
    return replace(pipeline, destinations=sinks)


def allowed_rejects(written: str | int) -> tuple[int, float]:
    """Returns a count and a percentage, of which at most one is not zero."""
    if not (match := re.fullmatch(r"(\d+)|(\d+(?:\.\d+)?) ?%", str(written).strip())):
        raise ConfigError(f"max_rejects must be a count such as 10 or a percentage such as 1%, not {written}.")
    return int(match[1] or 0), float(match[2] or 0)


def with_rules(columns: Iterable[Column], settings: TableSettings, code_page: int | None = None) -> tuple[Column, ...]:
    try:
        codecs.lookup(codec_of(settings.code_page))
    except LookupError as error:
        raise ConfigError(f"There is no code page {settings.code_page}.") from error
    for rules in (ColumnRules(settings.date_format, first_year=settings.first_year), *settings.columns.values()):
        if rules.date_format is not None or rules.first_year is not None:
            from loader.coercion.date_format import check_date_rules  # This imports pyarrow, which is slow.

            check_date_rules(rules)
    given = {name.lower(): rules for name, rules in settings.columns.items()}

    def ruled(column: Column) -> Column:
        rules = given.get(column.name.lower(), column.rules)
        if column.type.has_date:
            rules = replace(
                rules,
                date_format=rules.date_format or settings.date_format,
                first_year=rules.first_year or settings.first_year,
            )
        rules = replace(rules, **settings.remedies(column.name) | rules.remedies)
        if column.type.family == "binary" and not rules.binary_format:
            rules = replace(rules, binary_format=settings.binary_format)
        return replace(column, code_page=column.code_page or code_page or settings.code_page, rules=rules)

    return tuple(map(ruled, columns))


def _update_columns(table: Table, settings: TableSettings) -> tuple[str, ...] | None:
    if settings.update_columns is None or settings.mode != "merge":
        return None
    columns = list(map(table.column, settings.update_columns))
    for column in columns:
        if column.identity or not column.writable or (column.name,) == table.primary_key:
            raise ConfigError(f"update_columns names {column.name}, which a merge never changes.")
    return tuple(column.name for column in columns)


def _natural_key(table: Table, settings: TableSettings) -> Sequence[str]:
    with naming("natural_key"):
        key = [table.column(name).name for name in settings.natural_key] or table.primary_key
    if settings.mode == "merge" and not key:
        raise ConfigError(f"{table.name} has no primary key, so merging needs natural_key.")
    return key


def _borrowed(table: Table, keys: Sequence[ForeignKey]) -> list[ForeignKey]:
    """Those of another table's foreign keys that are on columns for which this table has none."""
    own = {name.lower() for key in table.foreign_keys for name in key.columns}
    spelled = {column.name.lower(): column.name for column in table.columns}
    lacking = (key for key in keys if own.isdisjoint(map(str.lower, key.columns)))
    return [replace(key, columns=tuple(spelled.get(name.lower(), name) for name in key.columns)) for key in lacking]


def output_for(
    sink: Sink, table: Table, stage: TableName, targets: Sequence[Target], first_keys: Sequence[ForeignKey]
) -> Output:
    """The output that fills this table through a stage of this name.

    `first_keys` are the foreign keys of the pipeline's first table. A copy of that table may have none of its own,
    and these then name the parents of its references.
    """
    target = target_of(sink, targets)
    settings, catalog = sink.settings, targets[target].catalog
    if table.unusable:
        raise ConfigError(f"{table.name} cannot be loaded: {table.unusable}.")
    table = replace(table, columns=with_rules(table.columns, settings, catalog.code_page))
    with_keys = replace(table, foreign_keys=(*table.foreign_keys, *_borrowed(table, first_keys)))
    columns, references = with_references(with_keys, settings.references, catalog)
    options = PublishOptions(
        fire_triggers=settings.fire_triggers,
        mode=settings.mode,
        natural_key=tuple(_natural_key(table, settings)),
        keep_last=settings.on_duplicate == "keep_last",
        delete_missing=settings.deletes_rows,
        newer=settings.update_if_newer and table.column(settings.update_if_newer).name,
        update_columns=_update_columns(table, settings),
        references=tuple(references),
        orphans=settings.orphans if table.foreign_keys or references else "fail",
    )
    wanted = with_rules(columns, settings, catalog.code_page)
    staged = tuple(column for column in wanted if column.type.family != "other")
    picks_rows = options.mode == "merge" or references or options.keep_last or options.orphans != "fail"
    if picks_rows or any(column.identity for column in table.columns):
        staged += (POSITION_COLUMN,)  # Publishing then needs to know the order of the rows.
    parent_keys = frozenset(name for reference in references for name in reference.from_source)
    staging = Stage(stage, table, staged, natural_key=options.natural_key, parent_keys=parent_keys)
    return Output(target, staging, options, wanted=wanted, name=f"{sink.destination.name}:{table.name}")
