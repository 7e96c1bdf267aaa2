import tempfile
import threading
from pathlib import Path
from typing import Annotated

import typer

from driftline.cli.console import fail
from driftline.cli.serve import DEFAULT_PORT, exit_on_sigterm, start


def demo(port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = DEFAULT_PORT) -> None:
    """Run the service with models, weeks of history, an incident and live traffic. Keeps nothing."""
    exit_on_sigterm()
    print("Training three models and loading their history...", flush=True)

    from driftline.demo.simulation import CONFIG, Simulation

    with tempfile.TemporaryDirectory(prefix="driftline-demo-") as folder:
        server = start(CONFIG, Path(folder), "127.0.0.1", port, "warning")
        server.service.loading = True
        simulation = Simulation(server)
        threading.Thread(target=simulation.run, name="demo", daemon=True).start()
        server.run_until_stopped()
    if simulation.failure:
        fail(f"the demo could not go on: {simulation.failure}")
