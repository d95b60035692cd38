"""Aggregate, which groups rows in DuckDB and computes values for each group."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from loader.batches import spool
from loader.batches.rows import Row, rows_of
from loader.batches.sizes import row_bytes
from loader.catalog import Column, SqlType
from loader.catalog.ddl import standard_quote as quote
from loader.catalog.tsql import parse_columns
from loader.contracts import FAILURE, POSITION, Chunk, Derived, ReadLimits, Spool, StepContext
from loader.errors import ConfigError, LoaderError, short_of
from loader.sources.records import chunks_of
from loader.transforms.base import BYTES_A_PYTHON_VALUE, Base, Function, Names, RowFailures, kept, listed, without
from loader.transforms.engine import Engine, engine, grouping_key

_SQL = {
    "count": "COUNT({})",
    "sum": "SUM({})",
    "min": "MIN({})",
    "max": "MAX({})",
    "first": f"arg_min_null({{}}, {POSITION})",
    "last": f"arg_max_null({{}}, {POSITION})",
}
_SIZE = Column("__size", SqlType("bigint"))
_SUM_DIGITS = 10  # A sum may have this many more whole digits than its values.


def _summed(name: str, source: Column) -> tuple[Column, str]:
    """Returns the output column for a sum, and the SQL that computes it."""
    value, usual = quote(source.name), source.narrow
    if source.type.family != "decimal":
        kind = "bigint" if source.type.family == "integer" else "float"
        return Column(name, SqlType(kind)), f"CAST(SUM({value}) AS {'double' if kind == 'float' else kind})"
    places = source.type.scale
    if usual:  # The type was widened, so it can give up some decimal places to make room for the sum.
        places = max(usual.scale, min(places, 38 - (usual.precision - usual.scale) - _SUM_DIGITS))
    wide, narrow = SqlType.of("decimal", 38, places), usual and SqlType.of("decimal", 38, usual.scale)
    return Column(name, wide, narrow=narrow), f"SUM(CAST({value} AS {wide}))"


@dataclass(frozen=True)
class Aggregate(Base):
    """`values` maps each new column to "count", to (operation, column), or to (function of a group's rows, type).

    Groups come out in the order of their keys.
    """

    values: Mapping[str, str | Sequence[Any]]
    by: Names = ()

    def __post_init__(self) -> None:
        if not isinstance(self.values, Mapping):
            raise ConfigError("Aggregate's values name each new column, such as {'Total': ('sum', 'Amount')}.")

    @property
    def key_columns(self) -> list[str]:
        return listed(self.by)

    def _parts(self, inputs: Sequence[Column]) -> Iterator[tuple[Derived, str | Function]]:
        """Yields each new column, with its SQL or its function."""
        for name, given in self.values.items():
            parts: list[Any] = [given] if isinstance(given, str) or callable(given) else list(given)
            how, what, *_ = [*parts, None, None]
            if callable(how):
                if not isinstance(what, str):
                    raise ConfigError(f"Aggregate: give {name} as (function, type), such as (median, 'float').")
                yield Derived(Column(name, parse_columns(f"c {what}")[0].type), None), how
                continue
            self.choose(name, str(how), *_SQL)
            if how == "count":
                counted = quote(self.find(inputs, what).name) if what else "*"
                yield Derived(Column(name, SqlType("bigint")), None), _SQL[how].format(counted)
                continue
            source = self.find(inputs, str(what))
            column, sql = source.loose(name), _SQL[str(how)].format(quote(source.name))
            if how == "sum":
                if source.type.family not in ("integer", "decimal", "float"):
                    raise ConfigError(f"Aggregate cannot sum {source.name}, which is {source.type}.")
                column, sql = _summed(name, source)
            yield Derived(column, source.name), sql

    def columns(self, inputs: Sequence[Column]) -> Sequence[Derived]:
        return [*kept(self.find(inputs, name) for name in listed(self.by)), *(new for new, _ in self._parts(inputs))]

    def inputs(self, outputs: Sequence[Column]) -> Sequence[Column]:
        """The source need not have a column that is made here, unless a function or an operation may read it."""
        given = [value if isinstance(value, list | tuple) else [value] for value in self.values.values()]
        if any(callable(part) for parts in given for part in parts):
            return outputs
        read = {str(name).lower() for name in (*self.key_columns, *(name for parts in given for name in parts[1:]))}
        return without(outputs, (name for name in self.values if name.lower() not in read))

    def _carried(self, inputs: Sequence[Column]) -> list[str]:
        """The columns of which only the first or the last value is taken."""
        given = [value for value in self.values.values() if isinstance(value, list | tuple) and len(value) > 1]
        picked = [self.find(inputs, name) for how, name, *_ in given if how in ("first", "last")]
        compared = [name for how, name, *_ in given if how in ("min", "max")]
        return [column.name for column in without(picked, [*self.key_columns, *compared])]

    def gather(self, rows: Spool, context: StepContext, limits: ReadLimits) -> Iterator[Chunk]:
        keys, parts = [self.find(context.inputs, name) for name in listed(self.by)], list(self._parts(context.inputs))
        built_in = {new.column: how for new, how in parts if isinstance(how, str)} | {_SIZE: "COUNT(*)"}
        functions = {new.column.name: how for new, how in parts if not isinstance(how, str)}
        order = list(map(grouping_key, keys))
        values = dict(zip(keys, order, strict=True)) | built_in
        selected = ", ".join(f"{sql} AS {quote(column.name)}" for column, sql in values.items())
        grouping = f" GROUP BY {', '.join(order)} ORDER BY {', '.join(order)}" if keys else ""
        with engine(self.name, rows, limits.engine_bytes) as db:
            groups = db.query(f"SELECT {selected} FROM t{grouping}", self._carried(context.inputs), t=rows)
            if not functions:
                yield from spool.internal_chunks(groups, limits)
                return
            results = (result for batch in groups for result in rows_of(batch, [*keys, *built_in]))
            yield from chunks_of(self._with_functions(db, rows, order, results, functions, limits.engine_bytes), limits)

    def _with_functions(
        self,
        db: Engine,
        rows: Spool,
        order: list[str],
        results: Iterator[Row],
        functions: dict[str, Function],
        memory: int,
    ) -> Iterator[Row]:
        """Adds the functions' values to each group's result. A second query gives the rows, sorted by group."""
        carried = [column.name for column in without(rows.columns, self.key_columns)]
        batches = db.query(f"SELECT * FROM t ORDER BY {', '.join([*order, POSITION])}", carried, t=rows)
        members = (
            member
            for batch in batches
            for member in zip(rows_of(batch, rows.columns), row_bytes(batch).tolist(), strict=True)
        )
        failures = RowFailures(self.name)
        for result in results:
            size, group = result.pop(_SIZE.name), list[Row]()
            needed = size * len(rows.columns) * BYTES_A_PYTHON_VALUE
            for row, length in islice(members, size):
                if (needed := needed + length) > memory // 2:
                    message = f"Aggregate's function cannot be given a group of {size:,} rows. Raise --memory-limit"
                    rest = length * (size - len(group))
                    raise short_of(LoaderError(message), "blocking", 2 * (needed + rest))
                group.append(row)
            try:
                result.update({name: function(group) for name, function in functions.items()})
            except Exception as error:
                result[FAILURE] = failures.describe(error)
            yield result
