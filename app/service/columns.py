"""A table's column names, without reading its rows."""

from app.model.markers import Markers
from app.settings import Limits
from app.tables.names import Names
from app.tables.options import ReadOptions
from app.tables.readers.formats import Upload
from app.tables.table import ReadContext


def column_names(upload: Upload, options: ReadOptions, limits: Limits) -> list[str]:
    names = Names(upload.open(ReadContext(options, limits, Markers(options.na_values or ()))).columns)
    return [name for index, name in enumerate(names.all) if not names.is_ignored(index)]
