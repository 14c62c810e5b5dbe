"""The one place where users' CSV tables are read, and the one place where CSV is written."""

from dbnav.support.tables.cells import MISSING
from dbnav.support.tables.reading import has_column, read_table
from dbnav.support.tables.writing import write_table

__all__ = ["MISSING", "has_column", "read_table", "write_table"]
