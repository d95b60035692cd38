"""Every setting, with its type and default. The field names are the keys of config.toml."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from loader.catalog import ColumnRules

Count = Annotated[int, Meta(ge=1)]


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    workers: Count | None = None
    writers: Count | None = None
    create_database: bool = False
    memory_limit: str | int | None = None
    max_record_size: str | int | None = None
    timeout: Annotated[float, Meta(gt=0, le=86_400)] = 60
    retries: Annotated[int, Meta(ge=0)] = 2
    skip_unchanged: bool = False
    temp_dir: Path | None = None


@dataclass(frozen=True, kw_only=True)
class SharedSettings:
    """These may be given once for all tables, or for one."""

    code_page: int = 1252
    date_format: str | None = None
    fire_triggers: bool = False
    max_rejects: str | int = 0
    reject_dir: Path = Path("rejects")


@dataclass(frozen=True, kw_only=True)
class TableSettings(SharedSettings):
    file: Path | None = None
    columns: dict[str, ColumnRules] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Settings(RunSettings, SharedSettings):
    cache_dir: Path = Path()
    schema: Path | None = None
    target: str = field(default="duckdb:///dev.duckdb", repr=False)
    tables: dict[str, TableSettings] = field(default_factory=dict)

    def for_other_tables(self) -> TableSettings:
        return TableSettings(**{key.name: getattr(self, key.name) for key in fields(SharedSettings)})
