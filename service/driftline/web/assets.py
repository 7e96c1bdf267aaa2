"""The files that a browser loads, and the one page that loads them."""

import gzip
import hashlib
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from string import Template

from markdown_it import MarkdownIt

_HERE = Path(__file__).parent
PLOTLY = "plotly.min.js"

POLICY = "default-src 'none'; img-src data:; base-uri 'none'; form-action 'none'"
"""What every page is held to. Each adds where its scripts and styles may come from; Plotly writes styles inline."""


@cache
def assets() -> dict[str, bytes]:
    """By their path under `static/`. The chart library is the copy that the `plotly` package carries."""
    folder = _HERE / "static"
    own = sorted(path for path in folder.rglob("*") if path.suffix in (".js", ".css"))
    plotly = Path(str(distribution("plotly").locate_file(f"plotly/package_data/{PLOTLY}")))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in own} | {PLOTLY: plotly.read_bytes()}


@cache
def edition() -> str:
    """Part of every file's address, so that a browser may keep it for good."""
    return hashlib.sha256(b"".join(assets().values())).hexdigest()[:12]


@cache
def compressed(name: str) -> bytes:
    return gzip.compress(assets()[name], 6)


def named(suffix: str) -> list[str]:
    return [name for name in assets() if name.endswith(suffix) and name != PLOTLY]


def page(head: str) -> str:
    return Template((_HERE / "page.html").read_text("utf-8")).substitute(head=head, runbook=_runbook())


@cache
def _runbook() -> str:
    """As HTML, in which each second-level heading is its own anchor."""
    markdown = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens = markdown.parse((_HERE / "runbook.md").read_text("utf-8"))
    for at, token in enumerate(tokens):
        if token.type == "heading_open" and token.tag == "h2":
            token.attrSet("id", tokens[at + 1].content.strip("`"))
    return str(markdown.renderer.render(tokens, markdown.options, {}))
