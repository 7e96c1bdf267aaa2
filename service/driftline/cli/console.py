"""How commands speak. Names and messages hold users' text, which must never steer the terminal."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import typer

if TYPE_CHECKING:
    from driftline.config import Config
    from driftline.ingest import RowError

BAD_INPUT = 2
_ERRORS_SHOWN = 10


def printable(text: object) -> str:
    r"""
    >>> print(printable("caf\u00e9\x1b[2J\n"))
    café\x1b[2J\n
    """
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


def tell(message: object) -> None:
    print(printable(message), file=sys.stderr)


def fail(message: object) -> NoReturn:
    for line in f"error: {message}".split("\n"):
        tell(line)
    raise typer.Exit(BAD_INPUT)


@contextmanager
def failing_on(*kinds: type[Exception], path: object = None) -> Iterator[None]:
    """Ends the command with such an error's message. One of the file system is said to be about `path`."""
    try:
        yield
    except kinds as error:
        fail(f"{path}: {error.strerror}" if isinstance(error, OSError) else error)


def read_config(path: Path | None) -> "Config":
    from driftline.config import ConfigError, load_config

    with failing_on(ConfigError):
        return load_config(path)


def tally(counts: Mapping[str, int]) -> str:
    """
    >>> tally({"prediction": 1200, "reference row": 1})
    '1,200 predictions, 1 reference row'
    """
    from driftline_detectors.wording import counted

    return ", ".join(counted(count, noun) for noun, count in counts.items())


def tell_refusals(path: Path, count: int, errors: Iterable["RowError"]) -> None:
    shown = sorted(errors, key=lambda error: error.row)[:_ERRORS_SHOWN]
    for error in shown:
        named = error.field is None or error.field in error.detail
        tell(f"{path}, row {error.row}: {error.detail}" + ("" if named else f" ({error.field})"))
    if count:
        rest = f", of which {len(shown)} are shown" if count > len(shown) else ""
        tell(f"{path}: refused {count:,} {'row' if count == 1 else 'rows'}{rest}")
