"""Reaches a daemon: a running one by its socket, or a private one by starting it."""

import os
import socket
from collections.abc import Sequence

from .connection import Connection
from .errors import DeniedError, NoDaemonError

DEFAULT_SOCKET = "/run/gpud/gpud.sock"
_PRIVATE_DAEMON_FD = 3


def dial(path: str) -> Connection:
    stream = socket.socket(socket.AF_UNIX)
    try:
        stream.connect(path)
    except OSError as error:
        stream.close()
        if isinstance(error, PermissionError):
            raise DeniedError(f"you may not use the daemon at {path}") from None
        raise NoDaemonError(
            f"no daemon answers at {path} ({error.strerror or error}); "
            "start gpud, or use gpud.private()"
        ) from None
    return Connection(stream)


def start(program: str, flags: Sequence[str]) -> Connection:
    ours, theirs = socket.socketpair()
    descriptors = [
        (os.POSIX_SPAWN_DUP2, theirs.fileno(), _PRIVATE_DAEMON_FD),
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
    ]
    command = [program, "--private", *flags]
    with theirs:
        try:
            # In a session of its own, it is not hit by the Ctrl-C that cancels a job.
            daemon = os.posix_spawnp(
                program, command, os.environ, file_actions=descriptors, setsid=True, setsigmask=()
            )
        except OSError as error:
            ours.close()
            raise NoDaemonError(
                f"cannot start {program} ({error.strerror}); install gpud, or name it as `program`"
            ) from None

    connection = Connection(ours, daemon)
    try:
        connection.call("status")
    except BaseException as error:
        connection.close()
        if isinstance(error, NoDaemonError):
            raise NoDaemonError(f"{program} ended at once; see its standard error") from None
        raise
    return connection
