"""Keeps the running service's settings current: those in its config file, and those set through other replicas."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import structlog
from starlette.types import ASGIApp, Receive, Scope, Send

from driftline.api.access import Tokens
from driftline.api.service import Service
from driftline.config import Config, ConfigError, load_config
from driftline.core import Driftline
from driftline.store.errors import StoreUnavailable

log = structlog.get_logger()


class Reloader:
    """A file that cannot be applied changes nothing."""

    def __init__(self, path: Path, service: Service, tokens: Tokens, prepare: Callable[[Config], None]) -> None:
        self._path, self._service, self._tokens, self._prepare = path, service, tokens, prepare
        self._seen: bytes | str | None = None
        self._tried: bytes | str | None = None
        self._asked = False

    def ask(self) -> None:
        """Safe in a signal handler."""
        self._asked = True

    def poll(self) -> None:
        """A file must read the same twice running, since half of one may well be valid."""
        before, self._seen = self._seen, self._content()
        if self._seen == before and (self._asked or self._seen != self._tried):
            asked, self._asked, self._tried = self._asked, False, self._seen
            self._reload(asked)

    def _content(self) -> bytes | str:
        try:
            return self._path.read_bytes()
        except OSError as error:
            return str(error)

    def _reload(self, asked: bool) -> None:
        service = self._service
        was_ok = service.config_ok
        try:
            config = load_config(self._path)
            _refuse_what_needs_a_restart(service.core.config, config)
        except Exception as error:
            service.config_ok = False
            reason = str(error) if isinstance(error, ConfigError) else type(error).__name__
            log.error("config not reloaded", reason=reason)
            return
        service.config_ok = True
        if changed := config != service.core.config:
            self._prepare(config)
            self._tokens.replace(config.tokens)
            service.dialect = config.dialect
            service.core.reconfigure(config)
        if changed or asked or not was_ok:
            log.info("config reloaded", changed=changed)


def _refuse_what_needs_a_restart(running: Config, new: Config) -> None:
    # On loopback too, since a proxy may lead there.
    if running.tokens and not new.tokens:
        raise ConfigError("it has no tokens, which would open the service to everyone; restart if that is meant")
    if running.storage != new.storage:
        raise ConfigError("a change of `storage` needs a restart")


class SettingsSync:
    """Any replica takes any request, so each must first learn of settings that were changed through another."""

    def __init__(self, app: ASGIApp, core: Driftline) -> None:
        self._app, self._core = app, core
        self._one_read = asyncio.Lock()
        self._reads = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].startswith(("/v1/", "/metrics")):
            before = self._reads
            async with self._one_read:
                if self._reads == before:  # One read serves every request that came before it began.
                    self._reads += 1
                    with suppress(StoreUnavailable):  # The route meets the outage too, and answers for it.
                        await asyncio.to_thread(self._core.follow)
        await self._app(scope, receive, send)
