import logging

import pytest
import structlog
from typer.testing import CliRunner

from driftline.cli import app


@pytest.fixture
def driftline(tmp_path, monkeypatch):
    """Runs a command in this process, which spares each test the time that imports take."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr("signal.signal", lambda *_: None)
    yield lambda *words, **options: CliRunner().invoke(app, [*map(str, words)], catch_exceptions=False, **options)
    structlog.reset_defaults()
