"""A shader's sampled images, samplers and texel buffers."""

import numpy as np
import pytest
from harness import from_numpy
from shader_jobs import FLOATS, data_of, floats, glsl, launch, output

pytestmark = pytest.mark.only("vulkan")
SQUARE = floats([[1, 2], [3, 4]])


def texture(buffer="x", **settings):
    return {"texture": {"buffer": buffer, **settings}}


def reading(target, type_name, expression, x, argument):
    kernel = glsl(f"{FLOATS} layout(binding = 1) uniform {type_name} t;", f"o[0] = {expression};")
    return launch(target, kernel, {"o": output(1), "x": x}, ["o", argument])


def counting(*shape, dtype="float32"):
    return from_numpy(np.arange(np.prod(shape), dtype=dtype).reshape(shape))


def test_filters_and_address_modes(client, target):
    kernel = glsl(
        f"{FLOATS} layout(binding = 1) uniform sampler2D t;"
        "layout(push_constant) uniform P { vec2 at; };",
        "o[0] = texture(t, at).r;",
    )
    for settings, at, expected in [
        ({"normalized": True}, [0.75, 0.25], 2),
        ({"normalized": False}, [0.75, 1.25], 3),
        ({"normalized": True, "filter": "linear"}, [0.5, 0.5], 2.5),
        ({"normalized": False, "filter": "linear"}, [1, 0.5], 1.5),
        ({"normalized": True}, [1.75, 0.25], 2),
        ({"normalized": True, "address": "wrap"}, [1.25, 0.25], 1),
        ({"normalized": True, "address": "mirror"}, [1.75, 1.25], 3),
        ({"normalized": True, "address": "border"}, [1.25, 0.25], 0),
        ({"normalized": False, "address": "border"}, [2.5, 0.5], 0),
    ]:
        job = launch(target, kernel, {"o": output(1), "x": SQUARE}, ["o", texture(**settings), at])
        assert data_of(client.run(job)) == [expected], settings


@pytest.mark.parametrize(
    ("type_name", "expression", "x", "expected"),
    [
        ("sampler1D", "texture(t, 0.6).r", counting(4), 2),
        ("sampler1DArray", "texture(t, vec2(0.6, 2)).r", counting(3, 4), 10),
        ("sampler2D", "texture(t, vec2(0.9, 0.1)).b", counting(2, 3, 4, dtype="float16"), 10),
        ("sampler2D", "round(255 * texture(t, vec2(0.9)).g)", counting(2, 3, 2, dtype="uint8"), 11),
        ("sampler2D", "textureGather(t, vec2(0.5)).y", SQUARE, 4),
        ("sampler2DArray", "texture(t, vec3(0.9, 0.1, 1)).r", counting(2, 2, 3), 8),
        ("sampler3D", "texture(t, vec3(0.1, 0.9, 0.9)).r", counting(2, 2, 3), 9),
        ("samplerCube", "texture(t, vec3(0, -1, 0)).r", counting(6, 1, 1), 3),
        ("samplerCubeArray", "texture(t, vec4(0, 0, 1, 1)).r", counting(12, 1, 1), 10),
        ("isampler2D", "texture(t, vec2(0)).r", {"dtype": "int16", "data": [[-7]]}, -7),
        ("usampler2D", "texture(t, vec2(0.9)).r", counting(2, 2, dtype="uint32"), 3),
        ("samplerBuffer", "texelFetch(t, 2).g + textureSize(t)", counting(3, 2), 8),
        ("usamplerBuffer", "texelFetch(t, 4).r", counting(5, dtype="uint8"), 4),
    ],
)
def test_kinds_of_texture(client, target, type_name, expression, x, expected):
    job = reading(target, type_name, expression, x, texture(normalized=True))
    assert data_of(client.run(job)) == [expected]


def test_channels_group_a_flat_texel_buffer(client, target):
    job = reading(target, "samplerBuffer", "texelFetch(t, 1).g", counting(8), texture(channels=4))
    assert data_of(client.run(job)) == [5]


def test_fetching_needs_no_settings(client, target):
    for argument in ("x", texture(), texture(filter="linear", address="wrap")):
        job = reading(
            target, "sampler3D", "texelFetch(t, ivec3(1, 0, 1), 0).r", counting(2, 2, 2), argument
        )
        assert data_of(client.run(job)) == [5]


SAMPLE = "texture(t, vec2(0)).r"
UNIT = texture(normalized=True)


@pytest.mark.parametrize(
    ("type_name", "expression", "x", "argument", "kind", "words"),
    [
        ("sampler2D", SAMPLE, SQUARE, "x", "invalid", 'state "normalized"'),
        ("sampler2D", SAMPLE, SQUARE, texture(filter="linear"), "invalid", 'state "normalized"'),
        ("sampler2D", SAMPLE, SQUARE, None, "invalid", "name of a whole buffer"),
        ("sampler2D", SAMPLE, SQUARE, {"surface": {"buffer": "x"}}, "invalid", '{"texture"'),
        ("sampler2D", SAMPLE, SQUARE, texture(channels=2), "invalid", "shader sees 1"),
        ("sampler2D", SAMPLE, counting(4), UNIT, "invalid", "[height, width, 1 or 2 or 4]"),
        ("sampler2D", SAMPLE, counting(2, 2, 3), UNIT, "invalid", '"channels": 4'),
        ("sampler2D", SAMPLE, counting(2, 2, dtype="int32"), UNIT, "invalid", "is int32"),
        ("sampler2D", SAMPLE, counting(2, 2, dtype="float64"), UNIT, "invalid", "is float64"),
        ("usampler2D", SAMPLE, SQUARE, UNIT, "invalid", "uint32"),
        ("samplerCube", "texture(t, vec3(1)).r", counting(6, 1, 2), UNIT, "invalid", "[6, width"),
        (
            "usampler2D",
            SAMPLE,
            counting(2, 2, dtype="uint8"),
            texture(normalized=True, filter="linear"),
            "invalid",
            "samples integers",
        ),
        (
            "sampler2D",
            SAMPLE,
            SQUARE,
            texture(normalized=False, address="wrap"),
            "invalid",
            'need "normalized": true',
        ),
        (
            "sampler2D",
            "textureOffset(t, vec2(0), ivec2(1)).r",
            SQUARE,
            texture(normalized=False),
            "unsupported",
            "offsets",
        ),
        (
            "sampler3D",
            "texture(t, vec3(0)).r",
            counting(2, 2, 2),
            texture(normalized=False),
            "unsupported",
            "1D and 2D",
        ),
    ],
)
def test_arguments_that_do_not_suit(
    client, target, type_name, expression, x, argument, kind, words
):
    error = client.fail(reading(target, type_name, expression, x, argument))
    assert (error["kind"], error["path"]) == (kind, "steps[0].args[1]")
    assert words in error["message"]
    assert f"{type_name} t" in error["message"]


@pytest.mark.parametrize(
    ("type_name", "expression", "words"),
    [
        ("sampler2DShadow", "texture(t, vec3(0))", "comparison"),
        ("sampler2DMS", "texelFetch(t, ivec2(0), 0).r", "multisampled"),
    ],
)
def test_what_is_not_bound(client, target, type_name, expression, words):
    error = client.fail(reading(target, type_name, expression, SQUARE, UNIT))
    assert (error["kind"], error["path"]) == ("unsupported", "kernels.k")
    assert '"t" is' in error["message"]
    assert words in error["message"]


def test_sampling_is_found_through_functions_and_arrays(client, target):
    kernel = glsl(
        f"{FLOATS} layout(binding = 1) uniform sampler2D t[2];"
        "float inner(sampler2D s) { return texture(s, vec2(0.9)).r; }"
        "float outer(sampler2D s) { return inner(s); }",
        "o[0] = outer(t[0]) + 10 * outer(t[1]);",
    )
    buffers = {"o": output(1), "x": SQUARE}
    error = client.fail(launch(target, kernel, buffers, ["o", [UNIT, "x"]]))
    assert "element 1: the shader samples" in error["message"]
    job = launch(target, kernel, buffers, ["o", [UNIT, texture(normalized=False)]])
    assert data_of(client.run(job)) == [14]


def test_separate_images_and_samplers(client, target):
    kernel = glsl(
        f"{FLOATS} layout(binding = 1) uniform texture2D t;"
        "layout(binding = 2) uniform utexture2D labels;"
        "layout(binding = 3) uniform sampler smoothly;"
        "layout(binding = 4) uniform sampler sharply;",
        "o[0] = texture(sampler2D(t, smoothly), vec2(0.5)).r;"
        "o[1] = texture(usampler2D(labels, sharply), vec2(1.5)).r;",
    )
    buffers = {"o": output(2), "x": SQUARE, "n": counting(2, 2, dtype="uint32")}
    linear = {"sampler": {"filter": "linear", "normalized": True}}
    nearest = {"sampler": {"normalized": False, "address": "border"}}

    def job(*args):
        return launch(target, kernel, buffers, ["o", *args])

    assert data_of(client.run(job("x", texture("n"), linear, nearest))) == [2.5, 3]
    for args, words in [
        ((texture(filter="linear"), "n", linear, nearest), "separate sampler"),
        (("x", "n", linear, linear), "samples integers"),
        (("x", "n", {"sampler": {}}, nearest), 'state "normalized"'),
        (("x", "n", "x", nearest), '{"sampler"'),
        ((linear, "n", linear, nearest), "name of a whole buffer"),
    ]:
        assert words in client.fail(job(*args))["message"]


def test_an_image_and_a_sampler_at_one_binding_are_one_argument(client, target):
    kernel = glsl(
        f"{FLOATS} layout(binding = 1) uniform sampler s; layout(binding = 1) uniform texture2D t;",
        "o[0] = texture(sampler2D(t, s), vec2(0.5)).r;",
    )
    args = ["o", texture(normalized=True, filter="linear")]
    assert data_of(client.run(launch(target, kernel, {"o": output(1), "x": SQUARE}, args))) == [2.5]


def test_what_the_shader_does_not_use_may_be_null(client, target):
    types = ["sampler2D", "texture3D", "sampler", "samplerBuffer", "writeonly image2D"]
    unused = "".join(f"layout(binding = {i + 1}) uniform {t} t{i};" for i, t in enumerate(types))
    job = launch(target, glsl(FLOATS + unused, "o[0] = 7;"), {"o": output(1)}, ["o"] + [None] * 5)
    assert data_of(client.run(job)) == [7]
    atomic = glsl("layout(binding = 0, r32ui) uniform uimage1D i;", "imageAtomicAdd(i, 0, 1);")
    assert client.fail(launch(target, atomic, args=[None]))["kind"] == "invalid"


def test_storage_texel_buffers(client, target):
    kernel = glsl(
        "layout(binding = 0, rgba32f) uniform imageBuffer t[2];",
        "imageStore(t[0], 1, imageLoad(t[1], 0) + imageSize(t[1]));imageStore(t[0], 2, vec4(9));",
    )

    def job(*args, x=None):
        buffers = {"o": output(8), "x": x or counting(3, 1, 4)}
        return launch(target, kernel, buffers, [list(args)]) | {"guard": True}

    assert data_of(client.run(job("o", {"surface": {"buffer": "x"}}))) == [0] * 4 + [3, 4, 5, 6]
    assert '{"surface"' in client.fail(job("o", texture()))["message"]
    assert "[width, 4]" in client.fail(job("o", "x", x=counting(4, 3)))["message"]


def test_each_step_sees_what_the_last_one_wrote(client, target):
    """The same buffer is a storage image, a texture, a texel buffer and a block in turn."""
    kernels = {
        "store": glsl(
            "layout(binding = 0, r32f) uniform image2D i;",
            "imageStore(i, ivec2(0), imageLoad(i, ivec2(0)) * 2);",
        ),
        "fetch": glsl(
            f"{FLOATS} layout(binding = 1) uniform sampler2D t;",
            "o[0] += texelFetch(t, ivec2(0), 0).r;",
        ),
        "texels": glsl(
            "layout(binding = 0, r32f) uniform imageBuffer i;",
            "imageStore(i, 0, imageLoad(i, 0) + 1);",
        ),
        "block": glsl(FLOATS, "o[0] += 3;"),
    }
    steps = []
    for writer in ("store", "texels", "block"):
        steps.append({"kernel": writer, "grid": [1], "args": ["x"]})
        steps.append({"kernel": "fetch", "grid": [1], "args": ["o", "x"]})
    x, total = 1, 0
    for _ in range(5):
        total += 2 * x + (2 * x + 1) + (2 * x + 4)
        x = 2 * x + 4
    for time in ({}, {"time": {"runs": 3, "warmup": 0}}):
        buffers = {"o": output(1), "x": floats([[1]], output=True)}
        loop = {"repeat": 5, "steps": steps, **time}
        reply = client.run(target.job(kernels=kernels, buffers=buffers, steps=[loop]))
        assert (data_of(reply), data_of(reply, "x")) == ([total], [x])


def test_a_long_loop_on_a_texel_buffer(client, target):
    kernel = glsl("layout(binding = 0, r32ui) uniform uimageBuffer i;", "imageAtomicAdd(i, 0, 1);")
    job = launch(target, kernel, {"o": output(1, "uint32")}, ["o"])
    job["steps"] = [{"repeat": 300, "steps": job["steps"]}]
    assert data_of(client.run(job)) == [300]


def test_each_run_samples_its_own_data(client, target):
    requests = [
        client.submit(reading(target, "sampler2D", SAMPLE, floats([[i]], readonly=i < 4), UNIT))
        for i in range(8)
    ]
    assert [data_of(client.result(request)) for request in requests] == [[i] for i in range(8)]
