"""Refuses pipelines that would run without an error and yet leave the wrong rows."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from loader.catalog import Table, TableName
from loader.contracts import Destination, Readable
from loader.contracts.declared import dialect_of, ends_transaction
from loader.contracts.plan import Target
from loader.destinations.duckdb import DuckDB
from loader.errors import ConfigError
from loader.pipeline import Pipeline, naming
from loader.planning.tables import allowed_rejects, table_of, target_of
from loader.scripts import SqlScript
from loader.sources.database import DatabaseSource

_NAME = r'(?:"[^"]+"|\[[^\]]+\]|\w+)'
_TABLE = rf"{_NAME}(?:\s*\.\s*{_NAME})*"
_TABLE_LIST = re.compile(
    rf"\b(?:FROM|JOIN|TABLE)\s+(?:ONLY\s+)?((?:{_TABLE}(?:\s+AS)?(?:\s+{_NAME})?\s*,\s*)*{_TABLE})", re.I
)


def refuse_unsafe_scripts(pipeline: Pipeline) -> None:
    dialect = dialect_of(pipeline.destinations[0].destination)
    for script in (*pipeline.before, *pipeline.after):
        if isinstance(script, SqlScript) and dialect:
            script.check_for_table(dialect)
        elif ends_transaction(script):
            raise ConfigError(
                f"{script.name} runs inside the table's transaction, so it must not COMMIT or ROLLBACK. "
                "Take that out, or put the script around the whole run."
            )


def refuse_unsafe_deletes(pipeline: Pipeline) -> None:
    """With delete_missing, a merge would mistake a row that failed for one that the source no longer has."""
    for sink in (sink for sink in pipeline.sinks if sink.settings.deletes_rows):
        # The first table's max_rejects applies to the whole pipeline.
        if any(any(allowed_rejects(s.settings.max_rejects)) for s in (pipeline.destinations[0], sink)):
            raise ConfigError(
                f"{sink.table}: with delete_missing, a refused row would be deleted. Set max_rejects to 0."
            )
        if (
            sink in pipeline.destinations
            and any(step.errors for step in pipeline.steps_to(sink))
            and not pipeline.drops_failures
        ):
            raise ConfigError(
                "with delete_missing, a row that goes to errors would be deleted. Leave out one of the two."
            )


def refuse_unwritable_tables(pipeline: Pipeline, targets: Sequence[Target]) -> None:
    for sink in pipeline.sinks:
        table = table_of(sink, targets)
        if table and table.unwritable:
            raise ConfigError(f"{table.name} cannot be loaded: {table.unwritable}.")
        if table and table.irreplaceable and sink.settings.mode == "replace":
            raise ConfigError(f"{table.name} cannot be replaced: {table.irreplaceable}.")


def refuse_conflicts(pipelines: Sequence[Pipeline], targets: Sequence[Target]) -> None:
    """No two sinks of a run may write the same rows, and no source may read rows that the run replaces."""
    fillers: dict[tuple[int, TableName], tuple[Pipeline, Table]] = {}
    claims = [_Claims() for _ in targets]
    for pipeline in pipelines:
        for sink in pipeline.sinks:
            target, table = target_of(sink, targets), table_of(sink, targets) or Table(TableName.parse(sink.table), ())
            with naming(pipeline.name):
                claims[target].add(table)
            fillers[target, table.name] = pipeline, table
    for reader in pipelines:
        for number, destination in enumerate(one.destination for one in targets):
            for name in _tables_read([*reader.own_sources, *reader.second_sources], destination):
                if filler := fillers.get((number, name)):
                    _refuse_stale_read(reader, *filler, destination)


class _Claims:
    """The tables of one target that the run fills."""

    def __init__(self) -> None:
        self._tables: dict[TableName, Table] = {}
        self._partitions: dict[TableName, Table] = {}  # For a partitioned table, the first of its parts that is filled.

    def add(self, table: Table) -> None:
        if table.name in self._tables:
            raise ConfigError(
                f"{table.name} is loaded twice in one run. "
                "Only the steps of one pipeline may share a table, for errors."
            )
        overlapping = (*map(self._tables.get, table.partition_of), self._partitions.get(table.name))
        if other := next(filter(None, overlapping), None):
            raise ConfigError(
                f"{table.name} and {other.name} share rows, since one is a partition of the other. "
                "Load only one of them in a run."
            )
        self._tables[table.name] = table
        for whole in table.partition_of:
            self._partitions.setdefault(whole, table)


def _address(database: Destination | Readable) -> str:
    """Gives the same text for the usual spellings of one database."""
    if isinstance(database, DuckDB):
        return str(Path(database.path).resolve())
    name = re.sub(
        r"(?<=:)(?:tcp:)?(?:localhost|127\.0\.0\.1|\(local\)|\.)(?=[,:/\\]|$)", "local", database.name.lower()
    )
    return re.sub(r"(?::5432|,1433)(?=/|$)", "", name)


def tables_named(query: str) -> Iterator[TableName]:
    """The tables named after FROM or JOIN. What a view or a procedure reads cannot be seen."""
    for match in _TABLE_LIST.finditer(re.sub(r"'[^']*'|--[^\n]*|/\*.*?\*/", " ", query, flags=re.S)):
        for table in re.findall(rf"(?:^|,)\s*({_TABLE})", match[1]):
            yield TableName.parse(".".join(part.strip('"[]') for part in re.findall(_NAME, table)[-2:]))


def _tables_read(sources: Sequence[object], destination: Destination) -> Iterator[TableName]:
    """The destination's tables that these sources read."""
    for source in sources:
        if isinstance(source, DatabaseSource) and _address(source.database) == _address(destination):
            given = TableName.parse(source.table) if isinstance(source.table, str) else source.table
            for name in [given] if given else tables_named(str(source.query)):
                yield from (name, TableName.parse(name.name)) if name.schema.lower() == "public" else (name,)


def _refuse_stale_read(reader: Pipeline, filler: Pipeline, table: Table, destination: Destination) -> None:
    """Sources are read before anything is published, so a table that the run fills would be read with its old rows.

    A pipeline may read its own table, as it does to keep what is there, unless it takes ids that are about to change.
    """
    sources = [*reader.own_sources, *reader.second_sources]
    if reader is filler:
        renumbered = reader.destinations[0].settings.mode == "replace" and any(c.identity for c in table.columns)
        refers_to_itself = any(key.parent == table.name for key in table.foreign_keys)
        sources = reader.second_sources if renumbered and refers_to_itself else []
    if table.name in _tables_read(sources, destination):
        raise ConfigError(
            f"{reader.name} reads {table.name} from the target, and would get its old rows, since this run loads "
            f"that table too. For its new ids, use references. Otherwise read its file, or load it in a run before."
        )
