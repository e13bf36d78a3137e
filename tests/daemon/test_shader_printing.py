"""debugPrintfEXT, which works without the validation layer."""

import pytest
from shader_jobs import FLOATS, binary, data_of, glsl, launch, output, run_tool

pytestmark = pytest.mark.only("vulkan")
EXTENSIONS = ["EXT_debug_printf", "EXT_shader_explicit_arithmetic_types"]


def printing(body, declarations=""):
    return glsl(declarations, body.replace("print(", "debugPrintfEXT("), EXTENSIONS)


def test_formats(client, target):
    cases = {
        r'"plain\n"': "plain",
        '""': "",
        '"%d %i %u %x %X %o", -1, 2, 4000000000u, 255, 255u, 8': "-1 2 4000000000 ff FF 10",
        '"[%5d|%-5d|%05d|%+d] 100%%", 1, 2, 3, 4': "[    1|2    |00003|+4] 100%",
        '"%f %.2e %g %8.3f", 1.5, 1500.0, 0.25, 2.0': "1.500000 1.50e+03 0.25    2.000",
        '"%v2d; %.1v3f; %v2u", ivec2(1, -2), vec3(0.5), uvec2(7)': "1, -2; 0.5, 0.5, 0.5; 7, 7",
        '"%lu %ul %lx %ld", 1ul << 40, 5ul, 1ul << 36, -3l': "1099511627776 5 1000000000 -3",
        '"%.12f %v2g", 0.1lf, dvec2(1, 2)': "0.100000000000 1, 2",
        '"%d %u %g %d %c", int8_t(-3), uint16_t(9), 0.5hf, true, 65': "-3 9 0.5 1 A",
        # Formats that do not suit their values.
        '"%d %f %d %d", 2.5, 3, 4000000000u, ivec2(1, 2)': "2.5 3.000000 4000000000 1, 2",
        '"%n %*d %s %d %", 1': "%n %*d 1 %d %",
        '"%d", 1, 2': "1",
    }
    kernel = printing("".join(f"print({arguments});" for arguments in cases))
    printed = client.run(launch(target, kernel))["printed"]
    assert printed == "".join(f"{line}\n" for line in cases.values())


def test_printing_in_functions_loops_and_steps(client, target):
    first = printing(
        "for (int i = 0; i < 3; i++) if (i != 1) o[0] += show(i);",
        FLOATS + 'int show(int i) { debugPrintfEXT("i = %d", i); return i; }',
    )
    job = launch(target, first, {"o": output(1)}, ["o"])
    job["kernels"]["second"] = printing('print("o = %g", o[0]);', FLOATS)
    job["steps"].append({"repeat": 20, "steps": [{"kernel": "second", "grid": [1], "args": ["o"]}]})
    for request in [client.submit(job) for _ in range(3)]:
        reply = client.result(request)
        assert (reply["printed"], data_of(reply)) == ("i = 0\ni = 2\n" + "o = 2\n" * 20, [2])


def test_every_invocation_prints_once(client, target):
    kernel = printing('print("%u", gl_GlobalInvocationID.x);', "layout(local_size_x = 128) in;")
    lines = client.run(launch(target, kernel, grid=[128]))["printed"].splitlines()
    assert sorted(map(int, lines)) == list(range(16384))


def test_floods_are_cut(client, target):
    def flood(call):
        kernel = printing(f"print({call});", "layout(local_size_x = 128) in;")
        return client.run(launch(target, kernel, grid=[4000]))["printed"]

    assert flood('"x"') == "x\n" * 16384 + "[the output is cut after 16384 calls of printf]\n"
    printed = flood('"%099d", 1')
    assert printed[2**20 :] == "\n[the output is cut: only 1048576 bytes of it are shown]\n"
    assert client.run(launch(target, printing('print("next");')))["printed"] == "next\n"


def test_a_failed_job_shows_what_it_printed(client, target):
    ones = {"dtype": "float32", "shape": [1], "fill": 1}
    job = launch(target, printing('print("before");'), {"a": output(1), "b": ones})
    job["steps"].append({"op": "compare", "args": ["a", "b"]})
    error = client.fail(job)
    assert (error["kind"], error["printed"]) == ("mismatch", "before\n")


def test_what_cannot_be_printed(client, target):
    error = client.fail(launch(target, printing('print("m = %f", mat2(1));')))
    assert error["kind"] == "compile"
    assert 'printf("m = %f"): it takes only numbers' in error["message"]
    error = client.fail(launch(target, printing('print("%d µs", 1);')))
    assert error["kind"] == "compile"
    assert '"%d ???' in error["message"] and "is not ASCII" in error["message"]


@pytest.mark.parametrize(
    "flags", ["--target-env=vulkan1.0", "--target-env=vulkan1.1 -g", "--target-env=vulkan1.3 -O"]
)
def test_ready_made_spirv_prints(client, target, flags):
    kernel = printing('for (int i = 0; i <= o[0]; i++) print("%d of %v2g", i, vec2(2));', FLOATS)
    spirv = run_tool("glslc", "-fshader-stage=compute", *flags.split(), text=kernel["source"])
    reply = client.run(launch(target, binary(spirv), {"o": output(1)}, ["o"]))
    assert reply["printed"] == "0 of 2, 2\n"


def test_a_timed_step_prints_once(client, target):
    reply = client.run(launch(target, printing('print("once");'), time=True))
    assert reply["printed"] == "once\n"
