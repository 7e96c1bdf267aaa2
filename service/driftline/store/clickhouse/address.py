"""Reads the URL in `storage.events`. No error quotes it, since it holds a password."""

import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from driftline.store.errors import StoreUnavailable

_SWITCHES = ("replicated", "discard_newer")
_OURS = ("cluster", "timeout", *_SWITCHES)
_OF_TLS = ("ca_certs", "certfile", "keyfile", "server_hostname")


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    database: str
    secure: bool
    cluster: str | None
    replicated: bool
    discard_newer: bool
    timeout: float
    """Seconds for which a server may be silent."""
    credentials: dict[str, Any] = field(repr=False)


def read_url(url: str) -> Address:
    """
    >>> read_url("clickhouses://ann:p%40ss@warehouse/ml?cluster=main")  # doctest: +ELLIPSIS
    Address(host='warehouse', port=9440, database='ml', secure=True, cluster='main', ..., timeout=10.0)
    """
    try:
        parts = urlsplit(url)
        options, secure = dict(parse_qsl(parts.query, keep_blank_values=True)), parts.scheme == "clickhouses"
        port, timeout = parts.port or (9440 if secure else 9000), float(options.get("timeout", 10))
    except ValueError:
        raise StoreUnavailable("storage.events has a host, port or timeout that cannot be read") from None
    database, cluster = parts.path[1:] or "driftline", options.get("cluster")
    replicated, discard_newer = (options.get(name) == "true" for name in _SWITCHES)
    tls = {name: options[name] for name in _OF_TLS if name in options}
    for wrong, advice in (
        (not parts.hostname, "needs a host"),
        (set(options) - {*_OURS, *_OF_TLS}, f"takes only the options {', '.join(_OURS + _OF_TLS)}"),
        (tls and not secure, "has an option for TLS, so it must start with clickhouses://"),
        (not re.fullmatch(r"[A-Za-z_]\w*", database, re.A), "needs a database named with letters, digits and _"),
        (cluster is not None and not re.fullmatch(r"[\w.-]+", cluster, re.A), "needs a cluster's plain name"),
        ({options.get(name) for name in _SWITCHES} - {None, "true", "false"}, "takes true or false for a switch"),
        (replicated and not cluster, "needs a cluster for replicated=true"),
        (not 1 <= timeout <= 600, "takes a timeout of 1 to 600 seconds"),
    ):
        if wrong:
            raise StoreUnavailable(f"storage.events {advice}")
    credentials = {"user": unquote(parts.username or "default"), "password": unquote(parts.password or "")} | tls
    return Address(
        parts.hostname or "", port, database, secure, cluster, replicated, discard_newer, timeout, credentials
    )
