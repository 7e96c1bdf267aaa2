"""The manual's pages, for the tests that hold them to the code."""

from pathlib import Path

ROOT = Path(__file__).parents[1]


def manual_page(name: str) -> str:
    """The text of the one page with this file name, in whichever folder of docs/ it is."""
    [path] = (ROOT / "docs").rglob(name)
    return path.read_text(encoding="utf-8")
