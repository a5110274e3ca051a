"""Who may ask, and how much. Every refusal comes before the body is read or parsed."""

import hmac
import ipaddress
import socket
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from codifica.core.errors import CodificaError


@dataclass
class Limits:
    token: str | None
    max_bytes: int
    max_queue: int


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def listen(host: str, port: int, token: str | None) -> socket.socket:
    if not token and not is_loopback(host):
        raise CodificaError(
            f"{host} is not a loopback address, so it needs a token: set CODIFICA_TOKEN or give --token"
        )
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise CodificaError(f"cannot listen at {host} port {port}: {error.strerror}") from error


class Guard:
    def __init__(self, app: ASGIApp, limits: Limits) -> None:
        self._app, self._limits = app, limits
        self._in_progress = 0
        self._too_large = HTTPException(413, f"the request is larger than {limits.max_bytes} bytes")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "POST":
            return await self._app(scope, receive, send)
        if refusal := self._refusal(Headers(scope=scope)):
            return await JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)(
                scope, receive, send
            )
        received = 0

        async def counted() -> Message:
            # A chunked body states no length.
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > self._limits.max_bytes:
                raise HTTPException(413, self._too_large.detail)
            return message

        self._in_progress += 1
        try:
            await self._app(scope, counted, send)
        finally:
            self._in_progress -= 1

    def _refusal(self, headers: Headers) -> HTTPException | None:
        if self._limits.token:
            given = headers.get("authorization", "").encode("latin-1")
            if given[:7].lower() != b"bearer " or not hmac.compare_digest(given[7:], self._limits.token.encode()):
                return HTTPException(
                    401, "send the token as `Authorization: Bearer TOKEN`", {"WWW-Authenticate": "Bearer"}
                )
        elif not is_loopback(_host_name(headers.get("host", ""))):
            # Any web page can point a name of its own at 127.0.0.1.
            return HTTPException(403, "without a token, only requests addressed to localhost are answered")
        if int(headers.get("content-length", 0)) > self._limits.max_bytes:
            return self._too_large
        if self._in_progress >= self._limits.max_queue:
            return HTTPException(503, "the queue is full; try again", {"Retry-After": "1"})
        return None


def _host_name(header: str) -> str:
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""
