"""How much ingest takes. docs/reference/limits.md states each of these to users."""

from driftline.domain.rows import MAX_CLASSES, MAX_FEATURES
from driftline.ingest.types import TooLarge

MIB = 2**20

MAX_BODY_BYTES = 64 * MIB  # also after gunzipping
MAX_DECODED_BYTES = 512 * MIB  # a Parquet or Arrow body, once its own compression is undone
MAX_BODY_ROWS = 2_000_000
MAX_CELLS = 50_000_000  # rows x columns, empty cells included
MAX_COLUMNS = MAX_FEATURES + MAX_CLASSES + 20
MAX_ROW_BYTES = 8 * MIB
MAX_DEPTH = 10
MAX_TEXT_LENGTH = 100_000
MAX_ID_LENGTH = 1000
MAX_EMBEDDING = 8192
MAX_ERRORS = 100
MAX_CALL_ROWS = 100_000  # in one request to a model server
MAX_CALL_VALUES = 2_000_000

# Input is worked through in chunks of about this size, which bounds the memory that parsing takes.
CHUNK_ROWS = 20_000
CHUNK_BYTES = 4 * MIB


def check_shape(rows: int, columns: int) -> None:
    """Called before columns are built, since rows that share few keys take far more room as a table."""
    if columns > MAX_COLUMNS:
        raise TooLarge(
            f"the rows have {columns:,} different fields, and the limits are {MAX_FEATURES:,} features and "
            f"{MAX_CLASSES:,} classes; send fewer, and keep ids and other values out of field names"
        )
    if rows * columns > MAX_CELLS:
        raise TooLarge(
            f"{rows:,} rows of {columns:,} different fields is past the limit of {MAX_CELLS:,} cells; "
            "send fewer rows at a time"
        )


def check_row_size(size: int) -> None:
    if size > MAX_ROW_BYTES:
        raise TooLarge(f"one row is past the limit of {MAX_ROW_BYTES // MIB} MiB; check the format and its line ends")
