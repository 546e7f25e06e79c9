"""Authentication and the limits on a body, all enforced before it is parsed."""

import asyncio
import ipaddress
import secrets
from dataclasses import dataclass

from fastapi import HTTPException
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from attncast.deploy.service.schemas import build_error_response
from attncast.translation import translate

MAX_BODY_BYTES = 16 * 1024**2


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass
class AccessMiddleware:
    """Requires `token`, or with none, a request for a loopback host that no other site's page has sent."""

    app: ASGIApp
    token: str | None = None
    public_paths: tuple[str, ...] = ()
    max_body_bytes: int = MAX_BODY_BYTES
    read_timeout: float = 30  # seconds between two parts of a body

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        byte_count, is_reading = 0, scope["type"] == "http"

        async def receive_limited() -> Message:
            nonlocal byte_count, is_reading
            try:
                message = await asyncio.wait_for(receive(), self.read_timeout if is_reading else None)
            except TimeoutError:
                raise HTTPException(408, translate("The body stopped arriving."), {"Connection": "close"}) from None
            byte_count, is_reading = byte_count + len(message.get("body", b"")), message.get("more_body", False)
            if byte_count > self.max_body_bytes:
                raise HTTPException(413, self._describe_size_limit())
            return message

        await (self._check_access(scope) or self.app)(scope, receive_limited, send)

    def _check_access(self, scope: Scope) -> ASGIApp | None:
        """The error response, or None if the request may proceed."""
        if scope["type"] != "http" or scope["path"] in self.public_paths:
            return None
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        if self.token:
            scheme, _, credentials = headers.get("authorization", "").partition(" ")
            matches = secrets.compare_digest(credentials.encode("latin-1"), self.token.encode())
            if scheme.lower() != "bearer" or not matches:
                message, challenge = translate("Send the service's bearer token."), {"WWW-Authenticate": "Bearer"}
                return build_error_response(401, ["header", "authorization"], message, challenge)
        # DNS rebinding can point a name at this machine, but cannot change the Host header.
        elif not (is_loopback(host) or is_loopback(host.rpartition(":")[0])):
            message = translate("Without a token, the service answers only as localhost.")
            return build_error_response(403, ["header", "host"], message)
        elif origin is not None and origin.partition("://")[2] != host:
            message = translate("Without a token, the service answers no page of another site.")
            return build_error_response(403, ["header", "origin"], message)
        if int(headers.get("content-length", 0)) > self.max_body_bytes:
            return build_error_response(413, ["body"], self._describe_size_limit())
        return None

    def _describe_size_limit(self) -> str:
        megabytes = self.max_body_bytes / 1024**2
        return translate(t"The body is over the limit of {megabytes:g} MB. Send fewer rows.")
