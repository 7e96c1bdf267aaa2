"""One process: the HTTP server, the scheduler and the outbox, from the open port to a clean stop."""

import contextlib
import gc
import os
import signal
import socket
import sys
from collections.abc import Callable
from datetime import UTC, timedelta
from pathlib import Path
from types import FrameType

import structlog
import uvicorn
from apscheduler.schedulers.background import BackgroundScheduler

from driftline.alerting.heartbeat import BEAT_EVERY_SECONDS
from driftline.api.app import create_app
from driftline.api.middleware.browser_guard import is_loopback
from driftline.api.reloader import Reloader, SettingsSync
from driftline.api.service import Service
from driftline.config import Config
from driftline.core import Driftline
from driftline.domain.times import SECOND, wall_clock
from driftline.store.errors import StoreUnavailable

log = structlog.get_logger()

EVALUATE_EVERY_SECONDS = 5
_LONGEST_LAPSE = 4 * EVALUATE_EVERY_SECONDS * SECOND
_DRAIN_SECONDS = 20  # With the outbox's few, within the 30 that Kubernetes allows by default.
# A thread gives the interpreter up at every query and many array operations. Beside a busy background thread, it then
# waits this long to get it back, and Python's own 5 ms would add seconds to a live window.
_SWITCH_THREADS_SECONDS = 0.0005


class CannotStart(Exception):
    pass


class Server(uvicorn.Server):
    def __init__(self, config: Config, data_dir: Path, host: str, port: int) -> None:
        self._socket = _listen(host, port, with_tokens=bool(config.tokens))
        self.url = _url(*self._socket.getsockname()[:2])
        try:
            core = Driftline(config, data_dir, base_url=self.url)
            if not core.state.shared:
                (data_dir / "url").write_text(self.url)  # How `driftline backup` finds the running service.
            core.membership.join()
        except (StoreUnavailable, OSError) as error:
            self._socket.close()
            reason = f"{data_dir}: {error.strerror}" if isinstance(error, OSError) else error
            place = "stores" if config.storage.state else "data directory"
            raise CannotStart(f"cannot use the {place}: {reason}") from None
        self.service = Service(core)
        self._app, self._scheduler = create_app(self.service), BackgroundScheduler(timezone=UTC)
        # If one source keeps a tick busy for long, the next tick passes it by and serves the others.
        self._every(EVALUATE_EVERY_SECONDS, self.service.tick, at_once=2)
        self._every(BEAT_EVERY_SECONDS, self.service.beat, first_after=2 * EVALUATE_EVERY_SECONDS)
        self._every(3600, self.service.upkeep, first_after=10)
        if core.state.shared:  # Apart from evaluation, a round of which may outlast a whole outage.
            core.monitor.uptime.longest_lapse = _LONGEST_LAPSE
            self._every(EVALUATE_EVERY_SECONDS, lambda: self.service.watch_stores(self._app.state.refused[503]))
        settings = uvicorn.Config(
            SettingsSync(self._app, core) if core.state.shared else self._app,
            log_config=None,
            access_log=False,
            server_header=False,
            lifespan="off",
            ws="none",
            timeout_keep_alive=75,  # Longer than proxies keep theirs, so that they never reuse a closing connection.
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        super().__init__(settings)

    def follow(self, path: Path, prepare: Callable[[Config], None]) -> None:
        """Reloads the config when its file changes, and on SIGHUP. `prepare` sees each new one before it applies."""
        reloader = Reloader(path, self.service, self._app.state.tokens, prepare)
        signal.signal(signal.SIGHUP, lambda *_: reloader.ask())
        self._every(1, reloader.poll)

    def _every(self, seconds: int, job: Callable[[], None], first_after: int = 0, at_once: int = 1) -> None:
        first = wall_clock() + timedelta(seconds=first_after)
        self._scheduler.add_job(
            job, "interval", seconds=seconds, next_run_time=first, misfire_grace_time=None, max_instances=at_once
        )

    def run_until_stopped(self) -> None:
        gc.freeze()  # Parsing sets off full collections, and each would go through every imported library.
        sys.setswitchinterval(_SWITCH_THREADS_SECONDS)
        with contextlib.closing(self.service.core):
            self.run([self._socket])
        log.info("stopped")

    async def serve(self, sockets: list[socket.socket] | None = None) -> None:
        # uvicorn holds the signals only while it serves; a second SIGTERM must not cut the rest short.
        with self.capture_signals():
            self._scheduler.start()
            try:
                async with self.service.dispatcher.running():
                    core = self.service.core
                    log.info("listening", url=self.url, data_dir=None if core.state.shared else str(core.data_dir))
                    await super().serve(sockets)
            finally:
                self.service.stop()
                self._scheduler.shutdown()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        log.info("stopping")
        await super().shutdown(sockets)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Unlike uvicorn's own, this does not raise the signal again after draining: a clean stop exits with 0."""
        self.force_exit, self.should_exit = self.should_exit, True
        if not self.force_exit:
            self.service.stop()


def _listen(host: str, port: int, with_tokens: bool) -> socket.socket:
    try:
        found = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
    except (OSError, UnicodeError):
        raise CannotStart(f"cannot listen on {host}: it is neither an address nor a known name") from None
    family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    if not with_tokens and not is_loopback(str(address[0])):
        raise CannotStart(
            f"listening on {host or 'every address'} needs tokens: make one with `driftline secret token`, and put "
            'it in the --config file as `tokens: [{name: me, role: admin, token: "${DRIFTLINE_TOKEN}"}]`'
        )
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        reason = os.strerror(error.errno or 0).lower()
        raise CannotStart(f"cannot listen on {host} port {port}: {reason}; see --host and --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(address: str, port: int) -> str:
    """
    >>> _url("::1", 8470)
    'http://[::1]:8470'
    """
    host = socket.gethostname() if address in ("0.0.0.0", "::") else address
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
