"""Serves images and remote sources."""
import http.server
import os
import ssl
import threading
import time


class FileServer(http.server.ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, directory, address="127.0.0.1", identity=None):
        super().__init__((address, 0), _Handler)
        self.directory = directory
        self.directory.mkdir(parents=True, exist_ok=True)
        self.requests = []  # of (time at the end, path, headers, bytes sent)
        self.cut_after = None  # every answer breaks off after this many bytes
        self.ranges = True
        self.scheme = "https" if identity else "http"
        if identity:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*identity)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def url(self, name):
        return f"{self.scheme}://{self.server_address[0]}:{self.server_address[1]}/{name}"

    def publish(self, name, content):
        (self.directory / name).write_bytes(content)
        return self.url(name)

    def handle_error(self, request, client_address):
        """Clients that hang up are part of the tests."""

    def stop(self):
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        # A proxy is asked for a whole URL.
        path = self.server.directory / os.path.basename(self.path.split("?")[0])
        if not path.is_file():
            self.server.requests.append((time.time(), self.path, self.headers, 0))
            return self.send_error(404)
        start = int(self.headers.get("Range", "=0-").split("=")[1].rstrip("-")) if self.server.ranges else 0
        size = path.stat().st_size
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", size - start)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{size - 1}/{size}")
        self.end_headers()
        with path.open("rb") as content:
            sent = self.connection.sendfile(content, start, self.server.cut_after)
        self.server.requests.append((time.time(), self.path, self.headers, sent))

    def log_message(self, *arguments):
        pass
