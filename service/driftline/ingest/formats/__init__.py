"""The formats of bodies and files. Each has a reader that cuts a stream into chunks of uninterpreted rows."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from driftline.domain.rows import Kind
from driftline.ingest.formats.arrow_rows import arrow_chunks
from driftline.ingest.formats.csv_rows import csv_chunks
from driftline.ingest.formats.json_rows import json_chunks
from driftline.ingest.types import BadInput, Chunk, UnknownFormat
from driftline.ingest.values import shown

JSON = "application/json"
JSON_LINES = "application/x-ndjson"
ARROW = "application/vnd.apache.arrow.stream"
GZIP_MARK = b"\x1f\x8b"
UNDATED_HEADER = "Driftline-Undated-Rows"  # in the answer to a body: how many of its good rows have no timestamp

# Each format's subtypes, of application/ or text/, with or without "x-"; and its extensions. Forms, text/plain and no
# type at all must stay out: another site's page can post those without the browser asking first.
_ARROW_SUBTYPES = "arrow feather vnd.apache.arrow vnd.apache.arrow.stream vnd.apache.arrow.file"
_FORMATS = {
    "json": ("json", ".json"),
    "lines": ("ndjson jsonl jsonlines json-lines ldjson", ".jsonl .ndjson"),
    "csv": ("csv tsv comma-separated-values tab-separated-values", ".csv .tsv"),
    "parquet": ("parquet vnd.apache.parquet", ".parquet"),
    "arrow": (_ARROW_SUBTYPES, ".arrow .arrows .feather .ipc"),
}
_BY_SUBTYPE = {subtype: name for name, (subtypes, _) in _FORMATS.items() for subtype in subtypes.split()}
_BY_EXTENSION = {extension: name for name, (_, extensions) in _FORMATS.items() for extension in extensions.split()}


def read_chunks(form: str, stream: IO[bytes], kind: Kind, *, limited: bool) -> Iterator[Chunk]:
    """`limited` says whether the limits on a whole body apply. Files are free of them."""
    if form in ("json", "lines"):
        return json_chunks(stream, lines=form == "lines")
    return csv_chunks(stream, kind) if form == "csv" else arrow_chunks(stream, form, limited)


def body_format(content_type: str | None) -> str:
    media_type = (content_type or "").partition(";")[0].strip().lower()
    family, _, subtype = media_type.partition("/")
    if family in ("application", "text") and (name := _BY_SUBTYPE.get(subtype.removeprefix("x-").rpartition("+")[2])):
        return name
    problem = f"Content-Type {shown(media_type)} is not accepted" if media_type else "Content-Type is missing"
    raise UnknownFormat(
        f"{problem}; send the header `Content-Type: {JSON}`, or {JSON_LINES}, text/csv, "
        f"application/vnd.apache.parquet or {ARROW}"
    )


def named_format(path: Path) -> str | None:
    return _BY_EXTENSION.get(Path(path.name.lower().removesuffix(".gz")).suffix)


def file_format(path: Path) -> str:
    if name := named_format(path):
        return name
    advice = f"end it in one of {' '.join(_BY_EXTENSION)}, with or without .gz"
    raise UnknownFormat(f"the name {path.name} does not tell the format; {advice}")


@contextmanager
def gunzipped(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    try:
        with gzip.open(stream) as plain:
            yield cast(IO[bytes], plain)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise BadInput("the gzip data is damaged or cut short; compress it again") from None
