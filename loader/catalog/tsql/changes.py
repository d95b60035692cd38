"""Applies the statements that change an existing table: ALTER TABLE and sp_rename."""

import re
from collections.abc import Mapping
from dataclasses import replace

from loader.catalog.model import Column
from loader.catalog.tsql.draft import Draft
from loader.catalog.tsql.elements import Elements, read_type
from loader.catalog.tsql.tokens import Cursor

_CONSTRAINT_WORDS = ("CONSTRAINT", "PRIMARY", "UNIQUE", "FOREIGN", "CHECK", "DEFAULT", "INDEX")


def alter(cursor: Cursor, draft: Draft, aliases: Mapping[str, Column], guarded: bool) -> None:
    """Applies the part of an ALTER TABLE that follows the table's name.

    `guarded` means that the statement comes after an IF. Adding a column that exists then changes nothing.
    """
    checking = cursor.accept("WITH CHECK", "WITH NOCHECK")
    if cursor.accept("ADD"):
        elements = Elements(cursor, draft, aliases, trusted=checking != "WITH NOCHECK")
        for _ in cursor.comma_separated():
            if cursor.at("CONSTRAINT"):
                drop_named(draft, cursor.peek(1).value)
            if guarded and not cursor.at(*_CONSTRAINT_WORDS) and draft.has(cursor.peek().value):
                Elements(cursor, Draft(draft.name), aliases).read()  # reads the column and discards it
            else:
                elements.read()
    elif switch := cursor.accept("CHECK CONSTRAINT", "NOCHECK CONSTRAINT"):
        _switch_keys(cursor, draft, switch == "CHECK CONSTRAINT", checking == "WITH CHECK")
    elif cursor.accept("ALTER COLUMN"):
        _alter_column(cursor, draft, aliases)
    elif cursor.accept("DROP") and not cursor.at("PERIOD FOR"):
        _drop(cursor, draft)


def _switch_keys(cursor: Cursor, draft: Draft, enabled: bool, validated: bool) -> None:
    everything = bool(cursor.accept("ALL"))
    names = [] if everything else [cursor.name().lower() for _ in cursor.comma_separated()]
    draft.foreign_keys = [
        replace(key, enabled=enabled, trusted=enabled and (key.trusted or validated))
        if everything or (key.name or "").lower() in names
        else key
        for key in draft.foreign_keys
    ]


def _alter_column(cursor: Cursor, draft: Draft, aliases: Mapping[str, Column]) -> None:
    old = draft.column(cursor.name())
    if not cursor.at("ADD", "DROP"):  # these change only masks and other flags
        new = read_type(cursor, old.name, aliases)
        draft.change_column(old.name, type=new.type, nullable=not old.identity, collation=None, code_page=None)
        Elements(cursor, draft, aliases).options(old.name)


def _drop(cursor: Cursor, draft: Draft) -> None:
    kind = "CONSTRAINT"
    for _ in cursor.comma_separated():
        kind = cursor.accept("COLUMN", "CONSTRAINT", "INDEX") or kind
        cursor.accept("IF EXISTS")
        (drop_column if kind == "COLUMN" else drop_named)(draft, cursor.name())


def drop_named(draft: Draft, name: str) -> None:
    """Drops the index or constraint that has this name."""
    name = name.lower()
    draft.indexes = [index for index in draft.indexes if (index.name or "").lower() != name]
    draft.foreign_keys = [key for key in draft.foreign_keys if (key.name or "").lower() != name]
    draft.checks = [check for check in draft.checks if (check[0] or "").lower() != name]
    if (column := draft.default_names.pop(name, None)) and draft.has(column):
        draft.change_column(column, default=None)


def _mentions(text: str | None, column: str) -> bool:
    return bool(text and re.search(rf"(?<!\w){re.escape(column)}(?!\w)", text, re.IGNORECASE))


def drop_column(draft: Draft, name: str) -> None:
    """Drops a column, with the indexes, keys and checks that use it.

    Migrations often drop those with dynamic SQL, which this parser cannot follow.
    """
    if draft.has(name):
        column = draft.columns.pop(name.lower())
        draft.indexes = [i for i in draft.indexes if column.name not in i.columns + i.include]
        draft.foreign_keys = [key for key in draft.foreign_keys if column.name not in key.columns]
        draft.checks = [check for check in draft.checks if not _mentions(check[1], name)]


def renamed(names: tuple[str, ...], old: str, new: str) -> tuple[str, ...]:
    return tuple(new if name.lower() == old.lower() else name for name in names)


def rename_column(draft: Draft, old: str, new: str) -> None:
    draft.change_column(old, name=new)
    draft.indexes = [
        replace(
            index,
            columns=renamed(index.columns, old, new),
            descending=renamed(index.descending, old, new),
            include=renamed(index.include, old, new),
        )
        for index in draft.indexes
    ]
    draft.foreign_keys = [replace(key, columns=renamed(key.columns, old, new)) for key in draft.foreign_keys]
    draft.default_names = {key: renamed((name,), old, new)[0] for key, name in draft.default_names.items()}


def rename_named(draft: Draft, old: str, new: str) -> None:
    """Renames an index or a constraint."""
    old = old.lower()
    draft.indexes = [replace(i, name=new) if (i.name or "").lower() == old else i for i in draft.indexes]
    draft.foreign_keys = [replace(k, name=new) if (k.name or "").lower() == old else k for k in draft.foreign_keys]
    draft.checks = [(new if (name or "").lower() == old else name, condition) for name, condition in draft.checks]
    if old in draft.default_names:
        draft.default_names[new.lower()] = draft.default_names.pop(old)
