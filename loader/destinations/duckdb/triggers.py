"""The triggers in a DuckDB file."""

import re
from typing import NamedTuple

from loader.catalog import TableName
from loader.destinations.sql.connection import Connection


class Trigger(NamedTuple):
    table: TableName
    name: str
    definition: str


def triggers_of(db: Connection, table: TableName) -> list[Trigger]:
    """A publish restores those that it drops, so only a script changes them."""

    def by_table() -> dict[TableName, list[Trigger]]:
        found: dict[TableName, list[Trigger]] = {}
        for trigger in read_triggers(db):
            found.setdefault(trigger.table, []).append(trigger)
        return found

    return db.remembered("triggers", by_table).get(table, [])


def is_in_trigger(db: Connection, table: TableName) -> bool:
    """Whether some trigger may use the table, which DuckDB then refuses to drop."""
    name = re.escape(table.name.replace('"', '""'))
    return any(re.search(rf"(?<!\w){name}(?!\w)", trigger.definition, re.I) for trigger in read_triggers(db))


def read_triggers(db: Connection) -> list[Trigger]:
    if not db.query("SELECT 1 WHERE version() NOT LIKE 'v1.%'"):  # Triggers came with DuckDB 2.
        return []
    rows = db.query(
        "SELECT schema_name, table_name, trigger_name, sql FROM duckdb_triggers() "
        "WHERE database_name = current_database()"
    )
    return [Trigger(db.table_name(schema, table), name, sql) for schema, table, name, sql in rows]
