"""Loads compressed JSON extracts into SQL Server, PostgreSQL or DuckDB."""

__version__ = "0.1.0"
