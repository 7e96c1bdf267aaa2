"""Bodies and files in, typed Arrow tables out, with an error for each row that cannot be used.

A reader in `formats` cuts its input into chunks of uninterpreted rows; `connectors` makes such rows of what model
servers log. `fields` finds what each column is for, `columns` and `timestamps` parse the values, and `tables` makes the
batch.
"""

from driftline.ingest.bodies import read_body
from driftline.ingest.files import read_file
from driftline.ingest.types import BadInput, Dialect, ParsedRows, RowError, TooLarge
from driftline.ingest.values import canonical, check_name

__all__ = [
    "BadInput",
    "Dialect",
    "ParsedRows",
    "RowError",
    "TooLarge",
    "canonical",
    "check_name",
    "read_body",
    "read_file",
]
