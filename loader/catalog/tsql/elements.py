"""Parses the elements of CREATE TABLE and ALTER TABLE ... ADD: columns, constraints and indexes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from loader.catalog.collations import code_page_of
from loader.catalog.model import Column, ForeignKey, Index
from loader.catalog.tsql.draft import Draft
from loader.catalog.tsql.tokens import Cursor
from loader.catalog.types import MAX, SYNONYMS, SqlType

_CONSTRAINTS = ("CONSTRAINT", "PRIMARY KEY", "UNIQUE", "FOREIGN KEY", "REFERENCES", "CHECK", "DEFAULT", "INDEX")
# The longest come first, so that NATIONAL CHAR does not match the start of NATIONAL CHAR VARYING.
_LONG_TYPE_NAMES = sorted((name.upper() for name in SYNONYMS if " " in name), key=len, reverse=True)
_IGNORED_FLAGS = ("ROWGUIDCOL", "SPARSE", "FILESTREAM", "HIDDEN", "NOT FOR REPLICATION", "WITH VALUES")


class Elements:
    """Reads one element at a time into a draft table. `aliases` holds the types from CREATE TYPE."""

    def __init__(self, cursor: Cursor, draft: Draft, aliases: Mapping[str, Column], trusted: bool = True) -> None:
        self.cursor, self.draft, self.aliases, self.trusted = cursor, draft, aliases, trusted

    def read(self) -> None:
        cursor = self.cursor
        if cursor.accept("PERIOD FOR SYSTEM_TIME"):
            cursor.parenthesised()
        elif cursor.at(*_CONSTRAINTS):
            while cursor.at(*_CONSTRAINTS):
                self._constraint(None)
        else:
            self._column()

    def _column(self) -> None:
        cursor, name = self.cursor, self.cursor.name()
        if self.draft.has(name):
            cursor.fail(f"{self.draft.name} has two columns called {name}.")
        if cursor.accept("AS"):
            start = cursor.index
            cursor.expression()
            cursor.accept("PERSISTED NOT NULL", "PERSISTED")
            column = Column(name, SqlType("computed"), computed=cursor.since(start))
        elif name.lower() == "timestamp" and cursor.at(",", ")", "NOT NULL", "NULL"):
            column = Column(name, SqlType("rowversion"), generated=True)
        else:
            column = read_type(cursor, name, self.aliases)
        self.draft.columns[name.lower()] = column
        self.options(name)

    def options(self, name: str) -> None:
        """Reads the options and constraints that follow a column's type, in any order."""
        while True:
            if self.cursor.at(*_CONSTRAINTS):
                self._constraint(name)
            elif (changes := self._option()) is not None:
                self.draft.change_column(name, **changes)
            else:
                return

    def _option(self) -> dict[str, Any] | None:
        cursor = self.cursor
        if cursor.accept(*_IGNORED_FLAGS):
            return {}
        if word := cursor.accept("NULL", "NOT NULL"):
            return {"nullable": word == "NULL"}
        if cursor.accept("COLLATE"):
            collation = cursor.name()
            if collation.lower() == "database_default":
                return {}
            return {"collation": collation, "code_page": code_page_of(collation)}
        if cursor.accept("IDENTITY"):
            seed = step = 1
            if cursor.accept("("):
                seed = cursor.integer()
                step = cursor.integer() if cursor.accept(",") else 1
                cursor.expect(")")
            return {"identity": (seed, step), "nullable": False}
        if cursor.accept("GENERATED ALWAYS AS"):
            cursor.name()
            cursor.expect("START", "END")
            return {"generated": True}
        if cursor.accept("COLUMN_SET FOR ALL_SPARSE_COLUMNS"):
            return {"generated": True}
        if cursor.accept("MASKED WITH", "ENCRYPTED WITH"):
            cursor.parenthesised()
            return {}
        return None

    def _constraint(self, column: str | None) -> None:
        cursor, draft = self.cursor, self.draft
        name = cursor.name() if cursor.accept("CONSTRAINT") else None
        own: tuple[str, ...] = (column,) if column else ()
        if column and cursor.at("NULL", "NOT NULL"):
            return  # T-SQL lets these be named too
        kind = cursor.expect(*_CONSTRAINTS[1:])
        if kind == "DEFAULT":
            default = cursor.expression()
            if column is None:
                cursor.expect("FOR")
                column = cursor.name()
            cursor.accept("WITH VALUES")
            draft.change_column(column, default=default)
            if name:
                draft.default_names[name.lower()] = column
        elif kind == "CHECK":
            cursor.accept("NOT FOR REPLICATION")
            draft.checks.append((name, cursor.parenthesised()))
        elif kind in ("FOREIGN KEY", "REFERENCES"):
            if kind == "FOREIGN KEY":
                own = read_names(cursor)[0] if cursor.at("(") else own
                cursor.expect("REFERENCES")
            draft.foreign_keys.append(self._reference(name, own))
        elif kind == "INDEX":
            name = cursor.name()
            index = Index(name, own, "unique index" if cursor.accept("UNIQUE") else "index")
            draft.indexes.append(read_index_body(cursor, read_layout(cursor, index)))
        else:
            key = Index(name, own, "primary key", True) if kind == "PRIMARY KEY" else Index(name, own, "unique")
            draft.indexes.append(read_index_body(cursor, read_layout(cursor, key)))

    def _reference(self, name: str | None, columns: tuple[str, ...]) -> ForeignKey:
        cursor = self.cursor
        parent = cursor.table_name()
        key = ForeignKey(name, columns, parent, read_names(cursor)[0] if cursor.at("(") else ())
        while event := cursor.accept("ON DELETE", "ON UPDATE"):
            action = cursor.expect("NO ACTION", "CASCADE", "SET NULL", "SET DEFAULT")
            key = replace(key, on_delete=action) if event == "ON DELETE" else replace(key, on_update=action)
        return replace(key, trusted=self.trusted, not_for_replication=bool(cursor.accept("NOT FOR REPLICATION")))


def read_type(cursor: Cursor, name: str, aliases: Mapping[str, Column]) -> Column:
    """Reads a type, and returns a column of that type with the given name."""
    if cursor.at("NOT", "NULL", *_CONSTRAINTS):
        cursor.expected(f"the type of {name}")
    type_name = (cursor.accept(*_LONG_TYPE_NAMES) or cursor.dotted()[-1]).lower()
    if type_name in aliases:
        return replace(aliases[type_name], name=name)
    sizes: list[int] = []
    if type_name == "xml" and cursor.at("("):
        cursor.parenthesised()
    elif cursor.accept("("):
        sizes = [MAX if cursor.accept("MAX") else cursor.integer() for _ in cursor.comma_separated()]
        cursor.expect(")")
    try:
        sql_type = SqlType.of(type_name, *sizes)
    except ValueError as error:
        cursor.fail(f"{error}.")
    generated = sql_type.name == "rowversion"
    return Column(name, sql_type, nullable=type_name != "sysname" and not generated, generated=generated)


def read_names(cursor: Cursor) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Reads a list of columns in parentheses. Returns all their names, and the names marked DESC."""
    cursor.expect("(")
    items = [(cursor.name(), cursor.accept("ASC", "DESC")) for _ in cursor.comma_separated()]
    cursor.expect(")")
    return tuple(name for name, _ in items), tuple(name for name, order in items if order == "DESC")


def read_layout(cursor: Cursor, index: Index) -> Index:
    if word := cursor.accept("CLUSTERED", "NONCLUSTERED"):
        index = replace(index, clustered=word == "CLUSTERED")
    return replace(index, columnstore=cursor.accept("COLUMNSTORE", "HASH") == "COLUMNSTORE")


def read_index_body(cursor: Cursor, index: Index) -> Index:
    if cursor.at("("):
        columns, descending = read_names(cursor)
        index = replace(index, columns=columns, descending=descending)
    if not index.columns and not index.columnstore:
        cursor.expected("a list of columns")
    if cursor.accept("INCLUDE"):
        index = replace(index, include=read_names(cursor)[0])
    if cursor.accept("WHERE"):
        index = replace(index, where=cursor.expression())
    skip_storage(cursor)
    return index


def skip_storage(cursor: Cursor) -> None:
    """Skips filegroups and tuning options, which apply only to the server that the script came from."""
    while True:
        if cursor.accept("WITH FILLFACTOR ="):
            cursor.next()
        elif cursor.at("WITH ("):
            cursor.next()
            cursor.parenthesised()
        elif cursor.accept("ON", "TEXTIMAGE_ON", "FILESTREAM_ON"):
            cursor.next()
            if cursor.at("("):
                cursor.parenthesised()
        else:
            return
