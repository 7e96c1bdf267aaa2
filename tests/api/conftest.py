import contextlib
from datetime import UTC, datetime

import pytest
from fastapi.testclient import TestClient

from driftline.api.app import create_app
from driftline.api.service import Service
from driftline.config import Config
from driftline.core import Driftline

URL = "http://127.0.0.1:8470"


@pytest.fixture(scope="session")
def now():
    return datetime(2025, 3, 19, 12, 30, tzinfo=UTC)


@pytest.fixture(scope="module")
def open_api(tmp_path_factory, now):
    """Makes a client of a service whose clock stands still, and whose scheduler and outbox do not run."""
    with contextlib.ExitStack() as stack:

        def opened(**config) -> TestClient:
            folder = tmp_path_factory.mktemp("data")
            core = Driftline(Config.model_validate(config), folder, lambda: now, URL, durable=False)
            stack.callback(core.close)
            client = TestClient(create_app(service := Service(core)), URL, raise_server_exceptions=False)
            client.service = service
            return stack.enter_context(client)

        yield opened


@pytest.fixture(scope="module")
def api(open_api):
    """One service for a whole file: its tests keep apart by using their own names."""
    return open_api()
