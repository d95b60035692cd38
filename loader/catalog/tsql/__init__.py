"""Reads table definitions out of T-SQL scripts, which are never executed."""

from loader.catalog.tsql.scripts import parse_script, read_scripts

__all__ = ["parse_script", "read_scripts"]
