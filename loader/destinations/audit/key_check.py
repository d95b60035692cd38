"""The dialect of the `check` command, which stages only the columns that belong to a key."""

from dataclasses import replace

from loader.catalog import Catalog
from loader.contracts import POSITION_COLUMN, Stage
from loader.destinations.audit import WHOLE_ROWS
from loader.destinations.duckdb.dialect import DuckDialect
from loader.destinations.sql import portable
from loader.destinations.sql.state import State


class KeysOnlyDialect(DuckDialect):
    def create_stage(self, stage: Stage, tables: Catalog) -> Stage:
        table = stage.table
        keys = [key.columns for key in table.unique_keys] + [key.columns for key in table.foreign_keys]
        keys.append(stage.natural_key)
        keys += [key.parent_columns for _, key in self._keys_to(table.name, tables)]
        if stage.method == WHOLE_ROWS:
            keys.append(tuple(column.name for column in stage.columns if column != POSITION_COLUMN))
        names = {name for key in keys for name in key}
        columns = (*(c for c in stage.columns if c.name in names), POSITION_COLUMN)
        lines = (f"{self.db.quote(column.name)} {portable.type_name(column.type)}" for column in columns)
        self.db.execute(f"CREATE TABLE {self.db.relation(stage.name)} ({', '.join(lines)})")
        return replace(stage, columns=columns, method="")

    def read_catalog(self, schema: Catalog, state: State) -> Catalog:
        return schema
