"""The floors that `ingest.py` measures against: FastAPI doing nothing, and appending rows to DuckDB and no more.

python benchmarks/bare.py FOLDER
"""

import json
import socket
import sys
from pathlib import Path

import duckdb
import msgspec
import pyarrow as pa
import uvicorn
from fastapi import FastAPI, Request
from feeding import SCHEMA

_TYPES = {pa.string(): str, pa.int64(): int, pa.float64(): float}
# Times travel through JSON as text, which DuckDB parses.
_JSON = pa.schema([field.with_type(pa.string()) if field.name == "timestamp" else field for field in SCHEMA])
_DECODER = msgspec.json.Decoder(list[msgspec.defstruct("Row", [(f.name, _TYPES[f.type]) for f in _JSON], gc=False)])

app = FastAPI(telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False})


@app.post("/empty")
async def empty():
    return {}


@app.post("/json")
async def from_json(request: Request):
    rows = _DECODER.decode(await request.body())
    return _append(pa.table(list(zip(*map(msgspec.structs.astuple, rows), strict=True)), schema=_JSON))


@app.post("/arrow")
async def from_arrow(request: Request):
    return _append(pa.ipc.open_stream(await request.body()).read_all())


def _append(table: pa.Table) -> dict:
    app.state.db.from_arrow(table).insert_into("rows")
    return {"accepted": table.num_rows}


if __name__ == "__main__":
    app.state.db = duckdb.connect(Path(sys.argv[1], "rows.duckdb"))
    app.state.db.from_arrow(SCHEMA.empty_table()).create("rows")
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(json.dumps({"event": "listening", "url": f"http://127.0.0.1:{listener.getsockname()[1]}"}), flush=True)
    uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="warning", server_header=False)).run([listener])
