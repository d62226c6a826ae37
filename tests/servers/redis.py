"""A real Redis on loopback that lasts for one `with` block."""

import secrets
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import redis

from tests.servers.programs import program
from tests.waiting import wait_for


def loopback_address() -> str:
    """One of its own, so that a server can have its usual port."""
    return "127." + ".".join(str(2 + secrets.randbelow(250)) for _ in range(3))


def answers(url: str) -> bool:
    try:
        with redis.Redis.from_url(url) as client:
            return bool(client.ping())
    except redis.ConnectionError:
        return False


@contextmanager
def running_redis() -> Iterator[str]:
    """Yields its address."""
    host, password = loopback_address(), secrets.token_hex()
    command = [str(program("redis-server")), "--bind", host, "--save", "", "--requirepass", password]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            url = f"redis://:{password}@{host}:6379/0"
            wait_for(lambda: server.poll() is not None or answers(url), "Redis")
            assert server.poll() is None, "Redis did not start"
            yield url
        finally:
            server.kill()
