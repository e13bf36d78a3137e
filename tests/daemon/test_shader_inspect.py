"""`inspect` of a shader shows all that a job needs."""

import json

import pytest

SHADER = """#version 450
    #extension GL_EXT_buffer_reference : require
    #extension GL_EXT_shader_explicit_arithmetic_types : require
    layout(constant_id = 3) const int SHIFT = -2;
    layout(constant_id = 4) const float GAIN = 0.1;
    layout(constant_id = 5) const bool FAST = true;
    layout(constant_id = 6) const uint64_t HUGE = 1ul << 60;
    struct Light { vec3 at; float powers[2]; };
    layout(binding = 0) uniform Scene { mat4 view; Light lights[3]; } scene;
    layout(binding = 1) readonly buffer Lights { Light lights[]; };
    layout(binding = 2) uniform usampler2DArray labels[2];
    layout(binding = 3, rg16f) uniform imageBuffer pairs;
    layout(buffer_reference) buffer Node;
    layout(buffer_reference) buffer Node { Node next; int value; };
    layout(push_constant) uniform P { Node head; };
    void main() { head.value = int(texture(labels[1], lights[0].at).r); }"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "s.comp").write_text(SHADER)
    return tmp_path / "s.comp"


def test_as_json(daemon, path):
    (kernel,) = json.loads(daemon.gpuctl("--json", "inspect", path).stdout)["kernels"]
    assert sorted(kernel["constants"], key=lambda constant: constant["id"]) == [
        {"name": "SHIFT", "type": "int32", "id": 3, "default": -2},
        {"name": "GAIN", "type": "float32", "id": 4, "default": 0.1},
        {"name": "FAST", "type": "bool", "id": 5, "default": True},
        {"name": "HUGE", "type": "uint64", "id": 6, "default": str(2**60)},
    ]
    scene, lights, labels, pairs, head = kernel["parameters"]
    at = {"name": "at", "type": "vec3", "offset": 0}
    powers = {"name": "powers", "type": "float[2]", "offset": 16, "stride": 16}
    assert scene["members"] == [
        {"name": "view", "type": "mat4x4", "offset": 0},
        {"name": "lights", "type": "Light[3]", "offset": 64, "stride": 48, "members": [at, powers]},
    ]
    assert (lights["type"], lights["stride"], lights["readonly"]) == ("Light[]", 32, True)
    assert lights["members"] == [at, powers | {"offset": 12, "stride": 4}]
    assert [member["type"] for member in head["members"]] == ["Node *", "int"]
    assert (labels["kind"], labels["sampled"]) == ("combined_image_sampler", True)
    assert (pairs["kind"], pairs["used"]) == ("storage_texel_buffer", False)


def test_for_people(daemon, path):
    shown = daemon.gpuctl("inspect", path).stdout
    for line in (
        "  args[0]: Scene scene (uniform_block, set 0, binding 0), 196 bytes, unused",
        "    Light[3] lights at byte 64, stride 48",
        "      vec3 at at byte 0",
        "  args[2]: usampler2DArray labels (combined_image_sampler, set 0, binding 2), "
        "a list of 2, sampled",
        "    takes uint8 or uint16 or uint32 [layers, height, width, 1 or 2 or 4]",
        "    takes float16 [width, 2]",
        "  args[4]: Node * head (push constant), 8 bytes",
        "  constant 4: float32 GAIN = 0.1",
    ):
        assert line in shown.splitlines(), shown
