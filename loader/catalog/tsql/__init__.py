"""Reads table definitions out of T-SQL scripts, which are never executed."""

from loader.catalog.tsql.scripts import parse_columns, parse_script, read_scripts, read_text

__all__ = ["parse_columns", "parse_script", "read_scripts", "read_text"]
