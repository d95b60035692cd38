"""Which file of the cache folder belongs to which table."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from loader.catalog import Catalog, TableName
from loader.errors import ConfigError

SUFFIXES = (".json.zstd", ".json.zst")  # of two files for one table, the one listed first is used


@dataclass
class Cache:
    files: dict[TableName, Path] = field(default_factory=dict)
    strays: list[Path] = field(default_factory=list)  # these match no table


def _by_stem(files: Iterable[Path]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for suffix in SUFFIXES:
        for file in files:
            name = file.name.lower()
            if name.endswith(suffix) and not name.startswith("."):
                other = found.setdefault(name.removesuffix(suffix), file)
                if other != file and other.name.lower() == name:
                    raise ConfigError(f"{other} and {file} differ only in letter case. Remove one.")
    return found


def read_cache(folder: Path, catalog: Catalog) -> Cache:
    if not folder.is_dir():
        raise ConfigError(
            f"There is no cache folder {folder}. Name yours with --cache-dir, or make a sample: python -m loader sample"
        )
    cache = Cache()
    for stem, file in sorted(_by_stem(sorted(folder.iterdir())).items(), key=lambda item: len(item[0])):
        names = [table.name for table in catalog if stem in (table.name.name.lower(), table.name.qualified.lower())]
        if len(names) > 1:
            choices = " or ".join(name.qualified.lower() + file.name[len(stem) :] for name in names)
            raise ConfigError(f"{file} could be for more than one table. Rename it {choices}.")
        if not names:
            cache.strays.append(file)
        elif cache.files.setdefault(names[0], file) != file:
            raise ConfigError(f"{cache.files[names[0]]} and {file} are both for {names[0]}. Remove one.")
    return cache
