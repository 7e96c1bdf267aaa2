"""Which reader a content type or a file name calls for."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal, cast

from driftline.domain.rows import Kind
from driftline.ingest.arrow_rows import arrow_chunks, parquet_chunks
from driftline.ingest.batch import BadInput, Chunk, UnknownFormat
from driftline.ingest.csv_rows import csv_chunks
from driftline.ingest.json_rows import json_chunks
from driftline.ingest.values import shown

Format = Literal["json", "lines", "csv", "parquet", "arrow"]

JSON = "application/json"
JSON_LINES = "application/x-ndjson"
ARROW = "application/vnd.apache.arrow.stream"
GZIP_MARK = b"\x1f\x8b"
UNDATED_HEADER = "Driftline-Undated-Rows"  # in the answer to a body: how many of its good rows have no timestamp

# Subtypes of application/ or text/, with or without "x-". Forms, text/plain and no type at all must stay out:
# another site's page can post those without the browser asking first.
_SUBTYPES: dict[Format, str] = {
    "json": "json",
    "lines": "ndjson jsonl jsonlines json-lines ldjson",
    "csv": "csv tsv comma-separated-values tab-separated-values",
    "parquet": "parquet vnd.apache.parquet",
    "arrow": "arrow feather vnd.apache.arrow vnd.apache.arrow.stream vnd.apache.arrow.file",
}
_EXTENSIONS: dict[Format, str] = {
    "json": ".json",
    "lines": ".jsonl .ndjson",
    "csv": ".csv .tsv",
    "parquet": ".parquet",
    "arrow": ".arrow .arrows .feather .ipc",
}


def body_format(content_type: str | None) -> Format:
    media_type = (content_type or "").partition(";")[0].strip().lower()
    family, _, subtype = media_type.partition("/")
    for name, subtypes in _SUBTYPES.items():
        if family in ("application", "text") and subtype.removeprefix("x-").rpartition("+")[2] in subtypes.split():
            return name
    problem = f"Content-Type {shown(media_type)} is not accepted" if media_type else "Content-Type is missing"
    raise UnknownFormat(
        f"{problem}; send the header `Content-Type: {JSON}`, or {JSON_LINES}, text/csv, "
        f"application/vnd.apache.parquet or {ARROW}"
    )


def named_format(path: Path) -> Format | None:
    extension = Path(path.name.lower().removesuffix(".gz")).suffix
    return next((name for name, extensions in _EXTENSIONS.items() if extension in extensions.split()), None)


def file_format(path: Path) -> Format:
    if name := named_format(path):
        return name
    raise UnknownFormat(
        f"the name {path.name} does not tell the format; "
        f"end it in one of {' '.join(_EXTENSIONS.values())}, with or without .gz"
    )


def chunks(stream: IO[bytes], form: Format, kind: Kind, *, limited: bool) -> Iterator[Chunk]:
    """`limited` applies the limits on a whole body, which files are free of."""
    if form == "csv":
        return csv_chunks(stream, kind)
    if form == "parquet":
        return parquet_chunks(stream, limited=limited)
    if form == "arrow":
        return arrow_chunks(stream, limited=limited)
    return json_chunks(stream, lines=form == "lines")


@contextmanager
def gunzipped(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    try:
        with gzip.open(stream) as plain:
            yield cast(IO[bytes], plain)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise BadInput("the gzip data is damaged or cut short; compress it again") from None
