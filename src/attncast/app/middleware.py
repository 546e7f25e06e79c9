"""What a page needs beyond the service's access rules: its language, and protection from other sites."""

from dataclasses import dataclass

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from attncast.deploy.service.schemas import build_error_response
from attncast.translation import select_language, translate, use_language

LANGUAGE_COOKIE = "attncast-language"  # set by the page's language switch
DEFAULT_HEADERS = {
    # Vega compiles its expressions, and styles its tooltips inline.
    "Content-Security-Policy": "default-src 'self'; script-src 'self' 'unsafe-eval'; style-src 'self' 'unsafe-inline'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Cache-Control": "no-store",  # keeps the user's data out of the browser's disk cache
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass
class PageMiddleware:
    app: ASGIApp
    language: str | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in DEFAULT_HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        connection, app = HTTPConnection(scope), self.app
        with use_language(self._choose_language(connection)):
            # Another site's links, images and scripts send no Origin header. It may only link to the start page.
            if connection.headers.get("sec-fetch-site") in ("cross-site", "same-site") and scope["path"] != "/":
                message = translate("The app answers no page of another site.")
                app = build_error_response(403, ["header", "sec-fetch-site"], message)
            await app(scope, receive, send_with_headers)

    def _choose_language(self, connection: HTTPConnection) -> str | None:
        """The first supported one of the switch's, the flag's and the browser's. None leaves it to the locale."""
        preferences = connection.cookies.get(LANGUAGE_COOKIE), self.language, connection.headers.get("accept-language")
        return select_language(",".join(filter(None, preferences)))
