"""Jobs of one small shader."""

import base64
import shutil
import subprocess

import pytest

FLOATS = "layout(binding = 0) buffer O { float o[]; };"


def glsl(declarations, body, extensions=()):
    enabled = "".join(f"#extension GL_{name} : require\n" for name in extensions)
    return {"source": f"#version 450\n{enabled}{declarations}\nvoid main() {{ {body} }}"}


def output(count, dtype="float32"):
    return {"dtype": dtype, "shape": [count], "output": True}


def floats(data, **keys):
    return {"dtype": "float32", "data": data, **keys}


def launch(target, kernel, buffers=None, args=(), **keys):
    step = {"kernel": "k", "grid": [1], "args": list(args), **keys}
    return target.job(kernels={"k": kernel}, buffers=buffers or {}, steps=[step])


def data_of(reply, name="o"):
    return reply["buffers"][name]["data"]


def run_tool(name, *arguments, text):
    """The SPIR-V that it makes of the text."""
    if not shutil.which(name):
        pytest.skip(f"needs {name}")
    return subprocess.check_output([name, *arguments, "-o", "-", "-"], input=text.encode())


def binary(spirv):
    return {"base64": base64.b64encode(spirv).decode()}
