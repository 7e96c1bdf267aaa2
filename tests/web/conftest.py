"""A real browser, and a service for it that sits behind a proxy's prefix."""

import contextlib
import socket
import threading
from datetime import UTC, datetime

import httpx
import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from driftline.api.app import create_app
from driftline.api.service import Service
from driftline.config import Config
from driftline.core import Driftline
from serving import eventually, program

PREFIX = "/tools/driftline"
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PATIENCE = 120_000


@pytest.fixture(scope="session")
def now():
    return datetime(2025, 3, 19, 12, 30, tzinfo=UTC)


def behind_prefix(app):
    async def proxy(scope, receive, send):
        assert scope["path"].startswith(f"{PREFIX}/"), f"a page asked for {scope['path']}"
        inner = {"path": scope["path"][len(PREFIX) :], "raw_path": scope["raw_path"][len(PREFIX) :]}
        await app(scope | inner, receive, send)

    return proxy


@pytest.fixture(scope="module")
def open_site(tmp_path_factory, now):
    """Makes a client of a listening service whose clock stands still. Its `base_url` is where the pages are."""
    with contextlib.ExitStack() as stack:

        def opened(**config) -> httpx.Client:
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            url = f"http://127.0.0.1:{listener.getsockname()[1]}{PREFIX}"
            settings = Config.model_validate(config | {"external_url": url})
            core = Driftline(settings, tmp_path_factory.mktemp("data"), lambda: now, durable=False)
            stack.callback(core.close)
            app = behind_prefix(create_app(Service(core)))
            server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
            thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            eventually(lambda: server.started)
            client = stack.enter_context(httpx.Client(base_url=url, timeout=120, trust_env=False))
            client.core = core
            return client

        yield opened


@pytest.fixture(scope="module")
def browser():
    path = program("chromium")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=FLAGS) as launched:
        yield launched


@pytest.fixture
def time_zone():
    return "America/New_York"


@pytest.fixture
def page(browser, now, time_zone):
    """Fails its test on anything in `page.complaints`: the console's errors and warnings, and uncaught exceptions."""
    with browser.new_context(timezone_id=time_zone, reduced_motion="reduce") as context:
        context.set_default_timeout(PATIENCE)
        tab = context.new_page()
        tab.clock.install(time=now)
        tab.complaints = []
        tab.on("console", lambda said: said.type in ("error", "warning") and tab.complaints.append(said.text))
        tab.on("pageerror", lambda error: tab.complaints.append(error.stack))
        yield tab
        assert tab.complaints == []
