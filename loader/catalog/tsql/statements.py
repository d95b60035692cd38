"""Finds and applies the statements that define tables, and skips all others."""

from collections.abc import Callable
from dataclasses import replace

from loader.catalog.model import Catalog, Column, ForeignKey, Index, TableName
from loader.catalog.tsql import changes
from loader.catalog.tsql.draft import Draft
from loader.catalog.tsql.elements import Elements, read_index_body, read_layout, read_type, skip_storage
from loader.catalog.tsql.tokens import NOTHING, Cursor, table_name
from loader.errors import ConfigError

_ROUTINES = tuple(
    f"{verb} {kind}" for verb in ("CREATE", "ALTER") for kind in ("PROCEDURE", "PROC", "FUNCTION", "TRIGGER", "VIEW")
)
_VERBS = ("CREATE", "ALTER", "DROP", "GRANT", "DENY", "REVOKE")
_STARTS = rf"""(?:{"|".join(_VERBS)}|IF|[\["]?sp_rename)\b"""
_RENAME_ARGUMENTS = ("@objname", "@newname", "@objtype")
_INDEX_STARTS = tuple(f"CREATE {word}" for word in ("INDEX", "UNIQUE", "CLUSTERED", "NONCLUSTERED", "COLUMNSTORE"))


class Schema:
    """The tables as defined by the statements that have been read so far."""

    def __init__(self) -> None:
        self.drafts: dict[TableName, Draft] = {}
        self.aliases: dict[str, Column] = {}
        self._guarded = False  # whether this batch has had an IF
        # Statements about tables that do not exist yet. They are applied if a later CREATE TABLE makes the table.
        self._deferred: dict[TableName, list[Cursor]] = {}

    def read_types(self, cursor: Cursor) -> None:
        """Reads CREATE TYPE in a first pass, because a type's file may sort after the tables that use it."""
        while cursor.seek(r"CREATE\b").kind != "end":
            if not cursor.accept("CREATE TYPE"):
                cursor.next()
            elif not cursor.at("TO", ",", "FROM"):
                name = cursor.dotted()[-1].lower()
                if cursor.accept("FROM"):
                    self.aliases[name] = replace(read_type(cursor, name, {}), nullable=not cursor.at("NOT NULL"))

    def read(self, cursor: Cursor) -> None:
        self._guarded = False
        while (token := cursor.seek(_STARTS)).kind != "end":
            self._guarded = token.keyword == "IF" or (self._guarded and token.kind != "go")
            if token.keyword in _VERBS or (token.kind != "string" and token.value.lower() == "sp_rename"):
                self._statement(cursor)
            if cursor.peek() is token:
                cursor.next()

    def _statement(self, cursor: Cursor) -> None:
        try:
            if cursor.accept("GRANT", "DENY", "REVOKE"):  # "GRANT CREATE TABLE" creates nothing
                while not cursor.at_batch_end and not cursor.accept("TO", "FROM"):
                    cursor.next()
            elif cursor.accept(*_ROUTINES):
                cursor.seek(NOTHING)
            elif cursor.accept("CREATE TABLE"):
                self._create_table(cursor)
            elif cursor.at("ALTER TABLE"):
                self._alter_table(cursor)
            elif cursor.at(*_INDEX_STARTS):
                self._create_index(cursor)
            elif kind := cursor.accept("DROP TABLE", "DROP INDEX"):
                self._drop(cursor, kind)
            elif cursor.accept("ALTER SCHEMA"):
                self._transfer(cursor)
            elif cursor.next().value.lower() == "sp_rename":
                self._rename(cursor)
        except ConfigError as error:
            if str(error).startswith(cursor.origin):
                raise
            cursor.index -= 1
            cursor.fail(str(error))

    def _create_table(self, cursor: Cursor) -> None:
        draft = Draft(cursor.table_name())
        if draft.name.name.startswith("#"):
            return
        cursor.expect("(")
        elements = Elements(cursor, draft, self.aliases)
        elements.read()
        while cursor.expect(",", ")") == "," and not cursor.accept(")"):
            elements.read()
        draft.settle()
        skip_storage(cursor)
        if self._guarded and draft.name in self.drafts:
            return
        self.drafts[draft.name] = draft
        for earlier in self._deferred.pop(draft.name, []):
            self._statement(earlier)

    def _with_table(self, cursor: Cursor, start: int, change: Callable[[Draft], None]) -> None:
        name = cursor.table_name()
        if name in self.drafts:
            change(self.drafts[name])
            self.drafts[name].settle()
        elif not cursor.at("DROP"):  # scripts begin by dropping what an older database may have
            self._deferred.setdefault(name, []).append(Cursor(cursor.text, cursor.origin, start))

    def _alter_table(self, cursor: Cursor) -> None:
        start = cursor.peek().start
        cursor.expect("ALTER TABLE")
        self._with_table(cursor, start, lambda draft: changes.alter(cursor, draft, self.aliases, self._guarded))

    def _drop(self, cursor: Cursor, kind: str) -> None:
        cursor.accept("IF EXISTS")
        for _ in cursor.comma_separated():
            *owner, name = cursor.dotted()
            if kind == "DROP TABLE":
                self._move(table_name([*owner, name]), None)
            elif draft := self.drafts.get(cursor.table_name() if cursor.accept("ON") else table_name(owner or [""])):
                changes.drop_named(draft, name)

    def _move(self, old: TableName, new: TableName | None) -> None:
        """Renames a table, or drops it if `new` is None. Foreign keys that refer to it are updated or dropped too."""
        if not (moved := self.drafts.pop(old, None)):
            return
        if new:
            moved.name, self.drafts[new] = new, moved
        for draft in self.drafts.values():
            keys = (key for key in draft.foreign_keys if new or key.parent != old)
            draft.foreign_keys = [replace(key, parent=new) if new and key.parent == old else key for key in keys]

    def _transfer(self, cursor: Cursor) -> None:
        schema = cursor.name()
        if cursor.accept("TRANSFER OBJECT : :", "TRANSFER"):
            old = cursor.table_name()
            self._move(old, TableName(schema, old.name))

    def _rename(self, cursor: Cursor) -> None:
        given: dict[str, str] = {}
        for _ in cursor.comma_separated():
            key = cursor.next().text.lower() if cursor.peek(1).keyword == "=" else _RENAME_ARGUMENTS[len(given) % 3]
            cursor.accept("=")
            given[key] = cursor.next().value
        old, new, kind = (given.get(key, "") for key in _RENAME_ARGUMENTS)
        if old.startswith("@") or new.startswith("@") or not (old and new):
            return  # the names are known only when the script runs
        *owner, name = Cursor(
            old if "[" in old or '"' in old else f"[{old.replace('.', '].[')}]", cursor.origin
        ).dotted()
        draft = self.drafts.get(table_name(owner or [""]))
        if kind.upper() in ("", "OBJECT") and (table := table_name([*owner, name])) in self.drafts:
            self._move(table, TableName(self.drafts[table].name.schema, new))
        elif draft and kind.upper() != "INDEX" and draft.has(name):
            changes.rename_column(draft, name, new)
            for child in self.drafts.values():
                child.foreign_keys = [
                    replace(key, parent_columns=changes.renamed(key.parent_columns, name, new))
                    if key.parent == draft.name
                    else key
                    for key in child.foreign_keys
                ]
        elif kind.upper() != "COLUMN":
            for holder in [draft] if draft else self.drafts.values():
                changes.rename_named(holder, name, new)

    def _create_index(self, cursor: Cursor) -> None:
        start = cursor.peek().start
        cursor.expect("CREATE")
        index = read_layout(cursor, Index(None, (), "unique index" if cursor.accept("UNIQUE") else "index"))
        cursor.expect("INDEX")
        index = replace(index, name=cursor.name())
        cursor.expect("ON")

        def add(draft: Draft) -> None:
            draft.indexes = [old for old in draft.indexes if (old.name or "").lower() != str(index.name).lower()]
            draft.indexes.append(read_index_body(cursor, index))

        self._with_table(cursor, start, add)

    def catalog(self) -> Catalog:
        tables = (draft.table() for draft in self.drafts.values())
        return Catalog({t.name: replace(t, foreign_keys=tuple(map(self._resolve, t.foreign_keys))) for t in tables})

    def _resolve(self, key: ForeignKey) -> ForeignKey:
        parent = self.drafts.get(key.parent)
        if parent is None:
            return key
        columns = parent.spell(key.parent_columns) or parent.table().primary_key
        if len(columns) != len(key.columns):
            raise ConfigError(f"The {key} matches no key of {parent.name}.")
        return replace(key, parent=parent.name, parent_columns=columns)
