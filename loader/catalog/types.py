"""SQL Server's scalar types. Every column is described in these, whatever the target."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    import pyarrow as pa

MAX = -1
# SQL Server implements these in .NET. They are carried as text, which only that server converts.
CLR_TYPES = ("hierarchyid", "geography", "geometry")

INTEGER_RANGES = {
    "tinyint": (0, 255),
    "smallint": (-(2**15), 2**15 - 1),
    "int": (-(2**31), 2**31 - 1),
    "bigint": (-(2**63), 2**63 - 1),
}
_FAMILIES = {
    "bit": "bit",
    "integer": " ".join(INTEGER_RANGES),
    "decimal": "decimal money smallmoney",
    "float": "float real",
    "date": "date",
    "time": "time",
    "datetime": "datetime smalldatetime datetime2",
    "datetimeoffset": "datetimeoffset",
    "text": "char varchar text nchar nvarchar ntext xml " + " ".join(CLR_TYPES),
    "binary": "binary varbinary image",
    "uuid": "uniqueidentifier",
}
_FAMILY_OF = {name: family for family, names in _FAMILIES.items() for name in names.split()}
_WIDEST = {"char": 8000, "varchar": 8000, "binary": 8000, "varbinary": 8000, "nchar": 4000, "nvarchar": 4000}
_SCALED = ("time", "datetime2", "datetimeoffset")
SYNONYMS = {
    "integer": "int",
    "numeric": "decimal",
    "dec": "decimal",
    "double precision": "float",
    "character": "char",
    "char varying": "varchar",
    "character varying": "varchar",
    "binary varying": "varbinary",
    "nchar varying": "nvarchar",
    "national char": "nchar",
    "national character": "nchar",
    "national char varying": "nvarchar",
    "national character varying": "nvarchar",
    "national text": "ntext",
    "timestamp": "rowversion",
}


@dataclass(frozen=True)
class NativeType:
    """The limits of a PostgreSQL or DuckDB type that matches no SQL Server type.

    For such a column, the SqlType only says how values are stored in batches. These limits say which values fit.
    """

    name: str  # as the target spells it
    limits: tuple[int, int] | None = None  # the least and greatest whole number, or 100 ns tick
    characters: int | None = None  # the longest text, counted in characters
    counts_bytes: bool = False  # whether `characters` counts UTF-8 bytes, as in a database with no encoding
    is_padded: bool = False  # as char(n) is
    encoding: str | None = None  # Python's name for the database's encoding, unless that holds all of Unicode
    is_numeric: bool = False  # a number that may have more digits than a decimal holds, and so is carried as text
    digits: tuple[int, int] | None = None  # such a number's precision and scale, if it declares them
    is_opaque: bool = False  # a type that only its server can read, such as jsonb, which is carried as text


# Returns the values as the server would store them, with NULL for each that it refuses, and the reasons by row.
Validate = Callable[["pa.Array"], tuple["pa.Array", dict[int, str]]]


class Validator(Protocol):
    """Asks a server what it makes of a column's values. It is pickled, and started in each parser."""

    def start(self, kind: "SqlType") -> Validate: ...


@dataclass(frozen=True)
class SqlType:
    name: str
    length: int = 0
    precision: int = 0
    scale: int = 0
    # numeric and decimal behave alike, but SQL Server refuses a foreign key from one to the other.
    spelled_numeric: bool = False
    native: NativeType | None = field(default=None, repr=False)
    validator: Validator | None = field(default=None, repr=False)

    @classmethod
    def of(cls, name: str, *sizes: int) -> "SqlType":
        """Builds a type from its T-SQL name and sizes, filling in default sizes. Raises ValueError for a bad size."""
        written = name.lower()
        name = SYNONYMS.get(written, written)
        first = sizes[0] if sizes else None
        if name == "sysname":
            return cls("nvarchar", 128)
        if name in _WIDEST:
            length = 1 if first is None else first
            if not (1 <= length <= _WIDEST[name] or (length == MAX and "var" in name)):
                raise ValueError(f"the length of {name} must be from 1 to {_WIDEST[name]}")
            return cls(name, length)
        if name in ("text", "ntext", "image", "xml", *CLR_TYPES):
            return cls(name, MAX)
        if name == "decimal":
            precision, scale = 18 if first is None else first, sizes[1] if len(sizes) > 1 else 0
            if not (1 <= precision <= 38 and 0 <= scale <= precision):
                raise ValueError("decimal takes a precision from 1 to 38 and a scale no greater")
            return cls(name, precision=precision, scale=scale, spelled_numeric=written == "numeric")
        if name in ("money", "smallmoney"):
            return cls(name, precision=19 if name == "money" else 10, scale=4)
        if name in _SCALED:
            if first is not None and not 0 <= first <= 7:
                raise ValueError(f"the scale of {name} must be from 0 to 7")
            return cls(name, scale=7 if first is None else first)
        if name == "float" and first is not None and first <= 24:
            return cls("real")
        return cls(name, scale=3 if name == "datetime" else 0)

    @property
    def family(self) -> str:
        """The group of types that share value rules, such as `integer`. Types that we cannot load are `other`."""
        return "text" if self.is_opaque else _FAMILY_OF.get(self.name, "other")

    @property
    def is_clr(self) -> bool:
        return self.name in CLR_TYPES

    @property
    def is_opaque(self) -> bool:
        return self.native is not None and self.native.is_opaque

    @property
    def is_opaque_money(self) -> bool:
        """PostgreSQL's money, which is a number although it is carried as text."""
        return self.native == NativeType("money", is_opaque=True)

    @property
    def portable(self) -> "SqlType":
        """The type without the rules of the database that it came from, for a new table in any target."""
        return SqlType("nvarchar", MAX) if self.is_opaque else replace(self, native=None, validator=None)

    @property
    def has_date(self) -> bool:
        return self.family in ("date", "datetime", "datetimeoffset")

    @property
    def uses_code_page(self) -> bool:
        return self.name in ("char", "varchar", "text")

    @property
    def is_padded(self) -> bool:
        """Whether values are padded with blanks, so that trailing blanks are not significant."""
        return self.name in ("char", "nchar") or (self.native is not None and self.native.is_padded)

    @property
    def is_number_as_text(self) -> bool:
        return self.native is not None and self.native.is_numeric

    @property
    def for_transforms(self) -> "SqlType":
        """The type that transforms see. A number carried as text becomes a decimal, so they can compute with it.

        Digits beyond that decimal's scale are rounded.
        """
        if not (self.native and self.native.is_numeric):
            return self
        scale = min(38, max(12, self.native.digits[1] if self.native.digits else 0))
        return SqlType("decimal", precision=38, scale=scale, native=NativeType(self.native.name))

    @property
    def bounds(self) -> tuple[int, int]:
        """The least and greatest value of an exact number, in units of its last digit."""
        like = {"money": "bigint", "smallmoney": "int"}.get(self.name, self.name)
        low, high = INTEGER_RANGES.get(like, (1 - 10**self.precision, 10**self.precision - 1))
        if self.native and self.native.limits:
            return max(low, self.native.limits[0]), min(high, self.native.limits[1])
        return low, high

    def __str__(self) -> str:
        if self.name in _WIDEST:
            return f"{self.name}({'max' if self.length == MAX else self.length})"
        if self.name == "decimal":
            return f"{'numeric' if self.spelled_numeric else 'decimal'}({self.precision},{self.scale})"
        return f"{self.name}({self.scale})" if self.name in _SCALED else self.name
