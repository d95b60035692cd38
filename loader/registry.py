"""A configuration and a catalog, joined into the tables that can be loaded."""

import logging
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Literal

from loader import planning
from loader.cache import read_cache
from loader.cancellation import CancellationToken
from loader.catalog import Catalog, Table
from loader.catalog.tsql import read_scripts
from loader.contracts import Destination, Readable, RunContext
from loader.destinations.address import destination_for
from loader.destinations.audit import Comparison, KeyCheck
from loader.errors import ConfigError, suggest
from loader.results import PipelineResult, RunResult
from loader.runtime.run import Run, Target, Watcher
from loader.runtime.work import Load
from loader.settings import Settings, TableSettings
from loader.sources.json_file import JsonSource

log = logging.getLogger("loader")

Purpose = Literal["load", "check", "verify"]


@dataclass(frozen=True)
class Entry:
    table: Table
    settings: TableSettings
    file: Path | None


class Registry:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.destination = destination_for(settings.target)

    @cached_property
    def scripts(self) -> Catalog:
        return read_scripts(self.settings.schema) if self.settings.schema else Catalog()

    def catalog(self) -> Catalog:
        """The tables of the scripts and the target together. The target is only read."""
        context = RunContext("", Path(tempfile.gettempdir()), read_only=True)
        with closing(self.destination.open(context)) as session:
            return session.catalog(self.scripts)

    def offline_catalog(self) -> Catalog:
        """The scripts' tables. Only when there are no scripts is the target asked."""
        return self.scripts if self.scripts.tables else self.catalog()

    def entries(self, catalog: Catalog, patterns: Sequence[str] = ()) -> list[Entry]:
        """The tables that these names or patterns choose. With none, all tables."""
        if not catalog.tables:
            raise ConfigError(f"{self.destination.name} has no tables. Give --schema a T-SQL script that defines them.")
        own = {catalog.find(name).name: settings for name, settings in self.settings.tables.items()}
        cache = read_cache(self.settings.cache_dir, catalog)
        named = {settings.file.resolve() for settings in own.values() if settings.file}
        for file in cache.strays if not patterns else ():
            if file.resolve() not in named:
                near = suggest(file.name.partition(".json")[0], (str(table.name) for table in catalog))
                log.warning("%s matches no table, and is not loaded.%s", file, near)
        entries = []
        for table in _choose(catalog, patterns):
            settings = own.get(table.name) or self.settings.for_other_tables()
            if settings.file and not settings.file.is_file():
                raise ConfigError(f"There is no file {settings.file}, which the config names for {table.name}.")
            entries.append(Entry(table, settings, settings.file or cache.files.get(table.name)))
        return entries

    def execute(
        self,
        patterns: Sequence[str] = (),
        purpose: Purpose = "load",
        watch: Watcher | None = None,
        cancel: CancellationToken | None = None,
    ) -> RunResult:
        left_alone: list[PipelineResult] = []

        def plan(catalogs: Sequence[Catalog], context: RunContext) -> list[Load]:
            entries = self.entries(catalogs[0], patterns)
            self._require_files(entries, patterns)
            left_alone[:] = [
                PipelineResult(True, name=str(e.table.name), status="no file") for e in entries if not e.file
            ]
            loads = planning.plan(
                [(e.table, JsonSource(e.file), e.file.name, e.settings) for e in entries if e.file], context
            )
            if purpose == "verify":
                assert isinstance(self.destination, Readable)
                return [planning.compared(load, self.destination) for load in loads]
            return [replace(load, success="passed") for load in loads] if purpose == "check" else loads

        target, settings = Target(self.destination, self.scripts), self.settings
        if purpose != "load":
            catalog = self.catalog() if purpose == "verify" else self.offline_catalog()
            destination: Destination = Comparison(catalog.loses) if purpose == "verify" else KeyCheck()
            target, settings = (
                Target(destination, replace(catalog, warnings=[])),
                replace(settings, skip_unchanged=False),
            )
        result = Run([target], plan, settings, watch, cancel).execute()
        result.tables = sorted(result.tables + left_alone, key=lambda table: table.name.lower())
        return result

    def _require_files(self, entries: Sequence[Entry], patterns: Sequence[str]) -> None:
        if not any(entry.file for entry in entries):
            raise ConfigError(
                f"{self.settings.cache_dir} has no file for {', '.join(patterns) or 'any table'}. It should hold "
                f"files such as {entries[0].table.name.name.lower()}.json.zstd; --cache-dir names another folder."
            )


def _choose(catalog: Catalog, patterns: Sequence[str]) -> list[Table]:
    chosen = {} if patterns else dict(catalog.tables)
    for pattern in patterns:
        glob = pattern.lower().replace("[", "[[]")  # in T-SQL, brackets are no wildcard
        found = [
            table
            for table in (catalog if set("*?") & set(pattern) else ())
            if fnmatchcase(table.name.name.lower(), glob) or fnmatchcase(table.name.qualified.lower(), glob)
        ]
        chosen.update((table.name, table) for table in found or [catalog.find(pattern)])
    return list(chosen.values())
