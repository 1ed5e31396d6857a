"""A real HTTP server on loopback whose replies a test writes, and which notes every request."""

import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Reply:
    body: object = b""  # text, bytes, or an iterable of bytes to stream
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Asked:
    path: str
    headers: dict
    time: float


class Site:
    """`routes` maps a path to a body, a Reply, a list of them in turn, or a function of Asked."""

    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"
        self.routes, self.asked = {}, []

    def hits(self, path):
        return [each for each in self.asked if each.path == path]

    def reply(self, asked):
        self.asked.append(asked)
        route = self.routes.get(asked.path, self.routes.get(asked.path.partition("?")[0]))
        if isinstance(route, list):
            route = route.pop(0) if len(route) > 1 else route[0]
        route = route(asked) if callable(route) else route
        return route if isinstance(route, Reply) else Reply(route or b"", 200 if route else 404)


@contextmanager
def serving():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            reply = site.reply(Asked(self.path, dict(self.headers), time.monotonic()))
            body, headers = reply.body, dict(reply.headers)
            if isinstance(body, str):
                body, headers = body.encode(), {"Content-Type": "text/html"} | headers
            if isinstance(body, bytes):
                body, headers = [body], {"Content-Length": len(body)} | headers
            with suppress(OSError):
                self.send_response(reply.status)
                for name, value in headers.items():
                    self.send_header(name, str(value))
                self.end_headers()
                for piece in body:
                    self.wfile.write(piece)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        site = Site(server.server_port)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield site
        server.shutdown()


def redirect(to):
    return Reply(status=302, headers={"Location": to})
