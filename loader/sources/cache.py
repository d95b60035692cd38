"""Matches the files in the cache folder to tables."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from loader.catalog import Catalog, TableName
from loader.contracts import OWN_PREFIX
from loader.errors import ConfigError
from loader.sources.remote_folders import files_in
from loader.support.urls import Location, Url

# Of two files for one table in one format, the one whose compression is listed first is used.
COMPRESSIONS = (".zstd", ".zst", ".gz", "")
_FORMATS = (".json", ".jsonl", ".ndjson", ".csv", ".tsv")
_PARQUET = ".parquet"  # It has its own compression.
SUFFIXES = (*(kind + compression for kind in _FORMATS for compression in COMPRESSIONS), _PARQUET)

log = logging.getLogger("loader")


@dataclass
class Cache:
    files: dict[TableName, Location] = field(default_factory=dict)
    unmatched: list[Location] = field(default_factory=list)  # files that match no table
    warnings: dict[Location, str] = field(default_factory=dict)  # by the file that each is about


def split_name(file: Location) -> tuple[str, str] | None:
    """Splits a file's name into the table's name and the format, such as `json`. Returns None for other files."""
    suffix = next((suffix for suffix in SUFFIXES if file.name.lower().endswith(suffix)), None)
    is_data = not file.name.startswith((".", OWN_PREFIX))  # The manifest has the loader's prefix.
    return (file.name[: -len(suffix)], suffix.split(".")[1]) if suffix and is_data else None


def _is_parquet(file: Location) -> bool:
    return file.suffix.lower() == _PARQUET


def _spellings(table: TableName) -> list[str]:
    names = (table.name, table.qualified)
    return list(dict.fromkeys([*map(str.lower, names), *names]))


def files_by_stem(
    folder: Location, warnings: dict[Location, str] | None = None, tables: Sequence[TableName] = ()
) -> dict[str, list[Location]]:
    """Groups a folder's data files by table name, in lower case.

    If a file is there both compressed and uncompressed, only the compressed one is listed. If that is the older
    one, a warning is logged, and put into `warnings`. A Parquet file gives way to any other in the same way.

    The names of `tables` are tried on a server that does not say which files it has.
    """
    files: Sequence[Location]
    if isinstance(folder, Url):
        files = sorted(files_in(folder, SUFFIXES, [_spellings(name) for name in tables]), key=str)
    else:
        files = sorted(folder.iterdir())
    found: dict[str, list[Location]] = {}
    for compression in COMPRESSIONS:
        for file in sorted(files, key=_is_parquet):
            if (parts := split_name(file)) and file.name.lower().endswith(parts[1] + compression):
                candidates = found.setdefault(parts[0].lower(), [])
                rivals = (other for other in candidates if split_name(other) == parts or _is_parquet(file))
                if not (preferred := next(rivals, None)):
                    candidates.append(file)
                elif file.stat().st_mtime > preferred.stat().st_mtime + 2:  # some file systems round to two seconds
                    warning = f"{file} is newer than {preferred.name}, but is not loaded while that is there."
                    log.warning("%s", warning)
                    if warnings is not None:
                        warnings[preferred] = warning
    return found


def _is_object(file: Location) -> bool:
    """Whether this is a .json file that holds one object, such as a report or settings, and so is not an extract."""
    if file.suffix.lower() != ".json":
        return False
    with file.open("rb") as stream:
        if stream.read(1) != b"{":
            return False
        return not re.match(rb"[^\n]*\}\s*\n\{", stream.read(2**20))  # JSON Lines


def read_cache(folder: Location, catalog: Catalog, wrapped: bool = False) -> Cache:
    """If the JSON files are `wrapped`, one that holds an object is an extract too."""
    if not isinstance(folder, Url) and not folder.is_dir():
        raise ConfigError(
            f"There is no cache folder {folder}. Name yours with --cache-dir, or make a sample: python -m loader sample"
        )
    cache = Cache()
    found = files_by_stem(folder, cache.warnings, list(catalog.tables))
    by_stem: dict[str, list[TableName]] = {}
    for table in catalog:
        for stem in (table.name.name, table.name.qualified):
            by_stem.setdefault(stem.lower(), []).append(table.name)
    for stem, file in ((stem, file) for stem, files in found.items() for file in files):
        names = by_stem.get(stem, [])
        if len(names) > 1:
            choices = " or ".join(name.qualified.lower() + file.name[len(stem) :] for name in names)
            raise ConfigError(f"{file} could be for more than one table. Rename it {choices}.")
        if not names:
            cache.unmatched += [file] if file.is_file() and (wrapped or not _is_object(file)) else []
        elif cache.files.setdefault(names[0], file) != file:
            raise ConfigError(f"{cache.files[names[0]]} and {file} are both for {names[0]}. Remove one.")
    return cache
