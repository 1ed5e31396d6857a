"""Keep other sites and other people out: every request passes here first."""

import ipaddress
import secrets
from contextlib import suppress
from urllib.parse import urlencode, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_UPLOAD_MB, MAX_BODY_MB = 50, 1
UPLOADS = "/api/uploads"
_HEADERS = {
    # The map's library writes styles, and compiles its WebGL programs.
    "Content-Security-Policy": "default-src 'self'; script-src 'self' 'unsafe-eval'; "
    "style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'; "
    "base-uri 'none'; form-action 'self'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


class Guard:
    """With no `token`, only this machine's own names are served, which stops DNS rebinding."""

    def __init__(self, app: ASGIApp, token: str | None, port: int) -> None:
        self._app, self._token, self._cookie = app, token, f"cutline-{port}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await (self._answer(Request(scope)) or self._app)(scope, receive, with_headers)

    def _answer(self, request: Request) -> Response | None:
        headers, name = request.headers, ""
        with suppress(ValueError):
            name = urlsplit(f"//{headers.get('host', '')}").hostname or ""
        if not self._token and not is_loopback(name):
            return _refusal(403, "This server answers only to localhost.")
        origin, path = headers.get("origin"), request.scope["path"]
        if origin is not None and origin.partition("://")[2] != headers.get("host"):
            return _refusal(403, "The request comes from another site.")
        is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if is_foreign and (headers.get("sec-fetch-dest") != "document" or path.startswith("/api/")):
            return _refusal(403, "The request comes from another site.")
        if self._is_token(request.query_params.get("token")) and not path.startswith("/api/"):
            rest = urlencode([p for p in request.query_params.multi_items() if p[0] != "token"])
            response = RedirectResponse(f"?{rest}", 303)
            response.set_cookie(self._cookie, str(self._token), httponly=True, samesite="lax")
            return response
        bearer = headers.get("authorization", "").removeprefix("Bearer ")
        given = bearer, request.cookies.get(self._cookie), request.query_params.get("token")
        if self._token and not any(map(self._is_token, given)):
            return _refusal(401, "Open the address that `cutline serve` printed, with its token.")
        limit = MAX_UPLOAD_MB if path == UPLOADS else MAX_BODY_MB
        if "transfer-encoding" in headers:
            return _refusal(411, "State the length of the request.")
        if int(headers.get("content-length", 0)) > limit << 20:
            return _refusal(413, f"That is over the limit of {limit} MB.")
        return None

    def _is_token(self, given: str | None) -> bool:
        return bool(self._token and given) and secrets.compare_digest(
            str(given).encode(errors="replace"), str(self._token).encode()
        )


def _refusal(status: int, why: str) -> Response:
    return JSONResponse({"detail": why}, status)
