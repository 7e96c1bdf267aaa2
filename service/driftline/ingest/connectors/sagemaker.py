"""SageMaker's data-capture and ground-truth lines, as the rows of our own format."""

import base64
import csv
import io
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from driftline.domain.rows import MAX_FEATURES, Kind
from driftline.ingest import values
from driftline.ingest.connectors.payloads import Row, input_rows, joined, output_rows, row_ids, without_id
from driftline.ingest.limits import MAX_CALL_VALUES
from driftline.ingest.types import BadInput, Chunk, Dialect, RowError, TooLarge

_CAPTURE, _TRUTH, _MANIFEST = "captureData", "groundTruthData", "manifest"
_KINDS = {_CAPTURE: ("predictions", "reference"), _TRUTH: ("labels",)}
_HOUR_FOLDER = re.compile(r"/(20\d\d)/([01]\d)/([0-3]\d)/([0-2]\d)$")


def unwrap(chunk: Chunk, kind: Kind, dialect: Dialect) -> tuple[Chunk, Dialect]:
    """The rows that a chunk of SageMaker's lines holds, and how to read them. Any other chunk is left as it is."""
    refuse_manifest(chunk)
    if not (form := _form(chunk)):
        return chunk, dialect
    if kind not in _KINDS[form]:
        raise BadInput(f"these are SageMaker's {form} lines; send them as {' or '.join(_KINDS[form])}, not as {kind}")
    rows: list[Row] = []
    numbers: list[int] = []
    errors = list(chunk.errors)
    for number, line in zip(chunk.rows, chunk.data, strict=True):
        try:
            found = _captured(line, dialect) if form == _CAPTURE else _labels(line, dialect)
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
    """What the first row is. A manifest is an array of `{"prefix": "s3://…"}` and then the names of files."""
    first = chunk.data[0] if isinstance(chunk.data, list) and chunk.data else {}
    if len(first) == 1 and str(first.get("prefix")).startswith("s3://"):
        return _MANIFEST
    return next((form for form in _KINDS if form in first), None)


def is_from_sagemaker(chunk: Chunk) -> bool:
    return _form(chunk) is not None


def refuse_manifest(chunk: Chunk) -> None:
    if _form(chunk) == _MANIFEST:
        raise BadInput(
            "this is the manifest of a SageMaker batch transform, which lists files and holds no rows; "
            "join the job's inputs and outputs into one table with a header, and send that"
        )


def _captured(line: Row, dialect: Dialect) -> list[Row]:
    capture, call = _part(line, _CAPTURE), _call(line)
    if not capture.get("endpointOutput"):
        raise BadInput("the line has no endpointOutput; have the endpoint capture responses as well as requests")
    answer = _payload(_part(capture, "endpointOutput"))
    question = _payload(_part(capture, "endpointInput")) if capture.get("endpointInput") else None
    if answer is None:
        raise BadInput("endpointOutput is neither CSV nor JSON")
    # Random Cut Forest answers `{"scores": [{"score": 2.4}]}`. They are no probabilities, so each is a plain output.
    scores = answer.get("scores") if isinstance(answer, dict) else None
    if isinstance(scores, list) and scores and all(isinstance(row, dict) and row.keys() == {"score"} for row in scores):
        answer = {"predictions": [[row["score"]] for row in scores]}
    if line["eventMetadata"].get("inferenceId") is not None:
        answer = without_id(answer)
    if question is None:  # such as an image
        rows = output_rows(answer, call, dialect)
    else:
        inputs = input_rows(_with_vectors(question), call, dialect)
        if isinstance(answer, list) and len(answer) == 1 < len(inputs) and isinstance(answer[0], list):
            answer = [[cell] for cell in answer[0]]  # XGBoost may answer many rows on one line.
        elif isinstance(answer, list) and len(inputs) == 1 < len(answer):
            answer = [answer]
        rows = joined(inputs, output_rows(answer, call, dialect), call)
    return [{"timestamp": line["eventMetadata"].get("inferenceTime")} | row for row in rows]


def _with_vectors(question: Any) -> Any:
    """The built-in algorithms' `{"data": {"features": …}}`, alone or among `instances`, as lists of values."""
    holder = question if isinstance(question, dict) and "instances" in question else {"instances": question}
    instances = holder["instances"] if isinstance(holder["instances"], list) else [holder["instances"]]
    data = [instance.get("data") if isinstance(instance, dict) else None for instance in instances]
    vectors = [each["features"] for each in data if isinstance(each, dict) and each.keys() == {"features"}]
    if not vectors or len(vectors) < len(instances):
        return question
    return holder | {"instances": [_dense(vector, len(vectors)) for vector in vectors]}


def _dense(vector: Any, rows: int) -> Any:
    """From `values` alone, or from the `keys`, `values` and `shape` of a sparse vector."""
    if not isinstance(vector, dict) or not isinstance(vector.get("values"), list):
        return vector
    if not vector.get("keys"):
        return vector["values"]
    try:
        [width], cells = vector["shape"], dict(zip(vector["keys"], vector["values"], strict=True))
        if width > MAX_FEATURES:
            return {}
        if width * rows <= MAX_CALL_VALUES:
            return [cells.get(at, 0) for at in range(width)]
    except (KeyError, TypeError, ValueError):
        raise BadInput("a sparse input needs a `shape` of one number, and one of `values` for each of `keys`") from None
    raise TooLarge(f"one call is past the limit of {MAX_CALL_VALUES:,} values, the zeros of sparse inputs included")


def _labels(line: Row, dialect: Dialect) -> list[Row]:
    found = _label(_payload(_part(line, _TRUTH)), dialect)
    labels = [_label(each, dialect) for each in (found if isinstance(found, list) and found else [found])]
    labels = [label[0] if isinstance(label, list) and len(label) == 1 else label for label in labels]
    ids, time = row_ids(_call(line), len(labels)), line.get("timestamp")
    return [{"id": id, "label": label, "timestamp": time} for id, label in zip(ids, labels, strict=True)]


def _label(truth: Any, dialect: Dialect) -> Any:
    """From an object: the value that `columns:` names, or its `label`, or its only value."""
    if not isinstance(truth, dict):
        return truth
    cells = {name.strip().lower(): cell for name, cell in truth.items()}
    for name in (dialect.columns.get("label", "label").lower(), "label", *(cells if len(cells) == 1 else ())):
        if name in cells:
            return cells[name]
    raise BadInput(
        f"which of {values.shown(', '.join(truth))} is the label is not clear; "
        "say so in the model's config, as in `columns: {label: NAME}`"
    )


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
    if "csv" not in form and "json" not in form:
        return None
    try:
        text = base64.b64decode(data, validate=True).decode("utf-8-sig") if encoding == "base64" else data
        if "csv" in form and not text.startswith(("[", "{")):
            return [list(map(_cell, row)) for row in csv.reader(io.StringIO(text, newline="")) if row]
        if not isinstance(whole := values.parsed(text), str):
            return whole
        return [from_json(each) for each in text.split("\n") if each.strip()]
    except (ValueError, csv.Error):
        written = f"{'base64 of ' if encoding == 'base64' else ''}{'CSV' if 'csv' in form else 'JSON'}"
        raise BadInput(f"the line's data is not the {written} that its encoding says") from None


def _cell(text: str) -> Any:
    """Numbers as numbers, since an output's meaning may rest on being a probability. An id such as 12e45 stays."""
    number = values.parsed(text)
    return number if type(number) is int or (type(number) is float and ("." in text or "-" in text)) else text
