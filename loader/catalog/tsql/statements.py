"""Finds the statements that define tables, and passes over all others."""

from collections.abc import Callable
from dataclasses import replace

from loader.catalog.model import Catalog, Column, ForeignKey, Index, TableName
from loader.catalog.tsql.draft import Draft
from loader.catalog.tsql.elements import Elements, read_index_body, read_layout, skip_storage
from loader.catalog.tsql.tokens import Cursor
from loader.errors import ConfigError

_ROUTINES = tuple(
    f"{verb} {kind}" for verb in ("CREATE", "ALTER") for kind in ("PROCEDURE", "PROC", "FUNCTION", "TRIGGER", "VIEW")
)
_INDEX_STARTS = tuple(f"CREATE {word}" for word in ("INDEX", "UNIQUE", "CLUSTERED", "NONCLUSTERED", "COLUMNSTORE"))


class Schema:
    """The tables that the statements read so far would leave."""

    def __init__(self) -> None:
        self.drafts: dict[TableName, Draft] = {}
        self.aliases: dict[str, Column] = {}
        # Statements about a table that a later file may yet create.
        self._early: dict[TableName, list[tuple[Cursor, int]]] = {}

    def read(self, cursor: Cursor) -> None:
        while cursor.peek().kind != "end":
            start = cursor.index
            if cursor.peek().keyword in ("CREATE", "ALTER", "GRANT", "DENY", "REVOKE"):
                self._statement(cursor)
            cursor.index = max(cursor.index, start + 1)

    def _statement(self, cursor: Cursor) -> None:
        try:
            if cursor.accept("GRANT", "DENY", "REVOKE"):  # "GRANT CREATE TABLE" creates nothing
                while not cursor.at_batch_end and not cursor.accept("TO", "FROM"):
                    cursor.next()
            elif cursor.accept(*_ROUTINES):
                while not cursor.at_batch_end:
                    cursor.next()
            elif cursor.accept("CREATE TABLE"):
                self._create_table(cursor)
            elif cursor.at("ALTER TABLE"):
                self._alter_table(cursor)
            elif cursor.at(*_INDEX_STARTS):
                self._create_index(cursor)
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
        self.drafts[draft.name] = draft
        for earlier, index in self._early.pop(draft.name, []):
            resume, earlier.index = earlier.index, index
            self._statement(earlier)
            earlier.index = resume

    def _with_table(self, cursor: Cursor, start: int, change: Callable[[Draft], None]) -> None:
        name = cursor.table_name()
        if name in self.drafts:
            change(self.drafts[name])
            self.drafts[name].settle()
        else:
            self._early.setdefault(name, []).append((cursor, start))

    def _alter_table(self, cursor: Cursor) -> None:
        def change(draft: Draft) -> None:
            checking = cursor.accept("WITH CHECK", "WITH NOCHECK")
            if cursor.accept("ADD"):
                elements = Elements(cursor, draft, self.aliases, trusted=checking != "WITH NOCHECK")
                elements.read()
                while cursor.accept(","):
                    elements.read()
            elif switch := cursor.accept("CHECK CONSTRAINT", "NOCHECK CONSTRAINT"):
                _switch_keys(cursor, draft, switch == "CHECK CONSTRAINT", checking == "WITH CHECK")

        start = cursor.index
        cursor.expect("ALTER TABLE")
        self._with_table(cursor, start, change)

    def _create_index(self, cursor: Cursor) -> None:
        start = cursor.index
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
        catalog = Catalog()
        for draft in self.drafts.values():
            catalog.add(replace(draft.table(), foreign_keys=tuple(map(self._resolve, draft.foreign_keys))))
        return catalog

    def _resolve(self, key: ForeignKey) -> ForeignKey:
        parent = self.drafts.get(key.parent)
        if parent is None:
            return key
        columns = parent.spell(key.parent_columns) or parent.table().primary_key
        if len(columns) != len(key.columns):
            raise ConfigError(f"The {key} matches no key of {parent.name}.")
        return replace(key, parent=parent.name, parent_columns=columns)


def _switch_keys(cursor: Cursor, draft: Draft, enabled: bool, validated: bool) -> None:
    everything = bool(cursor.accept("ALL"))
    names: list[str] = []
    while not everything and (not names or cursor.accept(",")):
        names.append(cursor.name().lower())
    draft.foreign_keys = [
        replace(key, enabled=enabled, trusted=enabled and (key.trusted or validated))
        if everything or (key.name or "").lower() in names
        else key
        for key in draft.foreign_keys
    ]
