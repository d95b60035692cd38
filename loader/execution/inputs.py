"""Reads from files and databases what planning needs to know, since planning itself reads nothing."""

import io
import re
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from loader.catalog import Catalog
from loader.catalog.tsql import read_scripts
from loader.contracts import REJECTS_SUFFIX, SECOND_SOURCE, TRANSFORMED, RunContext
from loader.contracts.declared import source_path
from loader.contracts.plan import Target
from loader.errors import ConfigError
from loader.pipeline import Pipeline, Sink, naming
from loader.planning.planner import Input
from loader.support.urls import Location


def targets_of(sinks: Sequence[Sink]) -> list[Target]:
    """One target for each distinct destination, with the tables of all its sinks' schemas."""
    targets: list[Target] = []
    latest: Sink | None = None  # Most runs give every sink the same schema, which is then read once.
    for sink in sinks:
        target = next((target for target in targets if target.destination == sink.destination), None)
        if not target:
            targets.append(target := Target(sink.destination, Catalog()))
        if sink.schema and not (latest and (latest.schema, latest.destination) == (sink.schema, sink.destination)):
            latest = sink
            schema = sink.schema if isinstance(sink.schema, Catalog) else read_scripts(Path(sink.schema))
            target.catalog.tables.update(schema.tables)
    return targets


def live_catalog(target: Target, timeout: float) -> Catalog:
    """The tables of the schema and of the database together. The database is only read."""
    context = RunContext("", Path(tempfile.gettempdir()), timeout=timeout, read_only=True)
    with closing(target.destination.open(context)) as session:
        return session.catalog(target.catalog)


def input_of(pipeline: Pipeline) -> Input:
    """Measures a pipeline's sources. Raises ConfigError if one cannot be read, or must not be."""
    with naming(pipeline.name):
        try:
            files = [file for file in map(source_path, pipeline.own_sources) if file and file.is_file()]
            for file in files:
                _refuse_unsafe_reload(pipeline, file)
            size = sum(source.size() for source in (*pipeline.own_sources, *pipeline.second_sources))
            return Input(size, ages=[(file.name, time.time() - file.stat().st_mtime) for file in files])
        except OSError as error:
            raise ConfigError(f"Cannot read {error.filename}: {error.strerror}.") from error


def _refuse_unsafe_reload(pipeline: Pipeline, file: Location) -> None:
    """A reject file may hold rows that have been through transforms already, or that belong to a lookup's source."""
    if not file.name.lower().endswith(REJECTS_SUFFIX):
        return
    with io.TextIOWrapper(file.open("rb"), "utf-8", "replace") as lines:
        for number, line in enumerate(lines, 1):
            form = (match := re.search(r'"form":\s*"([a-z ]+)",\s*"original"', line)) and match[1]
            if form == SECOND_SOURCE:
                raise ConfigError(
                    f"line {number} of {file.name} is a row of a second source. Take it out, and mend that file."
                )
            if form == TRANSFORMED and not pipeline.all_steps and any(s.settings.mends for s in pipeline.destinations):
                raise ConfigError(
                    f"line {number} of {file.name} has been through remedies and transforms already. "
                    "Load such lines in a run without null_if, remove_nul, trim and ignore."
                )
            if form == TRANSFORMED and pipeline.all_steps:
                raise ConfigError(
                    f"line {number} of {file.name} has been through transforms, which would be applied to it twice. "
                    "Load such lines in a run without them, or mend the source and load the table again."
                )
