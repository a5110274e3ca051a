import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serving(handler):
    """Run a request handler on a free loopback port, and give its address."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


def files_handler(files):
    """Serves a dict of paths and contents, which may be filled later."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            # As Zenodo refuses a client that does not name itself.
            is_named = self.headers["User-Agent"].startswith("codifica/")
            self.send_response(403 if not is_named else 200 if self.path in files else 404)
            self.end_headers()
            self.wfile.write(files.get(self.path, b""))

        def log_message(self, *arguments):
            pass

    return Handler
