"""These tests run against the installed package and a real server. "make test-sdk" provides both."""

import os
import select
import socket
import socketserver
import tempfile
import threading
import time
import unittest
from contextlib import suppress

from kvitto import Kvitto


def answer(status, body):
    return b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body)


class Case(unittest.TestCase):
    def setUp(self):
        self.client = Kvitto()

    def sandbox(self, **spec):
        sandbox = self.client.create(**spec)
        self.addCleanup(sandbox.destroy)
        return sandbox

    def scratch(self):
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        return directory.name

    def eventually(self, holds):
        end = time.monotonic() + 120
        while not holds():
            self.assertLess(time.monotonic(), end, "waited in vain")
            time.sleep(0.01)

    def listen(self, serve):
        """Listens on a loopback port until the test ends, and returns its URL."""
        accepted = []

        def handle(connection, *_):
            accepted.append(connection)
            with suppress(OSError):
                serve(connection, len(accepted))

        server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), handle)
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        return f"http://127.0.0.1:{server.server_address[1]}"

    def says(self, *answers):
        """Gives each connection the next answer, and waits until the client hangs up."""

        def serve(connection, nth):
            connection.sendall(answers[nth - 1])
            while connection.recv(1 << 16):
                pass

        return self.listen(serve)

    def relay(self, cut):
        """Leads to the real server, and hangs up at the first piece of an answer for which `cut` holds."""

        def serve(connection, nth):
            with socket.socket(socket.AF_UNIX) as server:
                server.connect(os.environ["KVITTO_URL"].removeprefix("unix:"))
                while True:
                    source = select.select([connection, server], [], [])[0][0]
                    data = source.recv(1 << 16)
                    if not data or (source is server and cut(data, nth)):
                        return
                    (connection if source is server else server).sendall(data)

        return self.listen(serve)
