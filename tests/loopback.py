"""Real servers on loopback: an ASGI app on a thread, or a program."""

import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import httpx2
import uvicorn


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(app):
    """Yields its address, with no path."""
    config = uvicorn.Config(app, host="127.0.0.1", port=0, log_level="critical", timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    wait_until(lambda: server.started)
    try:
        yield f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join()


@contextmanager
def running(*command, **options):
    """A program that takes --host and --port, and answers at /health. Yields its address and its process."""
    address = f"http://127.0.0.1:{(port := free_port())}"

    def is_up():
        assert process.poll() is None, "it exited"
        with suppress(httpx2.TransportError):
            return httpx2.get(f"{address}/health").is_success

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        [*map(str, command), "--host", "127.0.0.1", "--port", str(port)], **quiet | options
    ) as process:
        try:
            wait_until(is_up, 180)
            yield address, process
        finally:
            process.terminate()
