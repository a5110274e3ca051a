"""Listening at an address, and running an application there."""

import socket

import uvicorn
from starlette.types import ASGIApp

from codifica.core.errors import CodificaError
from codifica.server.guard import is_loopback


def listen(host: str, port: int, token: str | None) -> socket.socket:
    if not token and not is_loopback(host):
        raise CodificaError(
            f"{host} is not a loopback address, so it needs a token: set CODIFICA_TOKEN or give --token"
        )
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise CodificaError(f"cannot listen at {host} port {port}: {error.strerror}") from error
    # Or each answer's body waits 40 ms for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(host: str, listener: socket.socket) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"


def run(app: ASGIApp, listener: socket.socket) -> None:
    # No access log: a client may put a note in a URL.
    uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="warning")).run([listener])
