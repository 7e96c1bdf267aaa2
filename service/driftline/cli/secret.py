import base64
import secrets
from typing import Annotated, Literal

import typer


def secret(kind: Annotated[Literal["token", "webhook"], typer.Argument(help="What it is for.")] = "webhook") -> None:
    """Print a new random secret. The default, a whsec_ secret, signs webhooks and also works as a token."""
    key = secrets.token_bytes(33)  # A multiple of three needs no padding.
    print(f"whsec_{base64.b64encode(key).decode()}" if kind == "webhook" else f"dl_{key.hex()}")
