"""The web pages as one file: their scripts and styles, and the API's answers in place of the API."""

import base64
import hashlib
import json
import posixpath
import re
from typing import Any

from driftline.web.assets import PLOTLY, POLICY, assets, named, page

_IMPORT = re.compile(r'(?<=from ")\.[^"]+\.js(?=";)')


def report(contents: dict[str, Any]) -> str:
    # With no `<` in it, no name in the data can end its element.
    data = json.dumps(contents, separators=(",", ":")).replace("<", "\\u003c")
    modules = json.dumps({"imports": {f"driftline/{name}": _address(_module(name)) for name in named(".js")}})
    start = 'import "driftline/app.js";'
    policy = f"{POLICY}; style-src 'unsafe-inline'; script-src data: {_digest(modules)} {_digest(start)}"
    head = [
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        *(f"<style>{assets()[name].decode()}</style>" for name in named(".css")),
        f'<script type="application/json" id="report">{data}</script>',
        f'<script type="importmap">{modules}</script>',
        f'<script src="{_address(assets()[PLOTLY])}"></script>',
        f'<script type="module">{start}</script>',
    ]
    return page("\n".join(head))


def _module(name: str) -> bytes:
    """A module without a folder cannot import by relative paths, so it imports by the names in the import map."""
    folder = posixpath.join("driftline", posixpath.dirname(name))
    return _IMPORT.sub(lambda found: posixpath.normpath(f"{folder}/{found[0]}"), assets()[name].decode()).encode()


def _address(script: bytes) -> str:
    return f"data:text/javascript;charset=utf-8;base64,{base64.b64encode(script).decode()}"


def _digest(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
