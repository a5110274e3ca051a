"""Listening at an address, and deciding who may ask and how much."""

import asyncio
import hmac
import secrets
import socket
from dataclasses import dataclass

import uvicorn
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from codifica.core.errors import CodificaError

#: The routes that hold no notes: the pages that ask for the token, and what probes read. Any other is guarded.
PUBLIC_PATHS = ("/", "/patients", "/health", "/openapi.json")
_NO_TOKEN = (
    "the token is missing or wrong; send `Authorization: Bearer TOKEN`, with the token from the link that the server "
    "printed when it started, or with the one that it was given in CODIFICA_TOKEN or --token"
)


@dataclass
class Limits:
    """What a server demands of each request."""

    token: str
    max_bytes: int
    max_queue: int
    upload_seconds: float = 30


class Guard:
    """Middleware that refuses a request for its sender, its size or a full queue, before the body is parsed."""

    def __init__(self, app: ASGIApp, limits: Limits) -> None:
        self._app, self._limits = app, limits
        self._in_progress = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_public = scope.get("method") in ("GET", "HEAD") and scope["path"] in PUBLIC_PATHS
        if scope["type"] == "lifespan" or is_public:
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        try:
            self._check_token(headers)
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

    def _check_token(self, headers: Headers) -> None:
        scheme, _, given = headers.get("authorization", "").encode("latin-1").partition(b" ")
        if scheme.lower() != b"bearer" or not given or not hmac.compare_digest(given, self._limits.token.encode()):
            raise HTTPException(401, _NO_TOKEN, {"WWW-Authenticate": "Bearer"})

    def _check_room(self, size: int) -> None:
        if size > self._limits.max_bytes:
            raise HTTPException(413, f"the request is larger than {self._limits.max_bytes} bytes")
        if self._in_progress >= self._limits.max_queue:
            raise HTTPException(503, "the queue is full; try again", {"Retry-After": "1"})


def choose_token(given: str | None) -> str:
    """Return the user's token, or a new random one if they gave none."""
    if given is None:
        return secrets.token_hex(24)
    # HTTP drops the spaces around a header's value.
    if not (token := given.strip()):
        raise CodificaError("the token is empty; give one, or leave out --token and CODIFICA_TOKEN to have one made")
    return token


def listen(host: str, port: int) -> socket.socket:
    """Open a listening socket."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise CodificaError(f"cannot listen at {host} port {port}: {error.strerror}") from error
    # Without this, each answer's body waits 40 ms for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def listening_url(host: str, listener: socket.socket, token: str | None = None) -> str:
    """Return the URL of a listening socket, whose port the system may have chosen, with any token for the page."""
    name = f"[{host}]" if ":" in host else host
    return f"http://{name}:{listener.getsockname()[1]}" + (f"/?token={token}" if token else "")


def run(app: ASGIApp, listener: socket.socket) -> None:
    """Serve an application on the socket until Ctrl-C."""
    # No access log: the link has the token, and a client may put a note in a URL.
    uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="warning")).run([listener])
