"""Listening at an address, and deciding who may ask and how much."""

import asyncio
import hmac
import ipaddress
import re
import socket
from dataclasses import dataclass

import uvicorn
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from codifica.core.errors import CodificaError

#: The routes that hold no notes: the page that asks for the token, and what probes read. Any other is guarded.
_PUBLIC_PATHS = ("/", "/health", "/openapi.json")


@dataclass
class Limits:
    """What a server demands of each request."""

    token: str | None
    max_bytes: int
    max_queue: int
    upload_seconds: float = 30


class Guard:
    """Middleware that refuses a request for its sender, its size or a full queue, before the body is parsed."""

    def __init__(self, app: ASGIApp, limits: Limits) -> None:
        self._app, self._limits = app, limits
        self._in_progress = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_public = scope.get("method") in ("GET", "HEAD") and scope["path"] in _PUBLIC_PATHS
        if scope["type"] == "lifespan" or is_public:
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        try:
            self._check_sender(headers)
            self._check_room(int(headers.get("content-length", 0)))
            # A request takes its place in the queue only once it is whole, so a slow sender holds up nobody.
            unread = [await self._receive_body(receive)]
            self._check_room(0)
        except HTTPException as refusal:
            response = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            return await response(scope, receive, send)

        async def replay_body() -> Message:
            return unread.pop() if unread else await receive()

        self._in_progress += 1
        try:
            await self._app(scope, replay_body, send)
        finally:
            self._in_progress -= 1

    async def _receive_body(self, receive: Receive) -> Message:
        body = bytearray()
        try:
            async with asyncio.timeout(self._limits.upload_seconds):
                while (message := await receive())["type"] == "http.request":
                    body += message.get("body", b"")
                    # A chunked body states no length.
                    self._check_room(len(body))
                    if not message.get("more_body"):
                        return {"type": "http.request", "body": bytes(body)}
        except TimeoutError:
            cause = f"the body did not arrive within {self._limits.upload_seconds:g} seconds"
            raise HTTPException(408, cause, {"Connection": "close"}) from None
        raise HTTPException(400, "the body was cut short")

    def _check_sender(self, headers: Headers) -> None:
        host = re.sub(r":\d+$", "", headers.get("host", "")).strip("[]").lower()
        if self._limits.token:
            given = headers.get("authorization", "").encode("latin-1")
            if given[:7].lower() != b"bearer " or not hmac.compare_digest(given[7:], self._limits.token.encode()):
                remedy = "send the token as `Authorization: Bearer TOKEN`"
                raise HTTPException(401, remedy, {"WWW-Authenticate": "Bearer"})
        elif not _is_loopback(host):
            # Any web page can point a name of its own at 127.0.0.1.
            raise HTTPException(403, "without a token, only requests addressed to localhost are answered")

    def _check_room(self, size: int) -> None:
        if size > self._limits.max_bytes:
            raise HTTPException(413, f"the request is larger than {self._limits.max_bytes} bytes")
        if self._in_progress >= self._limits.max_queue:
            raise HTTPException(503, "the queue is full; try again", {"Retry-After": "1"})


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def listen(host: str, port: int, token: str | None) -> socket.socket:
    """Open a listening socket. Any address but loopback is refused without a token."""
    if not token and not _is_loopback(host):
        raise CodificaError(f"{host} is not loopback, so it needs a token: set CODIFICA_TOKEN or give --token")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise CodificaError(f"cannot listen at {host} port {port}: {error.strerror}") from error
    # Without this, each answer's body waits 40 ms for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def listening_url(host: str, listener: socket.socket) -> str:
    """Return the URL of a listening socket, whose port the system may have chosen."""
    name = f"[{host}]" if ":" in host else host
    return f"http://{name}:{listener.getsockname()[1]}"


def run(app: ASGIApp, listener: socket.socket) -> None:
    """Serve an application on the socket until Ctrl-C."""
    # No access log: a client may put a note in a URL.
    uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="warning")).run([listener])
