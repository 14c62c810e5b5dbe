"""The one place where users' CSV tables are read, and the one place where CSV is written."""

from dbnav.support.tables.cells import MISSING as MISSING
from dbnav.support.tables.reading import has_column as has_column
from dbnav.support.tables.reading import read_table as read_table
from dbnav.support.tables.writing import write_table as write_table
