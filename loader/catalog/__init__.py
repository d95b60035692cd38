"""One description of tables, which scripts and targets fill and everything else reads."""

from loader.catalog.model import Catalog, Column, ColumnRules, ForeignKey, Index, Table, TableName
from loader.catalog.types import MAX, SqlType

__all__ = ["MAX", "Catalog", "Column", "ColumnRules", "ForeignKey", "Index", "SqlType", "Table", "TableName"]
