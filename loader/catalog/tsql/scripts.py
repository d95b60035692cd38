"""Reads a T-SQL schema from a file, a folder of files or a string."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

from loader.catalog.model import Catalog, Column
from loader.catalog.tsql.sqlcmd import Variables
from loader.catalog.tsql.statements import Schema
from loader.catalog.tsql.tokens import Cursor
from loader.errors import ConfigError
from loader.support.ordering import in_number_order

# A script with none of these words is not parsed. Scripts that only insert data can be very large.
_ABOUT_TABLES = re.compile(r"\b(?:TABLE|INDEX|sp_rename|TRANSFER|CREATE\s+TYPE)\b", re.IGNORECASE)
_TYPE = re.compile("TYPE", re.IGNORECASE)
_UNDOES_A_MIGRATION = re.compile(r"[._]down\.sql$|^down\.sql$|^U[\d._]+__", re.IGNORECASE)


def read_text(path: Path) -> str:
    """Reads a text file in UTF-8 or UTF-16, as editors and SSMS save it."""
    try:
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:  # It is not chained, because it holds the file's text and so any password.
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}, line {line}: this is not UTF-8 or UTF-16. Save the file as UTF-8.") from None


def _parse(scripts: Iterable[tuple[str, str]]) -> Catalog:
    schema, scripts = Schema(), [(text, origin) for text, origin in scripts if _ABOUT_TABLES.search(text)]
    for text, origin in scripts:
        if _TYPE.search(text):
            schema.read_types(Cursor(text, origin))
    for text, origin in scripts:
        schema.read(Cursor(text, origin))
    return schema.catalog()


def parse_script(text: str, origin: str = "script") -> Catalog:
    return _parse([(text, origin)])


def parse_columns(columns: str | Iterable[Column]) -> tuple[Column, ...]:
    """Parses columns written as in CREATE TABLE, such as `Id int NOT NULL, Name nvarchar(40)`."""
    if not isinstance(columns, str):
        return tuple(columns)
    return next(iter(parse_script(f"CREATE TABLE t ({columns})", "columns"))).columns if columns.strip() else ()


def script_files(path: Path) -> list[Path]:
    """The script itself, or the .sql files under a folder in order, leaving out down migrations."""
    if not path.is_dir():
        return [path]
    files = sorted((file for file in path.rglob("*") if file.suffix.lower() == ".sql"), key=in_number_order)
    return [file for file in files if not _UNDOES_A_MIGRATION.search(file.name)]


def read_scripts(path: Path) -> Catalog:
    """Reads the tables of one script, or of a folder of scripts."""
    variables = Variables()
    catalog = _parse((variables.apply(read_text(file)), str(file)) for file in script_files(path))
    if variables.includes_files and not path.is_dir():
        raise ConfigError(f"{path} includes other scripts with :r, which is not followed. Give their folder instead.")
    if not catalog.tables:
        raise ConfigError(f"Found no CREATE TABLE in {path}.")
    return catalog
