"""Adds the tables that a pattern's source offers to those that the schema and the target have."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from loader.catalog import Catalog, TableName
from loader.catalog.choice import choose
from loader.catalog.copying import with_parents_among
from loader.errors import DataError
from loader.pipeline import naming
from loader.support.cancellation import CancellationToken

if TYPE_CHECKING:
    from loader.config.registry import Registry

log = logging.getLogger("loader")


@dataclass
class NewTables:
    defined: Catalog = field(default_factory=Catalog)
    failures: dict[TableName, DataError] = field(default_factory=dict)  # the chosen ones whose source cannot be read


def define(
    registry: "Registry", known: Catalog, patterns: Sequence[str], cancel: CancellationToken | None
) -> NewTables:
    """Defines the chosen tables that `known` lacks, and their parents. Raises if no chosen table is left to load."""
    settings, new = registry.settings, NewTables()
    if not registry.table_entries.lacking(known):
        return new
    from loader.config.definitions import Definer  # These import pyarrow, which a plain load does not need.
    from loader.sources.inference import NoRecords

    chosen = {entry.table.name: entry for entry in registry.chosen(known, patterns) if entry.source}
    family = choose(registry.table_entries.completed(known), patterns, True, settings.exclude)
    lacking = [table.name.qualified for table in family if table.name not in known.tables]
    definer, empty = Definer(settings.timeout, cancel, widens=True), dict[TableName, DataError]()
    for entry in registry.chosen(known, lacking) if lacking else ():
        if (name := entry.table.name) in known.tables or not entry.source:
            continue
        [pipeline] = registry.pipelines([entry])
        try:
            with naming(name):
                new.defined.add(definer.as_delivered(pipeline, name)[0])
        except DataError as error:
            if name in chosen:
                (empty if isinstance(error, NoRecords) else new.failures)[name] = error
    if chosen and chosen.keys() <= (undefined := new.failures | empty).keys():
        raise next(iter(undefined.values()))
    for name, reason in empty.items():
        if chosen[name].settings.strict and not chosen[name].settings.optional:
            new.failures[name] = reason
        else:
            log.warning("%s is not created: %s", name, reason)
    tables = known.tables | new.defined.tables
    new.defined = Catalog({table.name: with_parents_among(table, tables) for table in new.defined})
    return new
