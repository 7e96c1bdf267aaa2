"""SageMaker's data-capture and ground-truth lines, as the rows of our own format."""

import base64
import csv
import io
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from driftline.ingest import values
from driftline.ingest.batch import BadInput, Chunk, Dialect, RowError
from driftline.ingest.inference import Row, input_rows, joined, output_rows, row_ids
from driftline.rows import Kind

_CAPTURE, _TRUTH = "captureData", "groundTruthData"
_KINDS = {_CAPTURE: ("predictions", "reference"), _TRUTH: ("labels",)}
_HOUR_FOLDER = re.compile(r"/(20\d\d)/([01]\d)/([0-3]\d)/([0-2]\d)$")


def unwrapped(chunk: Chunk, kind: Kind, dialect: Dialect) -> tuple[Chunk, Dialect]:
    """The rows that a chunk of SageMaker's lines holds, and how to read them. Any other chunk is left as it is."""
    if not (form := _form(chunk)):
        return chunk, dialect
    if kind not in _KINDS[form]:
        raise BadInput(f"these are SageMaker's {form} lines; send them as {' or '.join(_KINDS[form])}, not as {kind}")
    rows: list[Row] = []
    numbers: list[int] = []
    errors = list(chunk.errors)
    for number, line in zip(chunk.rows, chunk.data, strict=True):
        try:
            found = _captured(line, dialect) if form == _CAPTURE else _labels(line)
        except BadInput as error:
            errors.append(RowError(number, None, str(error)))
        else:
            rows += found
            numbers += [number] * len(found)
    return Chunk(rows, numbers, errors), replace(dialect, columns={})


def dated(chunk: Chunk, path: Path) -> Chunk:
    """Ground truth has no time but the hour of its folder, by the end of which it was known."""
    if _form(chunk) != _TRUTH or not (hour := _HOUR_FOLDER.search(path.absolute().parent.as_posix())):
        return chunk
    known = {"timestamp": "{}-{}-{}T{}:59:59Z".format(*hour.groups())}
    return replace(chunk, data=[known | line for line in chunk.data])


def _form(chunk: Chunk) -> str | None:
    first = chunk.data[0] if isinstance(chunk.data, list) and chunk.data else {}
    return next((form for form in _KINDS if form in first), None)


def _captured(line: Row, dialect: Dialect) -> list[Row]:
    capture, call = _part(line, _CAPTURE), _call(line)
    if not capture.get("endpointOutput"):
        raise BadInput("the line has no endpointOutput; have the endpoint capture responses as well as requests")
    answer = _payload(_part(capture, "endpointOutput"))
    question = _payload(_part(capture, "endpointInput")) if capture.get("endpointInput") else None
    if answer is None:
        raise BadInput("endpointOutput is neither CSV nor JSON")
    if question is None:  # such as an image
        rows = output_rows(answer, call, dialect)
    else:
        inputs = input_rows(question, call, dialect)
        if isinstance(answer, list) and len(answer) == 1 < len(inputs) and isinstance(answer[0], list):
            answer = [[cell] for cell in answer[0]]  # XGBoost may answer many rows on one line.
        elif isinstance(answer, list) and len(inputs) == 1 < len(answer):
            answer = [answer]
        rows = joined(inputs, output_rows(answer, call, dialect), call)
    return [{"timestamp": line["eventMetadata"].get("inferenceTime")} | row for row in rows]


def _labels(line: Row) -> list[Row]:
    found = _payload(_part(line, _TRUTH))
    labels = found if isinstance(found, list) and found else [found]
    return [
        {"id": id, "label": label[0] if isinstance(label, list) and len(label) == 1 else label}
        | {"timestamp": line.get("timestamp")}
        for id, label in zip(row_ids(_call(line), len(labels)), labels, strict=True)
    ]


def _part(holder: Row, name: str) -> Row:
    if not isinstance(part := holder.get(name), dict):
        raise BadInput(f"the line has no {name} object, as SageMaker's lines do")
    return part


def _call(line: Row) -> str:
    """Ground truth has the caller's own id under `eventId`, if there was one."""
    about = _part(line, "eventMetadata")
    if not (call := values.identifier(about.get("inferenceId")) or values.identifier(about.get("eventId"))):
        raise BadInput("eventMetadata has no eventId")
    return call


def _payload(part: Row) -> Any:
    """Parsed JSON, or CSV as a list of rows; None for any other content."""
    data, encoding = part.get("data"), str(part.get("encoding")).lower()
    if not isinstance(data, str):
        return data
    form = str(part.get("observedContentType") or "csv").lower() if encoding == "base64" else encoding
    try:
        if "csv" not in form and "json" not in form:
            return None
        text = base64.b64decode(data, validate=True).decode("utf-8-sig") if encoding == "base64" else data
        if "csv" in form and not text.startswith("["):
            return [list(map(_cell, row)) for row in csv.reader(io.StringIO(text, newline="")) if row]
        if not isinstance(whole := values.parsed(text), str):
            return whole
        return [from_json(each) for each in text.split("\n") if each.strip()]
    except (ValueError, csv.Error) as error:
        raise BadInput(f"the line's data cannot be read as {values.shown(form)} ({error})") from None


def _cell(text: str) -> Any:
    """Numbers as numbers, since an output's meaning may rest on being a probability. An id such as 12e45 stays."""
    try:
        number = from_json(text)
    except ValueError:
        return text
    return number if type(number) is int or (type(number) is float and ("." in text or "-" in text)) else text
