"""A throwaway PostgreSQL and ClickHouse cluster on loopback, which a test may stop, restart and freeze."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import clickhouse_driver
import psycopg

from serving import eventually, program

PASSWORD = "open-sesame"


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@dataclass
class Server:
    """One process, whose port and data outlive restarts."""

    words: list[str]
    folder: Path
    port: int
    answers: Callable[[], object]
    crash: signal.Signals = signal.SIGKILL
    user: str | None = None

    def start(self) -> None:
        log = self.folder / "log"
        with log.open("a") as out:
            self.process = subprocess.Popen(self.words, cwd=self.folder, stdout=out, stderr=out, user=self.user)
        eventually(lambda: self.process.poll() is not None or self._up())
        assert self.process.poll() is None, log.read_text()

    def stop(self) -> None:
        """Abruptly, as in a crash."""
        self.process.send_signal(self.crash)
        self.process.wait()

    def restart(self) -> None:
        self.stop()
        self.start()

    @contextlib.contextmanager
    def stopped(self) -> Iterator[None]:
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Connections stay open, and nothing answers on them."""
        pid = self.process.pid
        os.kill(pid, signal.SIGSTOP)
        children = [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
        _signal(children, signal.SIGSTOP)
        try:
            yield
        finally:
            _signal([*children, pid], signal.SIGCONT)

    def _up(self) -> bool:
        with contextlib.suppress(psycopg.OperationalError, clickhouse_driver.errors.Error, EOFError, OSError):
            socket.create_connection(("127.0.0.1", self.port)).close()
            self.answers()
            return True
        return False


def _signal(pids: list[int], which: signal.Signals) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, which)


class PostgreSQL(Server):
    def url(self) -> str:
        """Of a new, empty database."""
        name = f"test_{uuid.uuid4().hex}"
        _ask_postgresql(self.port, f"CREATE DATABASE {name}")
        return f"postgresql://driftline:{PASSWORD}@127.0.0.1:{self.port}/{name}"


def _ask_postgresql(port: int, statement: str) -> None:
    with psycopg.connect(f"postgresql://driftline:{PASSWORD}@127.0.0.1:{port}/postgres", autocommit=True) as db:
        db.execute(statement)


@contextlib.contextmanager
def postgresql() -> Iterator[PostgreSQL]:
    programs = Path(program("initdb")).resolve().parent
    user = "nobody" if os.getuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as name:
        folder, [port] = Path(name), free_ports(1)
        if user:
            shutil.chown(folder, user)
        (folder / "password").write_text(PASSWORD)
        options = ["--username=driftline", "--pwfile=password", "--auth=password", "--encoding=UTF8", "--no-locale"]
        words = [programs / "initdb", "--no-sync", *options, "data"]
        subprocess.run(words, cwd=folder, user=user, check=True, capture_output=True)
        settings = {"listen_addresses": "127.0.0.1", "port": port, "unix_socket_directories": "", "fsync": "off"}
        settings |= {"shared_buffers": "32MB", "max_connections": 200, "jit": "off"}
        words = [str(programs / "postgres"), "-D", "data", *(f"--{key}={value}" for key, value in settings.items())]
        server = PostgreSQL(words, folder, port, lambda: _ask_postgresql(port, "SELECT 1"), signal.SIGQUIT, user)
        try:
            server.start()
            yield server
        finally:
            server.stop()


@dataclass
class ClickHouse:
    shards: list[Server]

    def url(self, sharded: bool = True) -> str:
        """Of a new database, which Driftline creates. It is reached through the first shard."""
        url = f"clickhouse://driftline:{PASSWORD}@127.0.0.1:{self.shards[0].port}/test_{uuid.uuid4().hex}"
        return f"{url}?cluster=pair" if sharded else url

    def ask(self, shard: int, query: str) -> list[tuple]:
        return _ask_clickhouse(self.shards[shard].port, query)


def _ask_clickhouse(port: int, query: str) -> list[tuple]:
    with clickhouse_driver.Client("127.0.0.1", port, user="driftline", password=PASSWORD) as client:
        return client.execute(query)


_CONFIG = """<yandex>
    <logger><level>warning</level><console>1</console></logger>
    <listen_host>127.0.0.1</listen_host><tcp_port>{port}</tcp_port>
    <path>{folder}/data/</path><users_config>config.xml</users_config><timezone>UTC</timezone>
    <mark_cache_size>67108864</mark_cache_size><uncompressed_cache_size>0</uncompressed_cache_size>
    <remote_servers><pair>{shards}</pair></remote_servers>
    <profiles><default>
        <max_threads>1</max_threads><background_pool_size>2</background_pool_size>
        <background_schedule_pool_size>2</background_schedule_pool_size>
    </default></profiles>
    <users><driftline>
        <password>{password}</password><networks><ip>127.0.0.1</ip></networks>
        <profile>default</profile><quota>default</quota>
    </driftline></users>
    <quotas><default/></quotas>
    {more}
</yandex>"""
_REPLICA = "<replica><host>127.0.0.1</host><port>{}</port><user>driftline</user><password>{}</password></replica>"


@contextlib.contextmanager
def clickhouse(shards: int = 2, more: str = "") -> Iterator[ClickHouse]:
    """`more` goes into each server's configuration."""
    binary, ports, servers = program("clickhouse-server"), free_ports(shards), []
    cluster = "".join(f"<shard>{_REPLICA.format(port, PASSWORD)}</shard>" for port in ports)
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        for port in ports:
            (folder := Path(name, str(port))).mkdir()
            config = _CONFIG.format(port=port, folder=folder, shards=cluster, password=PASSWORD, more=more)
            (folder / "config.xml").write_text(config)
            words = [binary, f"--config-file={folder}/config.xml"]
            servers.append(Server(words, folder, port, lambda port=port: _ask_clickhouse(port, "SELECT 1")))
            stack.callback(servers[-1].stop)
            servers[-1].start()
        yield ClickHouse(servers)
