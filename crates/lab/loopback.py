"""Starts a mock's HTTP server on a free port of loopback."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Server(ThreadingHTTPServer):
    # The default of 5 drops connections when a test makes many calls at once.
    request_queue_size = 256


def serve(handler: type[BaseHTTPRequestHandler]) -> None:
    """Serves until the process is killed. The test that started it reads the port from the line that is printed."""
    with Server(("127.0.0.1", 0), handler) as server:
        print(f"listening on 127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
