"""chDB, which is today's ClickHouse within a process, in the place of the driver's client. It gets the same SQL."""

import contextlib
import importlib
import json
import os
import threading
from pathlib import Path

import pytest
from clickhouse_driver.errors import ServerException

from servers import free_ports

_EXACT = (
    "output_format_json_quote_64bit_integers = 0, output_format_json_quote_denormals = 1, precise_float_parsing = 1"
)
# A cluster whose one server is the engine itself, so that queries go through `Distributed` tables.
_CONFIG = """<clickhouse><tcp_port>{port}</tcp_port><remote_servers><alone>
    <shard><replica><host>127.0.0.1</host><port>{port}</port></replica></shard>
</alone></remote_servers></clickhouse>"""


class _Result(list):
    """No progress, and then the answer."""

    def __init__(self, columns: list, types: list) -> None:
        self.get_result = lambda: (columns, types)


def _literal(value) -> str:
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, str):
        return "'" + "".join(f"\\x{byte:02x}" for byte in value.encode()) + "'"
    return "NULL" if value is None else repr(value)


def _values(rows) -> str:
    return ", ".join(f"({', '.join(map(_literal, row))})" for row in rows)


def _read(value, type_: str):
    if isinstance(value, list):
        return [_read(item, type_) for item in value]
    return float(value) if "Float" in type_ and value is not None else value


@contextlib.contextmanager
def engine(folder: Path):
    load = importlib.import_module if os.environ.get("CI") else pytest.importorskip
    (config := folder / "config.xml").write_text(_CONFIG.format(port=free_ports(1)[0]))
    session = load("chdb.session").Session(f"{folder}/data?config-file={config}")
    one_at_a_time, applied = threading.Lock(), {}
    session.query(f"SET max_threads = 1, {_EXACT}")

    def run(statement: str, settings: dict | None, tables: list[dict]) -> _Result:
        with one_at_a_time:
            try:
                for name, value in (settings or {}).items() - applied.items():
                    session.query(f"SET {name} = {applied.setdefault(name, value)}")
                for table in tables:  # A server makes the same of those that come beside a query.
                    session.query(f"CREATE OR REPLACE TEMPORARY TABLE {table['name']} (v {table['structure'][0][1]})")
                    if table["data"]:
                        session.query(f"INSERT INTO {table['name']} VALUES {_values(table['data'])}")
                text = session.query(statement, "JSONCompact").bytes()
            except RuntimeError as error:
                raise ServerException(str(error), 0) from None
        answer = json.loads(text or '{"meta": []}', parse_int=lambda digits: -0.0 if digits == "-0" else int(digits))
        types = [(column["name"], column["type"]) for column in answer["meta"]]
        return _Result([[_read(row[n], type_) for row in answer["data"]] for n, (_, type_) in enumerate(types)], types)

    class Client:
        def __init__(self, *_, **__) -> None:
            self.disconnect = lambda: None

        def execute(self, statement: str, columns=(), settings=None, **_) -> list[tuple]:
            statement += _values(zip(*columns, strict=True))
            return list(zip(*run(statement, settings, []).get_result()[0], strict=True))

        def execute_with_progress(self, statement: str, external_tables: list[dict], settings: dict, **_) -> _Result:
            return run(statement, settings, external_tables)

    with contextlib.closing(session):
        yield Client
