"""The payload of a request to a model server, or of its response, as the rows of our own format.

Inputs are features whatever they are called, since a model may well take a `score` or a `version`; only `id`, and the
names in `columns:`, make fields of them.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from driftline.domain.rows import MAX_FEATURES, MAX_NAME_LENGTH
from driftline.ingest import values
from driftline.ingest.limits import MAX_CALL_ROWS, MAX_CALL_VALUES, MAX_TEXT_LENGTH
from driftline.ingest.types import BadInput, Dialect, TooLarge

Row = dict[str, Any]

_SUM_TOLERANCE = 0.02  # Outputs whose sum is this near to 1 are the probabilities of classes, perhaps rounded.

_UNNAMED = ""
_INSTANCE = "instance"  # On a row that may be only a part of one: the number of the instance that it came from.
_INPUT_KEYS = ("instances", "inputs", "dataframe_records", "dataframe_split")
_OUTPUT_KEYS = ("predictions", "outputs")
_OUTPUT_FIELDS = ("id", "version", "prediction", "score", "proba", "embedding")
_USUAL_OUTPUTS = {
    "prediction": re.compile(r"predict|(predicted_|output_)?(label|class)"),
    "proba": re.compile(r"(output_)?probabilit(y|ies)|predict_proba|scores"),
}


def input_rows(payload: Any, call: str, dialect: Dialect) -> list[Row]:
    """
    >>> input_rows({"instances": [[41, "east"]]}, "c", Dialect(inputs=["age", "region"]))
    [{'id': 'c', 'features': {'age': 41, 'region': 'east'}}]
    """
    found = _instances(payload, _INPUT_KEYS, len(dialect.inputs))
    return _identified(_inputs(found, payload, dialect), payload, call)


def output_rows(payload: Any, call: str, dialect: Dialect) -> list[Row]:
    """
    >>> output_rows({"predictions": [[0.2, 0.8], "cat"]}, "c", Dialect())
    [{'id': 'c:0', 'proba': {'0': 0.2, '1': 0.8}}, {'id': 'c:1', 'prediction': 'cat'}]
    """
    found = _instances(payload, _OUTPUT_KEYS, len(dialect.outputs))
    version = payload.get("model_version") if isinstance(payload, dict) else None
    common = {"version": values.check_name(str(version), "model_version")} if version else {}
    return _identified((common | _output(_cells(instance), dialect) for instance in found), payload, call)


def joined(inputs: Sequence[Row | None], outputs: Sequence[Row | None], call: str) -> list[Row]:
    """Row by row. An id that the caller gave wins over one that the server made up."""
    if len(inputs) > len(outputs):
        inputs = _by_instance(inputs, len(outputs)) or inputs
    if len(inputs) != len(outputs):
        counts = f"the request has {len(inputs):,} rows and the response {len(outputs):,}"
        raise BadInput(f"{counts}, so they cannot be matched")
    rows = []
    for asked, answered, plain in zip(inputs, outputs, row_ids(call, len(inputs)), strict=True):
        if asked and answered:
            features = asked["features"] | answered.get("features", {})
            id = answered["id"] if asked["id"] == plain else asked["id"]
            rows.append(asked | answered | {"id": id, "features": features})
            rows[-1].pop(_INSTANCE, None)
    return rows


def without_id(response: Any) -> Any:
    """For a call that its caller named. A V2 server makes up an id for its response if the request's body has none."""
    return {name: cell for name, cell in response.items() if name != "id"} if isinstance(response, dict) else response


def row_ids(call: str, count: int) -> list[str]:
    return [call] if count == 1 else [f"{call}:{at}" for at in range(count)]


def _inputs(instances: list[Any], payload: Any, dialect: Dialect) -> Iterator[Row]:
    """An instance may be a whole data frame. TensorFlow Serving's `inputs` is never a list, as KServe's is."""
    sent = _under(payload, _INPUT_KEYS)
    untouched = isinstance(sent, list) and not _are_tensors(sent)
    surely_columns = isinstance(payload, dict) and payload.get("inputs") is sent
    for number, instance in enumerate(instances):
        if untouched and _are_columns(instance, surely_columns, dialect):
            mark = {} if surely_columns else {_INSTANCE: number}
            yield from (_input(_cells(row), dialect) | mark for row in _transposed(instance))
        else:
            yield from (_input(_cells(row), dialect) for row in _frame_rows(instance) or [instance])


def _frame_rows(instance: Any) -> list[Row] | None:
    """The rows of `frame.to_dict("records")` or of `frame.to_dict()`; None for anything else.

    Only an index of numbers or dates is taken for one, since other keys may be those of a nested feature.

    >>> _frame_rows({"a": {"17": 5.1, "18": 6}})
    [{'a': 5.1}, {'a': 6}]
    """
    if isinstance(instance, list):
        return instance if instance and all(isinstance(row, dict) for row in instance) else None
    columns = list(instance.values()) if isinstance(instance, dict) else []
    if not columns or not all(isinstance(column, dict) and column.keys() == columns[0].keys() for column in columns):
        return None
    if not columns[0] or not all(label[:1].isdigit() for label in columns[0]):
        return None
    return [{name: column[label] for name, column in instance.items()} for label in columns[0]]


def _are_columns(instance: Any, surely: bool, dialect: Dialect) -> bool:
    """Whether this is `frame.to_dict("list")`.

    `{"a": [1, 2], "b": [3, 4]}` is two rows to a scikit-learn server, and one row to TensorFlow Serving.
    """
    columns = list(instance.values()) if isinstance(instance, dict) else []
    if not columns or not all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return False
    if not 1 < len(columns[0]) <= MAX_CALL_ROWS or any(isinstance(cell, list | dict) for cell in chain(*columns)):
        return False
    if len(columns[0]) * len(columns) == len(dialect.inputs) and instance.keys().isdisjoint(dialect.inputs):
        return False  # The config names the values of one row.
    embedding = dialect.columns.get("embedding", "embedding").lower() in map(str.lower, instance)
    return not embedding and (surely or len(instance) > 1)


def _by_instance(inputs: Sequence[Row | None], answers: int) -> list[Row] | None:
    """What was read as columns, as one row for each instance, if that is how many rows the server answered."""
    instances: defaultdict[int, list[Row]] = defaultdict(list)
    for row in inputs:
        if not row or _INSTANCE not in row:
            return None
        instances[row[_INSTANCE]].append(row)
    if len(instances) != answers:
        return None
    ids, rows = row_ids(instances[0][0]["id"].removesuffix(":0"), answers), []
    for id, parts in zip(ids, instances.values(), strict=True):
        cells = {name: [part["features"].get(name) for part in parts] for name in parts[0]["features"]}
        rows.append({"id": id} | _input(cells, Dialect()))
    return rows


def _identified(made: Iterable[Row], payload: Any, call: str) -> list[Row]:
    rows, size = [], 0
    for row in made:  # Counted as they are made, since a value with its name takes far more room than one without.
        rows.append(row)
        _check_count(len(rows))
        if (size := size + sum(len(cell) for cell in row.values() if isinstance(cell, dict))) > MAX_CALL_VALUES:
            raise TooLarge(f"one call is past the limit of {MAX_CALL_VALUES:,} values; use `driftline send`")
    read_id = partial(values.read_named, "id", values.identifier)
    ids = row_ids(read_id(payload.get("id") if isinstance(payload, dict) else None) or call, len(rows))
    return [{"id": read_id(row.pop("id", None)) or id} | row for id, row in zip(ids, rows, strict=True)]


def _instances(payload: Any, keys: Sequence[str], names: int) -> list[Any]:
    """One entry for each row of the call."""
    found = _under(payload, keys)
    if isinstance(found, dict) and found.keys() >= {"columns", "data"}:  # a pandas frame, as MLflow takes it
        try:
            found = [dict(zip(map(str, found["columns"]), row, strict=True)) for row in found["data"]]
        except (TypeError, ValueError):
            raise BadInput("each row of `data` must have a value for each of `columns`") from None
    elif isinstance(found, dict):  # TensorFlow Serving's columns
        found = _transposed(found) if all(isinstance(cell, list) for cell in found.values()) else [found]
    elif not isinstance(found, list):
        found = [found]
    elif _are_tensors(found):
        found = _transposed({str(tensor["name"]): _tensor(tensor, names * (len(found) == 1)) for tensor in found})
    elif len(found) == names > 1 and not any(isinstance(cell, list | dict) for cell in found):
        found = [found]  # one row, without the list around it
    if not found:
        raise BadInput("the body holds no rows")
    _check_count(len(found))
    return list(found)


def _under(payload: Any, keys: Sequence[str]) -> Any:
    return next((payload[key] for key in keys if key in payload), [payload]) if isinstance(payload, dict) else payload


def _are_tensors(found: list[Any]) -> bool:
    return bool(found) and all(isinstance(each, dict) and each.keys() >= {"name", "datatype"} for each in found)


def _check_count(rows: int) -> None:
    if rows > MAX_CALL_ROWS:
        raise TooLarge(f"one call is past the limit of {MAX_CALL_ROWS:,} rows; use `driftline send`")


def _tensor(tensor: dict[str, Any], names: int) -> list[Any]:
    """The first dimension counts rows, unless it is the only one and the config has a name for each value."""
    name, shape = values.shown(tensor["name"]), tensor.get("shape")
    if "data" not in tensor:
        raise BadInput(f"the tensor {name} has no `data`; binary tensors cannot be read, so send them as JSON")
    data = _flat(tensor["data"])
    if not isinstance(shape, list) or not all(type(size) is int for size in shape):
        raise BadInput(f"the tensor {name} needs a `shape`, such as [1, 4]")
    rows = shape[0] if shape and shape != [names] else 1
    if rows < 1 or len(data) < rows or len(data) % rows:
        raise BadInput(f"the tensor {name} has {len(data):,} values, which do not fit the shape {values.shown(shape)}")
    _check_count(rows)
    if tensor["datatype"] == "FP32" and len(data) <= rows * MAX_FEATURES:
        data = list(map(_single, data))
    width = len(data) // rows
    return [data[start : start + width] for start in range(0, len(data), width)]


def _single(value: Any) -> Any:
    """Servers write a 32-bit 0.1 as 0.10000000149011612, which as a class or category is not the reference's 0.1."""
    if type(value) is float and abs(value) <= values.FLOAT32_MAX and float(short := np.float32(value)) == value:
        return float(str(short))
    return value


def _transposed(columns: dict[str, list[Any]]) -> list[Row]:
    if len(set(map(len, columns.values()))) > 1:
        raise BadInput(f"the tensors {values.shown(', '.join(columns))} differ in their number of rows")
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _flat(value: Any) -> list[Any]:
    flat = value if isinstance(value, list) else [value]
    while list in set(map(type, flat)):
        flat = [cell for each in flat for cell in (each if type(each) is list else [each])]
    return flat


def _cells(instance: Any) -> Row:
    """By name: single values, objects, and flat lists of several values."""
    cells = {}
    for name, cell in (instance if isinstance(instance, dict) else {_UNNAMED: instance}).items():
        if len(name) > MAX_NAME_LENGTH:
            raise TooLarge(f"the name {values.shown(name)} is past the limit of {MAX_NAME_LENGTH} characters")
        flat = _flat(cell)
        cells[name] = flat[0] if len(flat) == 1 else flat
    return cells


def _fields(cells: Row, dialect: Dialect, own: Sequence[str], only: Sequence[str]) -> Row:
    """Takes out the cells that `columns:` names, and those that have one of our `own` names."""
    mapped = {column.strip().lower(): field for field, column in dialect.columns.items()}
    fields = {}
    for roles in (mapped, {field: field for field in own}):
        for name in list(cells):
            field = roles.get(name.strip().lower())
            if field and field not in fields and field in only:
                fields[field] = cells.pop(name)
    return fields


def _named(cells: Row, names: Sequence[str], setting: str) -> Row:
    """Gives the config's names to every value, or else to those in lists. Values that each have a name keep it."""
    lists = {name: cell for name, cell in cells.items() if isinstance(cell, list)}
    if not names or not (lists or len(cells) == 1):
        return cells
    for chosen in (cells, lists):
        if len(flat := _flat(list(chosen.values()))) == len(names):
            others = {name: cell for name, cell in cells.items() if name not in chosen}
            return others | dict(zip(names, flat, strict=True))
    raise BadInput(f"a row has {len(_flat(list(cells.values()))):,} values, and `{setting}:` has {len(names):,} names")


def _input(cells: Row, dialect: Dialect) -> Row:
    row = _fields(cells, dialect, ["embedding"], only=["embedding"])
    cells = _named(cells, dialect.inputs, "inputs")
    row |= _fields(cells, dialect, ["id"], only=["id", "timestamp", "version", "label"])
    features = {}
    for name, cell in cells.items():
        if not isinstance(cell, list):
            features[name or "x0"] = cell
        elif len(cells) > 1 and any(isinstance(value, str) for value in cell):
            features[name] = cell  # such as tags
        elif len(cell) <= MAX_FEATURES:
            prefix = f"{name}." if len(cells) > 1 else "x"
            features |= {f"{prefix}{at}": value for at, value in enumerate(cell)}
    return row | {"features": {name: cell for name, cell in features.items() if not _is_media(name, cell)}}


def _is_media(name: str, cell: Any) -> bool:
    """An image or a sound is no feature, and must not cost its prediction."""
    if isinstance(cell, dict):
        return "b64" in cell
    return name == "b64" or (isinstance(cell, str) and len(cell) > MAX_TEXT_LENGTH)


def _output(cells: Row, dialect: Dialect) -> Row:
    row = _fields(cells, dialect, ["embedding"], only=["embedding"])
    cells = _named(cells, dialect.outputs, "outputs")
    if "label" in cells and "score" not in (*dialect.columns, *dialect.outputs):
        cells.pop("score", None)  # Hugging Face's: the confidence in that label, whichever class it is.
    row |= _fields(cells, dialect, _OUTPUT_FIELDS, only=_OUTPUT_FIELDS)
    for name in list(cells):
        is_class = name.lower().startswith("proba.")
        if is_class or name in dialect.outputs:
            group = row.setdefault("proba" if is_class else "features", {})
            if isinstance(group, dict):
                group[name[len("proba.") :] if is_class else name] = cells.pop(name)
        for field, usual in _USUAL_OUTPUTS.items():
            if name in cells and field not in row and usual.fullmatch(name.lower()):
                row[field] = cells.pop(name)
    if not row.keys() & {"prediction", "score", "proba"}:
        if len(cells) != 1 and not _is_distribution(list(cells.values())):
            raise BadInput(
                f"which of the outputs {values.shown(', '.join(cells))} is the prediction is not clear; "
                "say so in the model's config, as in `columns: {prediction: NAME}`"
            )
        row |= {"prediction": next(iter(cells.values()))} if len(cells) == 1 else {"proba": cells}
    return _by_shape(row, dialect)


def _by_shape(row: Row, dialect: Dialect) -> Row:
    """Servers use `prediction`, `score` and `probability` alike for one number and for a number for each class."""
    for field in ("prediction", "score"):
        if isinstance(row.get(field), list | dict) and "proba" not in row:
            row["proba"] = row.pop(field)
    if isinstance(proba := row.get("proba"), list):
        if not _is_distribution(proba):
            raise BadInput(
                f"a row has {len(proba):,} outputs that are not the probabilities of its classes; "
                "name them in the model's config, as in `outputs: [prediction, score]`"
            )
        row["proba"] = {str(at): value for at, value in enumerate(proba)}
    elif isinstance(proba, int | float):
        del row["proba"]
        if "prediction" not in row:  # Beside a class, it may be the confidence in that class.
            row.setdefault("score", proba)
    if dialect.numeric_target and "prediction" not in row:
        row["prediction"] = row.pop("score", None)
    elif dialect.fraction_is_score and type(value := row.get("prediction")) is float and 0 < value < 1:
        row.setdefault("score", row.pop("prediction"))
    return row


def _is_distribution(cells: list[Any]) -> bool:
    return all(type(cell) in (int, float) and 0 <= cell <= 1 for cell in cells) and abs(sum(cells) - 1) < _SUM_TOLERANCE
