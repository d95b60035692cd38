"""Defaults as the database itself spells them, and a digest by which --skip-unchanged notices a new one."""

import hashlib
from collections.abc import Mapping

from loader.catalog import TableName
from loader.destinations.sql.connection import DEFAULTS, Connection

MARK = " defaults:"


def spelled_defaults(db: Connection) -> dict[TableName, dict[str, str]]:
    """The defaults by column, for each table that has any."""
    found: dict[TableName, dict[str, str]] = {}
    for schema, name, column, default in db.query(DEFAULTS):
        found.setdefault(db.table_name(schema, name), {})[column] = default
    return found


def mark_of(defaults: Mapping[str, str]) -> str:
    """The text that ends the stored settings of a table with these defaults."""
    listed = sorted(f"{column.lower()}={default}" for column, default in defaults.items())
    return MARK + hashlib.sha256("\0".join(listed).encode()).hexdigest()[:16] if listed else ""
