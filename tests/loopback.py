"""A web server on loopback that stands in for the hosts of downloads."""

import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


class Request(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.command, self.path))
        self.server.respond(self)

    do_HEAD = do_GET

    def answer(self, body, status=200, headers=(), may_cut=True):
        """While the server has `cuts` left, the connection drops halfway through the body."""
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            cut = may_cut and self.server.cuts > 0
            self.server.cuts -= cut
            self.wfile.write(body[: len(body) // 2] if cut else body)

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(monkeypatch, respond):
    """Downloads are allowed meanwhile, but no other host can be looked up."""
    look_up = socket.getaddrinfo

    def loopback_only(host, *rest, **options):
        assert host == "127.0.0.1"
        return look_up(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv("EVALTRACK_OFFLINE")
    with HTTPServer(("127.0.0.1", 0), Request) as server:
        server.respond, server.requests, server.cuts = respond, [], 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
