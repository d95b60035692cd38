"""The table in which a target remembers what was last loaded into each of its tables."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from loader.catalog import Catalog, Table, TableName
from loader.catalog.ddl import definition
from loader.catalog.tsql import parse_script
from loader.contracts import LastLoad
from loader.destinations.sql.connection import Connection
from loader.destinations.sql.defaults import MARK, mark_of, spelled_defaults
from loader.errors import ConfigError

FORMAT = 1


class State:
    def __init__(self, db: Connection, name: TableName, exists: bool, short: str, long: str) -> None:
        """`short` and `long` are the column types for a name and for text of any length."""
        self._db, self._name, self._relation = db, name, db.relation(name)
        self._columns = {
            "format": "int",
            "table_schema": short,
            "table_name": short,
            "definition": long,
            "fingerprint": long,
            "settings": long,
            "row_count": "bigint",
            "run_id": short,
            "loaded_at": short,
        }
        self._exists = exists
        if (found := self._select("format")) and (newest := max(found)[0]) > FORMAT:
            raise ConfigError(
                f"A newer devdb-loader has written to this target (state format {newest}, and this release "
                f"knows {FORMAT}). Upgrade it."
            )

    def create(self) -> None:
        if not self._exists:
            columns = ", ".join(f"{self._db.quote(name)} {kind} NOT NULL" for name, kind in self._columns.items())
            self._db.execute(f"CREATE TABLE {self._relation} ({columns})")
            self._exists = True

    def _select(self, *columns: str) -> list[tuple[Any, ...]]:
        return self._db.query(f"SELECT {self._db.names(columns)} FROM {self._relation}") if self._exists else []

    def definitions(self) -> Catalog:
        catalog = Catalog()
        for (text,) in self._select("definition"):
            with suppress(ConfigError):  # A table that T-SQL cannot describe must not stop the others.
                catalog.tables.update(parse_script(text, str(self._name)).tables)
        return catalog

    def history(self) -> dict[TableName, LastLoad]:
        """A table whose defaults have changed since its load is given no settings, and so is loaded again."""
        rows = self._select("table_schema", "table_name", "run_id", "fingerprint", "settings", "row_count", "loaded_at")
        defaults, history = spelled_defaults(self._db) if rows else {}, {}
        for schema, name, run_id, fingerprint, stored, *rest in rows:
            table, settings = TableName(schema, name), re.sub(rf"{MARK}\w+$", "", stored)
            is_current = stored == settings + mark_of(defaults.get(table, {}))
            history[table] = LastLoad(run_id, fingerprint, settings if is_current else "", *rest)
        return history

    def record(self, table: Table, load: LastLoad, with_definition: bool = True) -> None:
        db = self._db
        has_defaults = load.settings and any(column.default is not None for column in table.columns)
        mark = mark_of(db.defaults_of(table.name)) if has_defaults else ""
        # T-SQL cannot describe a key that lets NULLs repeat.
        table = replace(table, indexes=tuple(index for index in table.indexes if not index.nulls_distinct))
        db.execute(
            f"DELETE FROM {self._relation} WHERE {db.quote('table_schema')} = ? AND {db.quote('table_name')} = ?",
            *table.name.key,
        )
        text = definition(table) if with_definition else ""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        row = (FORMAT, *table.name.key, text, load.fingerprint, load.settings + mark, load.rows, load.run_id, now)
        marks = ", ".join("?" * len(row))
        db.execute(f"INSERT INTO {self._relation} ({db.names(self._columns)}) VALUES ({marks})", *row)
