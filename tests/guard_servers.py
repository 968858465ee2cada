"""Real Redis and uvicorn servers for the guard's tests, on loopback or a Unix socket."""

import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from threading import Thread

import httpx
import redis
import uvicorn
from support import require_resource

SLOT_COUNT = 16_384


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"the condition is still false after timeout={timeout} s"
        time.sleep(0.02)


class RedisServer:
    """A redis-server process without persistence."""

    def __init__(self, url, arguments):
        self.url, self._arguments = url, arguments
        self.client = redis.Redis.from_url(url, decode_responses=True)

    def start(self):
        self.process = subprocess.Popen(["redis-server", *map(str, self._arguments)], stdout=subprocess.DEVNULL)
        wait_until(self._is_ready)

    def stop(self):
        self.client.close()
        self.process.kill()
        self.process.wait()

    def _is_ready(self):
        assert self.process.poll() is None, "redis-server exited"
        with suppress(redis.ConnectionError):
            return self.client.ping()
        return False


@contextmanager
def run_redis_server(is_cluster_node=False):
    require_resource(shutil.which("redis-server"), "redis-server")
    with tempfile.TemporaryDirectory() as directory:  # pytest's paths can be too long for a socket
        arguments = ["--save", "", "--dir", directory]
        if is_cluster_node:
            with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
                port, bus_port = first.getsockname()[1], second.getsockname()[1]
            arguments += ["--bind", "127.0.0.1", "--port", port, "--cluster-enabled", "yes", "--cluster-port", bus_port]
            server = RedisServer(f"redis://127.0.0.1:{port}", arguments)
            server.port, server.bus_port = port, bus_port
        else:
            path = f"{directory}/redis.sock"
            server = RedisServer(f"unix://{path}", [*arguments, "--port", 0, "--unixsocket", path])
        try:
            server.start()
            yield server
        finally:
            server.stop()


@contextmanager
def run_redis_cluster(node_count=3):
    """Yield primaries that split the hash slots evenly."""
    with ExitStack() as stack:
        nodes = [stack.enter_context(run_redis_server(is_cluster_node=True)) for _ in range(node_count)]
        for index, node in enumerate(nodes):
            first_slot, end_slot = (SLOT_COUNT * boundary // node_count for boundary in (index, index + 1))
            node.client.execute_command("CLUSTER", "ADDSLOTSRANGE", first_slot, end_slot - 1)
            node.client.execute_command("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
        for node in nodes[1:]:
            nodes[0].client.execute_command("CLUSTER", "MEET", "127.0.0.1", node.port, node.bus_port)
        wait_until(lambda: all("cluster_state:ok" in node.client.execute_command("CLUSTER", "INFO") for node in nodes))
        yield nodes


@contextmanager
def run_uvicorn(application, **options):
    """Yield a client for `application`, served on loopback or on the Unix socket `uds`."""
    config = uvicorn.Config(application, host="127.0.0.1", port=0, proxy_headers=False, log_config=None, **options)
    server = uvicorn.Server(config)
    thread = Thread(target=server.run)
    thread.start()
    try:
        wait_until(lambda: server.started)
        port = 80 if config.uds else server.servers[0].sockets[0].getsockname()[1]
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", transport=httpx.HTTPTransport(uds=config.uds)) as client:
            yield client
    finally:
        server.should_exit = True
        thread.join()
