"""Structured logs on standard error: for people on a terminal, and one JSON object a line anywhere else."""

import json
import logging
import sys

import structlog
from structlog.typing import Processor

from driftline.config import Config

# httpx and apprise log URLs, which are credentials; APScheduler warns of every tick that a long evaluation overlaps.
_QUIET = {"WARNING": ["alembic", "uvicorn"], "ERROR": ["httpx", "httpcore", "apscheduler"], "CRITICAL": ["apprise"]}
_SHORTEST_REDACTED = 8  # A token such as "a" would blot out half of every line.


class _Redacting(structlog.stdlib.ProcessorFormatter):
    """The last line of defence: nothing of ours logs a secret, but a library's exception might quote one."""

    secrets: list[str]

    def format(self, record: logging.LogRecord) -> str:
        line = super().format(record)
        for secret in self.secrets:
            line = line.replace(secret, "[secret]")
        return line


def configure_logs(config: Config, level: str = "info") -> None:
    shared: list[Processor] = [structlog.stdlib.add_log_level, structlog.processors.TimeStamper("iso")]
    rendering: list[Processor] = [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    if sys.stderr.isatty():  # Rich's tracebacks would print local variables.
        rendering = [structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)]
    formatter = _Redacting(processors=[_Redacting.remove_processors_meta, *rendering], foreign_pre_chain=shared)
    plain = {secret.removeprefix("whsec_") for secret in config.secrets}
    spellings = plain | {json.dumps(secret)[1:-1] for secret in plain}
    formatter.secrets = sorted((each for each in spellings if len(each) >= _SHORTEST_REDACTED), key=len, reverse=True)
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler], level=level.upper(), force=True)
    logging.captureWarnings(True)
    for lowest, names in _QUIET.items():
        for name in names:
            logging.getLogger(name).setLevel(lowest)
    structlog.configure(
        [structlog.stdlib.filter_by_level, *shared, _Redacting.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
    )
