"""A socket that plays the daemon's part, for replies that a real one cannot be made to give."""

import contextlib
import json
import socket
import tempfile
import threading
from pathlib import Path

from harness import PATIENCE


@contextlib.contextmanager
def stand_in(serve):
    """Yields the path of a socket whose one connection goes to `serve`, and is then closed."""

    def accept():
        with listener.accept()[0] as connection:
            serve(connection)

    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        path = Path(folder) / "socket"
        listener.bind(str(path))
        listener.listen()
        listener.settimeout(PATIENCE)
        thread = threading.Thread(target=accept)
        thread.start()
        yield path
        thread.join()


def answering(**members):
    """Answers the first request with these members, such as `result`."""

    def serve(connection):
        with connection.makefile("rb") as lines:
            reply = {"jsonrpc": "2.0", "id": json.loads(lines.readline())["id"], **members}
        connection.sendall(json.dumps(reply).encode() + b"\n")

    return stand_in(serve)
