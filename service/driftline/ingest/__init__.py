"""Bodies and files in, typed Arrow tables out, with an error for each row that cannot be used.

A reader in `formats` cuts its input into chunks of uninterpreted rows; `connectors` makes such rows of what model
servers log. `fields` finds what each column is for, `columns` and `timestamps` parse the values, and `tables` makes the
batch.
"""

from driftline.ingest.batch import BadInput, Batch, Dialect, RowError, TooLarge, UnknownFormat
from driftline.ingest.bodies import read_body
from driftline.ingest.files import Part, file_parts, read_file
from driftline.ingest.limits import MAX_BODY_BYTES
from driftline.ingest.values import canonical, check_name

__all__ = [
    "MAX_BODY_BYTES",
    "BadInput",
    "Batch",
    "Dialect",
    "Part",
    "RowError",
    "TooLarge",
    "UnknownFormat",
    "canonical",
    "check_name",
    "file_parts",
    "read_body",
    "read_file",
]
