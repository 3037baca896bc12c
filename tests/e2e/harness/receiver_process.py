"""A webhook receiver that can be killed: PORT FILE. It writes each batch before it answers."""

import http.server
import sys


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        with open(sys.argv[2], "ab", buffering=0) as file:
            # A batch that a kill cut short must not run into the next.
            file.write(b"\n" + body)
        self.wfile.write(b"HTTP/1.1 204 No Content\r\n\r\n")


if __name__ == "__main__":
    http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
