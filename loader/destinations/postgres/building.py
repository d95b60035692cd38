"""How a table of a new PostgreSQL database is stripped for its rows, and restored."""

from collections.abc import Collection
from dataclasses import replace

from loader.catalog import Catalog, TableName
from loader.contracts import Stage
from loader.destinations.postgres import catalog, indexes
from loader.destinations.sql.blame import blaming
from loader.destinations.sql.building import BuildDialect, drop_indexes
from loader.destinations.sql.connection import Connection
from loader.destinations.sql.deferred import Step

# COPY refuses a table with row security. A user's function in a constraint or a default may read any other table.
_ORDINARY = """
SELECT c.oid FROM pg_class AS c WHERE relkind = 'r' AND NOT relrowsecurity
AND NOT EXISTS (SELECT FROM pg_inherits WHERE c.oid IN (inhrelid, inhparent))
AND c.oid NOT IN (
    SELECT conrelid FROM pg_constraint AS k JOIN pg_depend ON classid = 'pg_constraint'::regclass AND objid = k.oid
    WHERE refclassid = 'pg_proc'::regclass AND contype = 'c'
    UNION SELECT adrelid FROM pg_attrdef AS a JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = a.oid
    WHERE refclassid = 'pg_proc'::regclass)
"""
_COMMENT = """
SELECT format('COMMENT ON CONSTRAINT %I ON %s IS %L', conname, conrelid::regclass, description) FROM pg_constraint AS k
JOIN pg_description ON classoid = 'pg_constraint'::regclass AND objoid = k.oid
WHERE conrelid = to_regclass(?) AND conname = ?
"""
_UNVALIDATED = """
SELECT conrelid, format('ALTER TABLE %s VALIDATE CONSTRAINT %I', conrelid::regclass, conname) FROM pg_constraint
WHERE NOT convalidated AND conparentid = 0 AND COALESCE(to_jsonb(pg_constraint) ->> 'conenforced', 'true') = 'true'
"""


class PostgresBuildDialect(BuildDialect):
    def __init__(self, db: Connection) -> None:
        self._db = db
        self._names: dict[int, TableName] = {}

    def begin(self) -> None:
        self._names = catalog.table_names(self._db)

    def ordinary_tables(self) -> set[TableName]:
        return {self._names[oid] for (oid,) in self._db.query(_ORDINARY) if oid in self._names}

    def drop_foreign_keys(self, tables: Collection[TableName]) -> list[Step]:
        db, steps = self._db, []
        oids = catalog.listed(family.oid for family in catalog.families(db, tables).values())
        touching = f"conrelid IN {oids} OR confrelid IN {oids}"
        for child, key, definition, relation in catalog.foreign_keys(db, touching):
            constraint = f"CONSTRAINT {db.quote(str(key.name))}"
            add = f"ALTER TABLE {relation} ADD {constraint} {definition.removesuffix(' NOT VALID')}"
            steps.append(Step(child, [add, *(sql for (sql,) in db.query(_COMMENT, relation, key.name))], key=key))
            db.execute(f"ALTER TABLE {relation} DROP {constraint}")
        return steps

    def drop_indexes_and_triggers(self, table: TableName) -> list[Step]:
        db = self._db
        steps, last = drop_indexes(db, table, indexes.droppable(db, table)), []
        for relation, what, always in catalog.triggers_and_rules(db, [catalog.oid_of(db, table)]):
            db.execute(f"ALTER TABLE ONLY {relation} DISABLE {what}")
            last.append(f"ALTER TABLE ONLY {relation} ENABLE {'ALWAYS ' if always else ''}{what}")
        return [*steps, Step(table, last)]

    def has_unique_index(self, table: TableName) -> bool:
        found = "SELECT 1 FROM pg_index WHERE indrelid = to_regclass(?) AND indisunique"
        return bool(self._db.query(found, self._db.relation(table)))

    def takes_rows_directly(self, stage: Stage) -> bool:
        return True

    def direct_stage(self, stage: Stage) -> Stage:
        direct = super().direct_stage(stage)
        return replace(direct, detail=catalog.takes_binary(self._db, direct))

    def gather_statistics(self, table: TableName) -> list[str]:
        return [f"ANALYZE {self._db.relation(table)}"]

    def finish(self, tables: Catalog) -> list[tuple[TableName, str]]:
        for oid, sql in self._db.query(_UNVALIDATED):
            if oid in self._names:
                with blaming(self._names[oid]):
                    self._db.execute(sql)
        return []
