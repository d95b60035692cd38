"""Previews and describes the configured sources, whether or not their tables exist."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from loader.catalog import Catalog, Table, TableName
from loader.catalog.choice import is_pattern, matches
from loader.catalog.copying import with_parents_among
from loader.catalog.ddl import definition
from loader.catalog.graph import parents_first, parents_of
from loader.config.definitions import Definer
from loader.config.registry import Registry
from loader.contracts.plan import Target
from loader.contracts.settings import Settings
from loader.destinations.memory import MemoryDestination
from loader.errors import ConfigError, TargetError
from loader.execution.execute import execute
from loader.planning.purposes import Preview
from loader.plugins.base import PREVIEW_ROWS
from loader.results import RunResult
from loader.sources.cache import read_cache, split_name
from loader.sources.inference import NoRecords
from loader.support.urls import Url

log = logging.getLogger("loader")


def script_of(tables: Sequence[Table]) -> str:
    return "".join(f"{definition(table)}GO\n" for table in tables)


def _with_every_source(
    settings: Settings, folder: Path, known: Catalog, asked: Sequence[str]
) -> tuple[Registry, Catalog]:
    """Adds a table without columns for each entity, entry and cache file that has none."""
    registry = Registry(settings, folder)
    catalog = registry.table_entries.completed(known)
    for name in settings.tables:
        if not (is_pattern(name) or catalog.matches(name)):
            catalog.add(Table(TableName.parse(name), ()))
    files = read_cache(settings.cache_dir, catalog, bool(settings.source.get("path"))).unmatched
    if isinstance(settings.cache_dir, Url) and not files:  # A server without a listing must be asked by name.
        names = [TableName.parse(name) for name in asked if not (is_pattern(name) or catalog.matches(name))]
        files = list(read_cache(settings.cache_dir, Catalog({n: Table(n, ()) for n in names})).files.values())
    for file in files:
        if not registry.table_entries.mention(file) and (parts := split_name(file)):
            catalog.add(Table(TableName.parse(parts[0]), ()))
    # A table that only the schema or the target has may be excluded too.
    exclude = [pattern for pattern in settings.exclude if any(matches(name, pattern) for name in catalog.tables)]
    registry.settings = replace(settings, exclude=exclude)
    return registry, catalog


def infer(settings: Settings, folder: Path, patterns: Sequence[str]) -> list[Table]:
    """A table for the rows of each chosen source, as they are read. It looks at neither the schema nor the target."""
    registry, catalog = _with_every_source(replace(settings, schema=None), folder, Catalog(), patterns)
    entries = [entry for entry in registry.chosen(catalog, patterns) if entry.source] if catalog.tables else []
    if not entries:
        raise ConfigError(
            f"Neither the config nor {settings.cache_dir} has a source for {', '.join(patterns) or 'any table'}."
        )
    definer, tables = Definer(settings.timeout), []
    for entry in sorted(entries, key=lambda entry: entry.table.name.key):
        try:
            tables += [definer.as_read(entry.table.name, [entry.source], entry.settings)] if entry.source else []
        except NoRecords as error:
            if len(entries) == 1:
                raise
            log.warning("%s It is left out.", error)
    ordered = parents_first(parents_of(tables))  # A server needs a parent before it can add a key to it.
    known = {table.name: table for table in tables}
    by_name = {table.name: with_parents_among(table, known) for table in tables}
    return [by_name[name] for name in ordered]


def preview(settings: Settings, folder: Path, name: str, count: int | None) -> tuple[RunResult, MemoryDestination]:
    """A table that nothing defines is shown in types that fit the first records."""
    if settings.schema and not settings.schema.exists():
        log.warning("There is no %s, so the rows are shown without it.", settings.schema)
        settings = replace(settings, schema=None)
    count, memory, known = count or PREVIEW_ROWS, MemoryDestination(), _known(Registry(settings, folder), name)
    registry, catalog = _with_every_source(settings, folder, known, [name])
    entry = registry.chosen(catalog, [catalog.find(name).name.qualified])[0]  # with_parents lists the parents after it
    [pipeline] = registry.pipelines([entry], [name])
    if entry.table.name not in known.tables:
        _, source = Definer(settings.timeout, sample=count, widens=True).as_delivered(pipeline, entry.table.name)
        sink = pipeline.destinations[0]
        keyless = replace(sink.settings, mode="replace", natural_key=[], update_if_newer=None, references={})
        keyless = replace(keyless, update_columns=None)
        pipeline = replace(pipeline, source=source, destinations=[replace(sink, settings=keyless)])
    run = execute(lambda _: [pipeline], [Target(memory, known)], Preview(memory), replace(settings, limit=count))
    return run, memory


def _known(registry: Registry, name: str) -> Catalog:
    """The target is asked only if the schema lacks the table."""
    if registry.scripts.matches(name):
        return registry.scripts
    try:
        return registry.catalog()
    except TargetError as error:
        log.warning("The target cannot be read, so the types are taken from the source: %s", error)
        return registry.scripts
