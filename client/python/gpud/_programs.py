"""Finds the daemon that came with this package."""

import os
import sys

_PACKAGE = os.path.dirname(os.path.abspath(__file__))


def daemon_program() -> str:
    """The wheel's own daemon, or else the one on the PATH."""
    program = os.path.join(_PACKAGE, "bin", "gpud")
    if not os.path.exists(program):
        return "gpud"
    _announce_cuda_wheels()
    return program


def _announce_cuda_wheels() -> None:
    """The daemon finds those beside this package, but cannot know the rest of sys.path."""
    # Not "", the working folder: the daemon runs what it finds.
    places = [place for place in dict.fromkeys(sys.path) if os.path.isabs(place)]
    folders = [f"{place}/nvidia" for place in places if place != os.path.dirname(_PACKAGE)]
    if found := ":".join(filter(os.path.isdir, folders)):
        os.environ.setdefault("GPUD_CUDA_WHEELS", found)
