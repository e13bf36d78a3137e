"""HLSL, and the order of its arguments."""

import pytest
from shader_jobs import data_of, floats, launch, output

pytestmark = pytest.mark.only("vulkan")
OUT = "RWStructuredBuffer<float> o : register(u0);"


def hlsl(declarations, body, threads=1, **keys):
    entry = f"[numthreads({threads}, 1, 1)]\nvoid main(uint3 id : SV_DispatchThreadID)"
    return {"source": f"{declarations}\n{entry} {{ {body} }}", **keys}


def names_in(client, kernel):
    (described,) = client.call("inspect", kernel)["kernels"]
    return [parameter["name"] or parameter["type"] for parameter in described["parameters"]]


def test_a_file_with_includes_and_defines(daemon, target, tmp_path):
    (tmp_path / "common.hlsli").write_text("float twice(float x) { return 2 * x; }")
    (tmp_path / "reverse.hlsl").write_text("""#include "common.hlsli"
        cbuffer Settings : register(b0) { float gain; uint count; };
        StructuredBuffer<float> x : register(t0);
        RWStructuredBuffer<float> y : register(u0);
        groupshared float tile[N];
        [numthreads(N, 1, 1)] void CSMain(uint i : SV_GroupIndex) {
            tile[i] = x[i];
            GroupMemoryBarrierWithGroupSync();
            y[i] = gain * twice(tile[count - 1 - i]);
        }""")
    kernel = {"file": "reverse.hlsl", "defines": {"N": 3}}
    buffers = {"x": floats([1, 2, 3]), "o": output(3)}
    job = launch(target, kernel, buffers, [{"struct": [10, 3]}, "x", "o"])
    status, reply = daemon.run_file(tmp_path, job)
    assert (status, reply.get("log")) == (0, ""), reply
    assert data_of(reply) == [60, 40, 20]


def test_every_kind_of_resource(client, target):
    kernel = hlsl(
        """struct Pair { float a; int b; };
        struct Values { float push; float2 more; };
        RWStructuredBuffer<float> o : register(u0);
        StructuredBuffer<Pair> pairs : register(t0);
        ByteAddressBuffer raw : register(t1);
        Buffer<float> texels : register(t2);
        Texture2D<float4> picture : register(t3);
        SamplerState smoothly : register(s0);
        RWBuffer<uint> counts : register(u1);
        RWTexture2D<float> canvas : register(u2);
        RWByteAddressBuffer bits : register(u0, space1);
        ConstantBuffer<Pair> pair : register(b0);
        float loose;
        float2x3 matrix2x3;
        [[vk::push_constant]] Values values;
        [[vk::constant_id(0)]] const int K = 1;
        float look(Texture2D<float4> t, SamplerState s) { return t.SampleLevel(s, 0.5, 0).r; }""",
        """o[0] = pairs[1].a; o[1] = asfloat(raw.Load(4)); o[2] = texels[2];
        o[3] = look(picture, smoothly); o[4] = picture[uint2(0, 1)].r; o[5] = pair.b; o[6] = loose;
        o[7] = matrix2x3[1][0]; o[8] = values.push + values.more.y; o[9] = K;
        InterlockedAdd(counts[1], 5); canvas[uint2(1, 0)] = 6; bits.Store(0, asuint(0.5));""",
        constants={"K": 14},
    )
    buffers = {
        "o": output(10),
        "x": floats([[1, 2], [3, 4]]),
        "counts": output(2, "uint32"),
        "canvas": floats([[0, 0]], output=True),
        "bits": output(1),
    }
    sampler = {"sampler": {"filter": "linear", "normalized": True}}
    blocks = [{"struct": [0, 7]}, {"struct": [8, [[1, 2, 3], [9, 5, 6]]]}]
    args = ["o", "x", "x", "x", "x", sampler, "counts", "canvas", "bits", *blocks, 10, [0, 3]]
    reply = client.run(launch(target, kernel, buffers, args))
    assert data_of(reply) == [3, 2, 3, 2.5, 3, 7, 8, 9, 13, 14]
    assert [data_of(reply, name) for name in ("counts", "canvas", "bits")] == [
        [0, 5],
        [0, 6],
        [0.5],
    ]


@pytest.mark.parametrize(
    ("a", "b", "c", "order"),
    [
        ("{} : register(u2)", "{} : register(u0)", "{} : register(u1)", "bca"),
        ("[[vk::binding(0, 1)]] {}", "[[vk::binding(7)]] {}", "[[vk::binding(2)]] {}", "cba"),
        ("{} : register(u1)", "{} : register(u0)", "{} : register(t0)", "abc"),
        ("{}", "{}", "{}", "abc"),
    ],
)
def test_the_order_does_not_depend_on_what_is_used(client, target, a, b, c, order):
    declarations = (
        a.format("RWStructuredBuffer<float> a")
        + ";"
        + b.format("RWStructuredBuffer<float> b")
        + ";"
    ) + c.format("StructuredBuffer<float> c")
    for body in ("", "b[0] = 1;", "a[0] = c[0] - b[0];"):
        kernel = hlsl(f"{declarations};", body)
        assert names_in(client, kernel) == list(order)
    buffers = {"a": output(1), "b": floats([1]), "c": floats([10])}
    assert data_of(client.run(launch(target, kernel, buffers, order)), "a") == [9]


def test_unused_values_are_still_taken(client, target):
    declarations = f"""{OUT} cbuffer A {{ int a; }}; cbuffer B {{ int b; }};
        struct P {{ int p; }}; [[vk::push_constant]] ConstantBuffer<P> values;
        [[vk::constant_id(0)]] const int K = 1;"""
    kernel = hlsl(declarations, "o[0] = b;", constants={"K": 2})
    assert names_in(client, kernel) == ["o", "A", "B", "p"]
    assert data_of(client.run(launch(target, kernel, {"o": output(1)}, ["o", 1, 2, 3]))) == [2]


def test_an_append_buffer_takes_its_counter(client, target):
    kernel = hlsl("AppendStructuredBuffer<uint> found;", "if (id.x % 2) found.Append(id.x);", 6)
    assert names_in(client, kernel) == ["found", "found@count"]
    buffers = {"o": output(3, "uint32"), "n": output(1, "uint32")}
    reply = client.run(launch(target, kernel, buffers, ["o", "n"]))
    assert (sorted(data_of(reply)), data_of(reply, "n")) == ([1, 3, 5], [3])


def test_entry_points(client, target):
    source = OUT + "".join(f"\n[numthreads(1, 1, 1)] void f{i}() {{ o[0] = {i}; }}" for i in (1, 2))

    def job(**keys):
        return launch(target, {"source": source, **keys}, {"o": output(1)}, ["o"])

    assert data_of(client.run(job(entry="f2"))) == [2]
    for keys in ({}, {"entry": "f3"}):
        error = client.fail(job(**keys))
        assert error["kind"] == "compile"
        assert "set `entry` to one of: f1, f2" in error["message"]
    error = client.fail(launch(target, {"source": "void main() {}", "language": "hlsl"}))
    assert "no function has [numthreads" in error["message"]


def test_errors_name_the_line(client, target):
    error = client.fail(launch(target, hlsl(OUT, "o[0] = missing;")))
    assert error["kind"] == "compile"
    assert "source.hlsl:3: error: 'missing'" in error["message"]


def test_numthreads_takes_no_specialization_constant(client, target):
    error = client.fail(launch(target, hlsl("[[vk::constant_id(0)]] const uint K = 2;", "", "K")))
    assert "constant K; use `defines`" in error["message"]


def test_buffers_are_checked(client, target):
    for element, x, words in [
        ("uint", floats([1]), "uint32"),
        ("float3", floats([[1, 2, 3]] * 4), "16"),
    ]:
        kernel = hlsl(f"RWStructuredBuffer<{element}> x;", "x[0] = 1;")
        error = client.fail(launch(target, kernel, {"x": x}, ["x"]))
        assert (error["kind"], error["path"]) == ("invalid", "steps[0].args[0]")
        assert f"{element}[] x" in error["message"]
        assert words in error["message"]


def test_half_has_16_bits_on_request(client, target):
    for keys, dtype in [({}, "float32"), ({"options": "-enable-16bit-types"}, "float16")]:
        kernel = hlsl("RWStructuredBuffer<half> o;", "o[1] = half(1.5);", **keys)
        assert data_of(client.run(launch(target, kernel, {"o": output(2, dtype)}, ["o"]))) == [
            0,
            1.5,
        ]


def test_printf(client, target):
    kernel = hlsl(
        "Texture2D<float> t; float first(Texture2D<float> s) { return s[uint2(0, 0)]; }",
        r'printf("%u: %.1f\n", id.x, first(t));',
    )
    assert client.run(launch(target, kernel, {"x": floats([[4]])}, ["x"]))["printed"] == "0: 4.0\n"


def test_byte_buffers_in_one_declaration(client, target):
    kernel = hlsl(
        f"{OUT} ByteAddressBuffer a : register(t0), b : register(t1, space0), c;",
        "o[0] = asfloat(a.Load(0)) + asfloat(b.Load(4)) + asfloat(c.Load(8));",
    )
    buffers = {"o": output(1), "x": floats([1, 2, 4])}
    assert data_of(client.run(launch(target, kernel, buffers, ["o", "x", "x", "x"]))) == [7]


def test_a_stated_image_format(client, target):
    kernel = hlsl(
        '[[vk::image_format("rgba8")]] RWTexture2D<unorm float4> o;',
        "o[id.xy] = float4(0, 0.2, 1, 7);",
    )
    buffers = {"o": {"dtype": "uint8", "shape": [1, 1, 4], "output": True}}
    assert data_of(client.run(launch(target, kernel, buffers, ["o"]))) == [0, 51, 255, 255]
