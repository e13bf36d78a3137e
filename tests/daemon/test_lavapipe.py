"""Some versions of lavapipe cut long loops. That must never pass for a result."""

import base64
import os
import subprocess
from pathlib import Path

import pytest
from harness import KERNELS

pytestmark = pytest.mark.only("vulkan", "cpu")

OUTPUT = {"o": {"dtype": "uint32", "shape": [1], "output": True}}


def assert_right_or_refused(client, job, expected):
    reply = client.reply(client.submit(job))
    if "error" in reply:
        assert reply["error"]["data"]["kind"] == "limit" and "65,535" in reply["error"]["message"]
    else:
        assert reply["result"]["buffers"]["o"]["data"] == [expected]


@pytest.mark.parametrize(("outer", "inner"), [(1, 100_000), (300, 300), (2, 40_000), (1, 65_536)])
def test_a_long_loop_is_right_or_refused(client, target, outer, inner):
    job = target.launch("count", OUTPUT, ["o", outer, inner], block=2)
    assert_right_or_refused(client, job, outer * inner)


@pytest.mark.parametrize("flags", ["--target-env=vulkan1.0", "--target-env=vulkan1.3 -O -g"])
def test_spirv_is_guarded_too(client, target, flags):
    command = ["glslc", *flags.split(), KERNELS / "count.comp", "-o", "-"]
    spirv = subprocess.run(command, check=True, capture_output=True).stdout
    job = target.launch("count", OUTPUT, ["o", 1, 100_000], block=2)
    job["kernels"]["k"] = {"base64": base64.b64encode(spirv).decode()}
    assert_right_or_refused(client, job, 100_000)
    job["steps"][0]["args"][2] = 60_000
    assert client.run(job)["buffers"]["o"]["data"] == [60_000]


@pytest.mark.parametrize("condition", ["true", "o == 0"])
def test_an_endless_loop_never_succeeds(client, target, condition):
    job = target.launch("count", OUTPUT, ["o"], timeout=1)
    job["kernels"]["k"]["source"] = f"""#version 450
        layout(binding = 0) buffer O {{ uint o; }};
        void main() {{ if ({condition}) while (true) atomicAdd(o, 1); }}"""
    assert client.fail(job)["kind"] in ("limit", "timeout")


def test_a_missing_capability_is_named(client, target):
    job = target.launch("count", OUTPUT, ["o"])
    job["kernels"]["k"]["source"] = """#version 450
        #extension GL_KHR_shader_subgroup_clustered : require
        layout(binding = 0) buffer O { uint o; };
        void main() { o = subgroupClusteredAdd(o + 7, 1); }"""
    reply = client.reply(client.submit(job))
    if "error" in reply:
        assert reply["error"]["data"]["kind"] == "unsupported"
        assert "GroupNonUniformClustered" in reply["error"]["message"]
    else:
        assert reply["result"]["buffers"]["o"]["data"] == [7]


def test_the_validation_layer_is_loaded(daemon, client, target):
    if "VK_INSTANCE_LAYERS" not in os.environ:
        pytest.skip("the validation layer is not installed")
    client.run(target.add())
    maps = [Path(f"/proc/{pid}/maps").read_text() for pid in daemon.children("runner")]
    assert any("VkLayer_khronos_validation" in text for text in maps)
