"""Structured logs on standard error: for people on a terminal, and one JSON object a line anywhere else."""

import json
import logging
import sys

import structlog

from driftline.config import Config

# httpx and apprise log URLs, which are credentials; APScheduler warns of every tick that a long evaluation overlaps.
_QUIET = {
    "httpx": logging.ERROR,
    "httpcore": logging.ERROR,
    "apprise": logging.CRITICAL,
    "apscheduler": logging.ERROR,
    "alembic": logging.WARNING,
    "uvicorn": logging.WARNING,
}
_SHORTEST_REDACTED = 8  # A token such as "a" would blot out half of every line.


class _Redacting(structlog.stdlib.ProcessorFormatter):
    """The last line of defence: nothing of ours logs a secret, but a library's exception might quote one."""

    secrets: tuple[str, ...] = ()

    def format(self, record: logging.LogRecord) -> str:
        line = super().format(record)
        for secret in self.secrets:
            line = line.replace(secret, "[secret]")
        return line


def configure_logs(config: Config, level: str = "info") -> None:
    shared: list[structlog.typing.Processor] = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper("iso"),
    ]
    # Rich's tracebacks would print local variables.
    rendering: list[structlog.typing.Processor] = (
        [structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)]
        if sys.stderr.isatty()
        else [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    )
    formatter = _Redacting(processors=[_Redacting.remove_processors_meta, *rendering], foreign_pre_chain=shared)
    formatter.secrets = _secrets(config)
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler], level=level.upper(), force=True)
    logging.captureWarnings(True)
    for name, lowest in _QUIET.items():
        logging.getLogger(name).setLevel(lowest)
    structlog.configure(
        [structlog.stdlib.filter_by_level, *shared, _Redacting.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
    )


def _secrets(config: Config) -> tuple[str, ...]:
    plain = {secret.removeprefix("whsec_") for secret in config.secrets}
    spellings = plain | {json.dumps(secret)[1:-1] for secret in plain}
    return tuple(sorted((secret for secret in spellings if len(secret) >= _SHORTEST_REDACTED), key=len, reverse=True))
