"""Everything that the loader does differently on Babelfish for PostgreSQL."""

import re
from collections.abc import Sequence
from dataclasses import replace

from loader.catalog import Catalog, Column, SqlType, Table, TableName
from loader.catalog.ddl import column_definition
from loader.contracts import OWN_PREFIX, Stage
from loader.destinations.sql.connection import Connection
from loader.destinations.sql.indexes import DroppableIndex
from loader.destinations.sqlserver import babelfish_indexes
from loader.destinations.sqlserver.sequences import SqlServerSequence
from loader.errors import TargetError

_SCALED = ("time", "datetime2", "datetimeoffset")


class Variant:
    """What depends on the kind of server. This class is SQL Server itself, and `Babelfish` overrides it."""

    alters_indexes = True
    has_special_tables = True
    most_columns = 1024
    sequence: type[SqlServerSequence] = SqlServerSequence
    loses = frozenset({"xml spelling"})

    def staged(self, column: Column) -> Column:
        return column

    def described(self, catalog: Catalog, scripts: Catalog) -> Catalog:
        return catalog

    def renamed_for_copy(self, columns: Sequence[Column]) -> tuple[Column, ...]:
        """A stage's columns, under the names that they have while it is being filled."""
        return tuple(columns)

    def restore_names(self, stage: Stage) -> None:
        """Undoes `renamed_for_copy`, once the stage is full."""

    def explain_identity_insert(self, error: TargetError) -> TargetError:
        return error

    def new_schema_name(self, name: str) -> str:
        return name

    def indexes_to_recreate(self, table: TableName) -> list[DroppableIndex]:
        """The indexes to drop and create again, on a server that cannot disable them."""
        return []

    def copies_into(self, table: Table) -> bool:
        """Whether bulk copy can name the table and its columns as they are."""
        return True

    def needs_reseeding(self, table: Table) -> bool:
        """Whether bulk copy into the table may have left its identity behind its ids."""
        return False

    def has_unused_identity(self, table: TableName) -> bool:
        """Whether the next id after a RESEED would be the given value itself, although the table has rows."""
        return False


class BabelfishSequence(SqlServerSequence):
    """Its sys.sequences is always empty, so PostgreSQL's catalog is read instead."""

    @classmethod
    def behind(cls, db: Connection, table: TableName, column: Column) -> SqlServerSequence | None:
        """The default is in T-SQL if it came from a script, and in PostgreSQL's words if it came from the server."""
        if not re.match(r"[(\s]*(NEXT\s+VALUE\s|nextval\()", column.default or "", re.IGNORECASE):
            return None
        for schema, name, *numbers in db.query(
            "SELECT OBJECT_SCHEMA_NAME(d.refobjid), OBJECT_NAME(d.refobjid), s.seqincrement, s.seqmin, s.seqmax, "
            "CAST(d.refobjid AS int) FROM pg_catalog.pg_attrdef AS a "
            "JOIN pg_catalog.pg_depend AS d ON d.objid = a.oid "
            "JOIN pg_catalog.pg_sequence AS s ON s.seqrelid = d.refobjid "
            "JOIN sys.columns AS c ON c.object_id = a.adrelid AND c.column_id = a.adnum "
            "WHERE c.object_id = OBJECT_ID(?) AND LOWER(c.name) = LOWER(?)",
            db.relation(table),
            column.name,
        ):
            return cls(db, db.relation(TableName(schema, name)), *map(int, numbers))
        return None

    def upcoming(self) -> int:
        [(value, used)] = self.db.query(f"SELECT last_value, is_called FROM {self.name}")
        return int(value + used * self.step)


class Babelfish(Variant):
    alters_indexes = False
    has_special_tables = False
    most_columns = 1600
    sequence = BabelfishSequence
    loses = frozenset({"seventh digit"})

    def __init__(self, db: Connection) -> None:
        self._db, self._scripts = db, Catalog()
        # It refuses these clauses unless told to pass over them. It validates every key regardless.
        for feature in ("nocheck_add_constraint", "nocheck_existing_constraint", "rowversion"):
            db.execute(f"EXEC sp_babelfish_configure 'babelfishpg_tsql.escape_hatch_{feature}', 'ignore'")

    def staged(self, column: Column) -> Column:
        """It holds six digits of a second and rejects a seventh, and bulk copy corrupts its `time`."""
        kind = column.type
        if kind.name not in _SCALED:
            return column
        name = "datetime2" if kind.name == "time" else kind.name
        return replace(column, type=SqlType(name, scale=min(kind.scale, 6)))

    def renamed_for_copy(self, columns: Sequence[Column]) -> tuple[Column, ...]:
        """Its bulk copy turns the letters of a name that are outside its code page into question marks."""
        return tuple(c if c.name.isascii() else replace(c, name=f"{OWN_PREFIX}{n}") for n, c in enumerate(columns))

    def copies_into(self, table: Table) -> bool:
        names = (*table.name.key, *(column.name for column in table.columns))
        return all(re.fullmatch(r"[\w ]{1,63}", name, re.ASCII) for name in names)

    def needs_reseeding(self, table: Table) -> bool:
        """Each writer sets the identity by itself, and the last to do so may not have had the furthest id."""
        return self.copies_into(table)

    def has_unused_identity(self, table: TableName) -> bool:
        """Its bulk copy does not touch the identity's sequence unless an id lies beyond the seed."""
        db = self._db
        sequences = db.query(
            "SELECT OBJECT_SCHEMA_NAME(d.objid), OBJECT_NAME(d.objid) FROM pg_catalog.pg_depend AS d "
            "JOIN pg_catalog.pg_sequence AS s ON s.seqrelid = d.objid WHERE d.refobjid = OBJECT_ID(?)",
            db.relation(table),
        )
        return any(not db.query(f"SELECT is_called FROM {db.relation(TableName(*name))}")[0][0] for name in sequences)

    def restore_names(self, stage: Stage) -> None:
        """The values are copied to new columns, because sp_rename spoils such names too."""
        db, relation = self._db, self._db.relation(stage.name)
        renamed = zip(stage.detail, self.renamed_for_copy(stage.detail), strict=True)
        if pairs := [(own, stand_in) for own, stand_in in renamed if own != stand_in]:
            for own, _ in pairs:
                db.execute(f"ALTER TABLE {relation} ADD {column_definition(own)}")
            copies = (f"{db.quote(own.name)} = {db.quote(stand_in.name)}" for own, stand_in in pairs)
            db.execute(f"UPDATE {relation} SET {', '.join(copies)}")

    def explain_identity_insert(self, error: TargetError) -> TargetError:
        if "cannot insert a non-DEFAULT value" not in str(error):
            return error
        return TargetError(
            "Babelfish ignores SET IDENTITY_INSERT for a table with a space or the like in its name, so the ids "
            f"cannot be written. Rename the table, or take IDENTITY off its column ({error})"
        )

    def new_schema_name(self, name: str) -> str:
        """A schema that was created with a capital vanishes from the sys views when its database is renamed."""
        return name.encode().lower().decode()  # The server folds only ASCII letters.

    def indexes_to_recreate(self, table: TableName) -> list[DroppableIndex]:
        scripted = self._scripts.tables[table].indexes if table in self._scripts.tables else ()
        return babelfish_indexes.droppable(self._db, table, [index.name for index in scripted if index.name])

    def described(self, catalog: Catalog, scripts: Catalog) -> Catalog:
        """Its sys views give names in lower case, and scale 6 for a column declared with 7."""
        self._scripts = scripts  # They also have the indexes' names, which the server does not keep.
        spellings: dict[TableName, list[str]] = {}
        for schema, owner, spelling in self._db.query(
            "SELECT TABLE_SCHEMA, TABLE_NAME, COLUMN_NAME FROM INFORMATION_SCHEMA.COLUMNS ORDER BY ORDINAL_POSITION"
        ):
            spellings.setdefault(TableName(schema, owner), []).append(spelling)
        names = {name: name for name in spellings}
        columns = {
            table.name: dict(zip((c.name for c in table.columns), spellings.get(table.name, ()), strict=False))
            for table in catalog
        }

        def spell(table: TableName, listed: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(columns.get(table, {}).get(name, name) for name in listed)

        declared = {(t.name, c.name.lower(), c.type) for t in scripts for c in t.columns if c.type.name in _SCALED}

        def column(table: Table, found: Column) -> Column:
            found = replace(found, name=spell(table.name, (found.name,))[0])
            as_declared = (table.name, found.name.lower(), found.type) in declared
            if found.type.name in _SCALED and found.type.scale == 6 and not as_declared:
                return replace(found, type=replace(found.type, scale=7))
            return found

        result = Catalog()
        for table in catalog:
            indexes = (replace(index, columns=spell(table.name, index.columns)) for index in table.indexes)
            keys = (
                replace(
                    key,
                    columns=spell(table.name, key.columns),
                    parent=names.get(key.parent, key.parent),
                    parent_columns=spell(key.parent, key.parent_columns),
                )
                for key in table.foreign_keys
            )
            name = names.get(table.name, table.name)
            own = tuple(column(table, c) for c in table.columns)
            result.add(replace(table, name=name, columns=own, indexes=tuple(indexes), foreign_keys=tuple(keys)))
        return result


def variant_of(db: Connection) -> Variant:
    return Babelfish(db) if "Babelfish" in db.query("SELECT @@VERSION")[0][0] else Variant()
