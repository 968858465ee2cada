"""An HTTP server on loopback whose responses a test computes."""

import json
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any


@dataclass(frozen=True)
class Response:
    """A `str` body is sent as plain text, and any other as JSON. `headers` override the defaults."""

    body: Any
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


@contextmanager
def serve_requests(handle_request):
    """Yield the base URL. `handle_request(path, body)` returns a Response; `body` is None for a GET."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            content_length = int(self.headers.get("Content-Length", 0))
            response = handle_request(self.path, json.loads(self.rfile.read(content_length) or "null"))
            is_text = isinstance(response.body, str)
            payload = (response.body if is_text else json.dumps(response.body)).encode()
            headers = {"Content-Type": "text/plain" if is_text else "application/json", "Content-Length": len(payload)}
            self.send_response(response.status)
            for name, value in (headers | response.headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(payload)

        do_GET = do_POST

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
