"""Chooses the tables of a run from the settings and the cache folder, and runs each command on them."""

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from loader.catalog import Catalog, Table, TableName
from loader.catalog.choice import choose, excluded, is_pattern
from loader.catalog.tsql import read_scripts
from loader.config import load_settings, new_tables, user_modules
from loader.config.assembly import Assembler
from loader.config.patterns import TableEntries
from loader.config.pipelines import PipelineMaker
from loader.contracts import Source
from loader.contracts.declared import runs_always
from loader.contracts.guards import Guards
from loader.contracts.plan import Target
from loader.contracts.settings import Settings, TableEntry, TableSettings
from loader.destinations.address import destination_for
from loader.errors import ConfigError, DataError, LoaderError, MissingDatabase, suggest
from loader.execution.execute import each_result, execute
from loader.execution.inputs import live_catalog, targets_of
from loader.pipeline import Pipeline, Sink, naming
from loader.planning import purposes
from loader.planning.guarding import lacking_files
from loader.plugins.configured import check_file_defaults, names_its_input, parts_of
from loader.results import PipelineResult, RunResult
from loader.runtime.memory.outside import OutsidePeak
from loader.runtime.run import Watcher
from loader.sources import fastlane
from loader.sources.cache import SUFFIXES, read_cache
from loader.sources.manifest import as_extracted, check_schema, checked_file, read_manifest, with_digest
from loader.support.cancellation import CancellationToken, awaited
from loader.support.urls import Location

if TYPE_CHECKING:
    from loader.destinations.memory import MemoryDestination

log = logging.getLogger("loader")

Purpose = Literal["load", "check", "verify"]


@dataclass(frozen=True)
class Entry:
    """A chosen table. Unless it has a source, it is listed but gets no pipeline."""

    table: Table
    settings: TableEntry
    source: Source | None
    warnings: Sequence[str] = ()  # about the choice of its file


def _names_a_target(entry: TableEntry) -> bool:
    return any("target" in sink for sink in entry.sinks)


def _fills(sink: dict[str, Any], names: set[TableName], catalog: Catalog) -> bool:
    """Whether this item of `also` is one of these tables in the main target."""
    return "target" not in sink and any(table.name in names for table in catalog.matches(str(sink.get("table", ""))))


class Registry:
    def __init__(self, settings: Settings, folder: Path = Path()) -> None:
        """`folder` holds the files and Python modules that the settings name."""
        self.settings, self.folder = settings, folder
        self.destination = destination_for(settings.target)
        self.table_entries = TableEntries(settings, folder)
        check_file_defaults(settings.source)
        if settings.tables or settings.extract:
            user_modules.add_folder(folder)

    @classmethod
    def from_config(cls, path: str | os.PathLike[str] | None = None, **overrides: Any) -> "Registry":
        """`overrides` are config keys, and override the file as flags do."""
        file = None if path is None else Path(path)
        return cls(load_settings(file, **overrides), file.parent if file else Path())

    def tables(self) -> list[str]:
        """The names of the tables that have a source."""
        return sorted((str(e.table.name) for e in self.entries(self.offline_catalog()) if e.source), key=str.lower)

    def pipeline(self, name: str) -> Pipeline:
        known = self.offline_catalog()
        chosen = [(table := self.table_entries.completed(known).find(name)).name.qualified]
        new = new_tables.define(self, known, chosen, None)
        if error := new.failures.get(table.name):
            raise error
        [pipeline] = self.pipelines(self.entries(known, chosen)[:1], [name])  # with_parents lists the parents after it
        first, *others = pipeline.destinations
        schema = Catalog(self.scripts.tables | new.defined.tables) if new.defined.tables else first.schema
        return replace(pipeline, destinations=[replace(first, schema=schema), *others])

    def preview(self, name: str, limit: int | None = None) -> "MemoryDestination":
        """The first rows of a table's source, typed and transformed. The table need not exist. Raises any failure."""
        from loader.config import exploring  # It imports pyarrow, which a plain load does not need.

        run, memory = exploring.preview(self.settings, self.folder, name, limit)
        if error := run.error or next((table.error for table in run.tables if table.error), None):
            raise error
        return memory

    def infer(self, tables: Sequence[str] = ()) -> str:
        """A T-SQL script with a table for each of these sources, or for all. `tables` may hold names or patterns."""
        from loader.config import exploring

        names = [tables] if isinstance(tables, str) else tables
        return exploring.script_of(exploring.infer(self.settings, self.folder, names))

    def run(self, name: str, cancel: CancellationToken | None = None) -> PipelineResult:
        if is_pattern(name):
            raise ConfigError("run() takes one table's name. For a pattern, use run_all().")
        results, wanted = self.run_all([name], cancel), TableName.parse(name).key
        # The results may include those of its parents, and `name` may leave out the schema.
        return max(results, key=lambda r: ((found := TableName.parse(r.name).key) == wanted, found[1] == wanted[1]))

    def run_all(self, tables: Sequence[str] = (), cancel: CancellationToken | None = None) -> list[PipelineResult]:
        """One result for each table that has a source. `tables` may hold names or patterns."""
        run = self.execute(tables, cancel=cancel)
        run.tables = [table for table in run.tables if table.status != "no file"]
        return each_result(run, tables or [str(table.name) for table in self.scripts] or [self.destination.name])

    async def run_async(self, name: str, cancel: CancellationToken | None = None) -> PipelineResult:
        return await awaited(lambda token: self.run(name, token), cancel)

    async def run_all_async(
        self, tables: Sequence[str] = (), cancel: CancellationToken | None = None
    ) -> list[PipelineResult]:
        return await awaited(lambda token: self.run_all(tables, token), cancel)

    @cached_property
    def scripts(self) -> Catalog:
        return read_scripts(self.settings.schema) if self.settings.schema else Catalog()

    @cached_property
    def _assembler(self) -> Assembler:
        return Assembler(self.folder, self.destination, self.scripts, self.settings.source)

    @cached_property
    def _tables(self) -> PipelineMaker:
        return PipelineMaker(self.settings, self._assembler, self.destination, self.scripts)

    def catalog(self) -> Catalog:
        """The tables of the schema and the target together. The target is only read."""
        return live_catalog(Target(self.destination, self.scripts), self.settings.timeout)

    def offline_catalog(self) -> Catalog:
        """The schema's tables. The target is asked only if there is no schema, or a pattern's source offers others."""
        if self.table_entries.lacking(self.scripts):
            with suppress(MissingDatabase):  # The run may be about to create it.
                return self.catalog()
            return self.scripts
        return self.scripts if self.scripts.tables else self.catalog()

    def defined_catalog(self, patterns: Sequence[str] = ()) -> Catalog:
        """The offline catalog, with those of the chosen tables that a load would define from their sources."""
        new = new_tables.define(self, known := self.offline_catalog(), patterns, None)
        for error in new.failures.values():
            raise error
        return replace(known, tables=known.tables | new.defined.tables)

    def entries(self, catalog: Catalog, patterns: Sequence[str] = ()) -> list[Entry]:
        """The tables that these names or patterns choose. With none, all tables. Excluded ones are left out."""
        entries, unmatched = self._entries(catalog := self.table_entries.completed(catalog), patterns)
        self.table_entries.refuse_unmatched(catalog)
        for file in unmatched if not patterns else ():
            if not self.table_entries.mention(file):
                near = suggest(file.name.partition(".")[0], (str(table.name) for table in catalog))
                log.warning("%s matches no table, and is not loaded.%s", file, near)
        return entries

    def chosen(self, catalog: Catalog, patterns: Sequence[str]) -> list[Entry]:
        """As `entries`, but it neither warns of unmatched files nor refuses unmatched patterns."""
        return self._entries(self.table_entries.completed(catalog), patterns)[0]

    def _entries(self, catalog: Catalog, patterns: Sequence[str]) -> tuple[list[Entry], list[Location]]:
        """Returns the chosen entries, and the files that match no table."""
        if not catalog.tables:
            raise ConfigError(
                f"{self.destination.name} has no tables. Give --schema a T-SQL script that defines them; "
                "python -m loader infer FILE writes one."
            )
        own, left_out = self.table_entries.of(catalog), excluded(catalog, self.settings.exclude)
        cache = read_cache(self.settings.cache_dir, catalog)
        manifest = read_manifest(self.settings.cache_dir)
        check_schema(self.settings.cache_dir, manifest, self.settings.schema)
        entries, listed_tables = [], manifest.by_table
        for table in choose(catalog, patterns, self.settings.with_parents, self.settings.exclude):
            settings = own[table.name]
            settings = replace(settings, also=[sink for sink in settings.also if not _fills(sink, left_out, catalog)])
            path = settings.file or cache.files.get(table.name)
            is_cached = not (settings.file or any(map(names_its_input, parts_of(settings.source))))
            with naming(table.name):
                if listed := listed_tables.get(table.name) if is_cached else None:
                    path = checked_file(self.settings.cache_dir, listed)
                    settings = as_extracted(settings, listed)
                source = self._tables.source(str(table.name), settings, path)
            source = with_digest(source, listed) if source and listed else source
            warnings = [warning for file, warning in cache.warnings.items() if file == path]
            entries.append(Entry(table, settings, source, warnings))
        matched = {listed.file for name, listed in listed_tables.items() if name in catalog.tables}
        return entries, [file for file in cache.unmatched if file.name not in matched]

    def _guards(self) -> dict[TableName, Guards]:
        """The guards of every table, whether or not it has a file. Excluded tables and errors tables have none."""
        run, catalog = self.settings, self.table_entries.completed(self.catalog())
        entries = self.table_entries.of(catalog)
        own: dict[TableName, TableSettings] = {**entries}
        unguarded = excluded(catalog, run.exclude)
        for name, entry in entries.items():
            pipeline = self._tables.outline(str(name), entry)
            for sink in pipeline.sinks[1:]:
                for table in catalog.matches(sink.table):
                    own[table.name] = sink.settings
                    unguarded |= set() if sink in pipeline.destinations else {table.name}
        limited = run.limit is not None
        return {name: one.guards(run.ignore_guards, limited) for name, one in own.items() if name not in unguarded}

    def pipelines(self, entries: Sequence[Entry], patterns: Sequence[str] = ()) -> list[Pipeline]:
        if not any(entry.source for entry in entries):
            chosen = Catalog({entry.table.name: entry.table for entry in entries if patterns})
            for name, settings in self.settings.tables.items():
                if sink := next((one for one in settings.also if _fills(one, set(chosen.tables), chosen)), None):
                    raise ConfigError(f"{sink['table']} is filled by the `also` of {name}. Choose {name} instead.")
            raise ConfigError(
                f"{self.settings.cache_dir} has no file for {', '.join(patterns) or 'any table'}. It should hold "
                f"files such as {entries[0].table.name.name.lower()}{SUFFIXES[0]}; --cache-dir names another folder."
            )
        return [
            replace(self._tables.pipeline(str(entry.table.name), entry.settings, entry.source), warnings=entry.warnings)
            for entry in entries
            if entry.source
        ]

    def _targets(self, patterns: Sequence[str]) -> list[Target]:
        """The main target, and any other that the chosen tables fill."""
        entries = {name: entry for name, entry in self.settings.tables.items() if _names_a_target(entry)}
        if entries:
            # A mistake here is found again by planning. The target may also be empty, or missing, until the run starts.
            with suppress(LoaderError):
                catalog = self.scripts if all(map(self.scripts.matches, self.settings.tables)) else self.catalog()
                chosen = self.chosen(catalog, patterns)
                entries = {str(e.table.name): e.settings for e in chosen if e.source and _names_a_target(e.settings)}
        sinks = [sink for name, entry in entries.items() for sink in self._tables.outline(name, entry).sinks]
        return targets_of([Sink(self.destination, "", schema=self.scripts), *sinks])

    def execute(
        self,
        patterns: Sequence[str] = (),
        purpose: Purpose = "load",
        watch: Watcher | None = None,
        cancel: CancellationToken | None = None,
        owns_process: bool = False,
    ) -> RunResult:
        """Loads, checks or verifies the chosen tables. The command line calls this."""
        self.table_entries = TableEntries(self.settings, self.folder)  # A source may offer other tables by now.
        check = purposes.Check(reads_targets=not self.scripts.tables)
        chosen = {"load": purposes.Load(), "check": check, "verify": purposes.Verify()}[purpose]
        return self._execute(patterns, chosen, watch, cancel, owns_process)

    def rebuild(
        self,
        cancel: CancellationToken | None = None,
        *,
        undo: bool = False,
        adopt: bool = False,
        discard_extra: bool = False,
        watch: Watcher | None = None,
        owns_process: bool = False,
    ) -> RunResult:
        """Builds a whole new database beside the target, checks it and swaps it in. `undo` swaps the last one back."""
        from loader.rebuild.rebuild import rebuild  # No other command needs to pay for importing it.

        def fill(settings: Settings) -> tuple[RunResult, Callable[[], dict[TableName, Guards]]]:
            new = Registry(settings, self.folder)
            with outside.paused():
                return new._execute((), purposes.Build(), watch, cancel, owns_process), new._guards

        with OutsidePeak(owns_process) as outside:
            run = rebuild(self.settings, self.folder, fill, cancel or CancellationToken(), undo, adopt, discard_extra)
        return replace(run, peak_memory=max(run.peak_memory, outside.peak))

    def extract(
        self,
        tables: Sequence[str] = (),
        cancel: CancellationToken | None = None,
        *,
        source: str | os.PathLike[str] | None = None,
        where: Sequence[str] = (),
        watch: Watcher | None = None,
        owns_process: bool = False,
    ) -> RunResult:
        """Writes the cache from a database or another cache. Each of `where` is written as "TABLE: condition"."""
        from loader.config.extracting import order_for  # No other command needs to pay for importing these.
        from loader.extract.extract import extract

        names, conditions = ([given] if isinstance(given, str) else given for given in (tables, where))
        make = Assembler(
            self.folder, self.destination, Catalog(), self.settings.source
        )  # The schema may not exist yet.
        order = order_for(self.settings, self.folder, make, names, os.fspath(source or ""), conditions)
        return extract(order, cancel or CancellationToken(), watch, owns_process)

    def _execute(
        self,
        patterns: Sequence[str],
        purpose: purposes.Purpose,
        watch: Watcher | None,
        cancel: CancellationToken | None,
        owns_process: bool,
    ) -> RunResult:
        fastlane.warn_if_missing()
        try:
            is_extended = bool(self.table_entries.lacking(self.scripts))
            known = self.offline_catalog() if is_extended else self.scripts
            new = new_tables.define(self, known, patterns, cancel)
        except ConfigError:
            raise
        except LoaderError as error:
            return RunResult(error=error)
        targets, without_source = self._targets(patterns), list[PipelineResult]()
        if is_extended and isinstance(purpose, purposes.Check):  # The target has been read, if it exists.
            purpose, targets[0] = purposes.Check(reads_targets=False), replace(targets[0], catalog=known)
        targets[0].catalog.tables.update(new.defined.tables)
        scripts = (self.settings.before, self.settings.after) if purpose.writes else ([], [])
        before, after = ([self._assembler.script(one) for one in described] for described in scripts)

        def pipelines_for(catalog: Catalog) -> list[Pipeline]:
            entries = self.entries(catalog, patterns)
            undefined = [entry.table.name for entry in entries if entry.table.name not in catalog.tables]
            entries = [entry for entry in entries if entry.table.name not in undefined]
            pipelines = self.pipelines(entries, patterns)
            required = [e.table for e in entries if e.settings.strict and not (e.source or e.settings.optional)]
            filled = [sink.table for p in pipelines for sink in p.sinks if sink.destination == self.destination]
            lacking = [] if isinstance(purpose, purposes.Verify) else lacking_files(required, filled, catalog)
            without_source[:] = [self._without_source(e.table, e.table in lacking) for e in entries if not e.source]
            without_source.extend(_not_loaded(name, new.failures.get(name)) for name in undefined)
            if lacking or new.failures:  # As after any other failed table, only these scripts are run.
                after[:] = filter(runs_always, after)
            return pipelines

        result = execute(pipelines_for, targets, purpose, self.settings, before, after, cancel, watch, owns_process)
        result.tables = sorted(result.tables + without_source, key=lambda table: table.name.lower())
        return result

    def _without_source(self, table: Table, fails: bool) -> PipelineResult:
        if not fails:
            return _not_loaded(table.name, None)
        error = DataError(
            f"strict is set, and {self.settings.cache_dir.absolute()} has no file for it, such as "
            f"{table.name.name.lower()}{SUFFIXES[0]}. If it needs none, set optional = true for it, or exclude it."
        )
        return _not_loaded(table.name, error)


def _not_loaded(table: TableName, error: LoaderError | None) -> PipelineResult:
    return PipelineResult(not error, error=error, name=str(table), status="failed" if error else "no file")
