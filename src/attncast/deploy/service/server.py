"""Running the service on a socket."""

import asyncio
import logging
import socket
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp

from attncast.deploy.service.middleware import is_loopback
from attncast.errors import DataError

SHUTDOWN_TIMEOUT = 5  # seconds that open requests get after SIGTERM


def validate_host(host: str, token: str | None) -> None:
    if not token and not is_loopback(host):
        raise DataError(
            t"Serving on {host!r} lets other machines in, so it needs a bearer token. "
            t"Set ATTNCAST_TOKEN to a long random string, or leave --host out."
        )


def _is_not_cancellation(record: logging.LogRecord) -> bool:
    """uvicorn logs a traceback for each request that it cancels after SHUTDOWN_TIMEOUT."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))


def run_server(application: ASGIApp, host: str, port: int, on_ready: Callable[[str], None]) -> None:
    """Serve until interrupted. `on_ready` gets the address once connections are accepted."""
    config = uvicorn.Config(application, log_level="warning", timeout_graceful_shutdown=SHUTDOWN_TIMEOUT)
    logging.getLogger("uvicorn.error").addFilter(_is_not_cancellation)
    family, name = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, port), family=family, backlog=config.backlog)
    except OSError as error:
        raise DataError(t"Cannot listen on {name}:{port}: {error.strerror}. Try another --port.") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each response waits 40 ms
        on_ready(f"http://{name}:{listener.getsockname()[1]}")
        uvicorn.Server(config).run([listener])
