import signal
import sys
import tempfile
import threading
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from driftline.cli.configuration import warnings
from driftline.cli.console import fail, failing_on, read_config

if TYPE_CHECKING:
    from driftline.api.server import Server
    from driftline.config import Config

DEFAULT_PORT = 8470
DEFAULT_DIR = Path("driftline-data")

DataDir = Annotated[Path, typer.Option(envvar="DRIFTLINE_DATA_DIR", help="Where data is kept.")]
_Level = Literal["debug", "info", "warning", "error"]


def serve(
    config: Annotated[Path | None, typer.Option(envvar="DRIFTLINE_CONFIG", help="A YAML file; optional.")] = None,
    data_dir: DataDir = DEFAULT_DIR,
    host: Annotated[str, typer.Option(envvar="DRIFTLINE_HOST", help="Beyond loopback, needs tokens.")] = "127.0.0.1",
    port: Annotated[str, typer.Option(envvar="DRIFTLINE_PORT", help="0 takes any free port.")] = str(DEFAULT_PORT),
    log_level: Annotated[_Level, typer.Option(envvar="DRIFTLINE_LOG_LEVEL", help="The least logged.")] = "info",
) -> None:
    """Run the service."""
    _exit_on_sigterm()
    server = _start(read_config(config), data_dir, host, _port(port), log_level)
    if config and config.is_file():  # A pipe can be read only once.
        server.follow(config, partial(_set_up_logs, log_level))
    server.run_until_stopped()


def _port(text: str) -> int:
    # In Kubernetes, a Service named driftline sets DRIFTLINE_PORT=tcp://ADDRESS:PORT in every pod.
    if text.startswith("tcp://"):
        return DEFAULT_PORT
    if not (text.isdecimal() and int(text) <= 65535):
        fail("--port must be a number from 0 to 65535")
    return int(text)


def _exit_on_sigterm() -> None:
    """Until the server takes the signal over there is nothing to drain, and being stopped is no failure."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))


def _start(config: "Config", data_dir: Path, host: str, port: int, log_level: str) -> "Server":
    from driftline.api.server import CannotStart, Server

    _set_up_logs(log_level, config)
    with failing_on(CannotStart):
        return Server(config, data_dir, host, port)


def _set_up_logs(level: str, config: "Config") -> None:
    import structlog

    from driftline.logs import configure_logs

    configure_logs(config, level)
    for warning in warnings(config):
        structlog.get_logger().warning(warning)


def demo(port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = DEFAULT_PORT) -> None:
    """Run the service with models, weeks of history, an incident and live traffic. Keeps nothing."""
    _exit_on_sigterm()
    print("Training three models and loading their history...", flush=True)

    from driftline.demo.simulation import CONFIG, Simulation

    with tempfile.TemporaryDirectory(prefix="driftline-demo-") as folder:
        server = _start(CONFIG, Path(folder), "127.0.0.1", port, "warning")
        server.service.loading = True
        simulation = Simulation(server)
        threading.Thread(target=simulation.run, name="demo", daemon=True).start()
        server.run_until_stopped()
    if simulation.failure:
        fail(f"the demo could not go on: {simulation.failure}")
