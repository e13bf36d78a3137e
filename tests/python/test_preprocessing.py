"""Code takes the branches that it takes under nvcc, and sees the job's `defines` or fails."""

import re
import subprocess

import gpud
import pytest
from harness import PATIENCE, TOOLKIT, needs_tool

# Host code sends a file to nvcc. No device is needed: the value shows in the PTX.
KERNEL = "\n__global__ void k(int *o) { *o = 7000 + VALUE; }\n"
ENDINGS = {"nvrtc": KERNEL, "nvcc": KERNEL + "int main() { k<<<1, 1>>>(0); }\n"}
SHADER = "#version 450\n%s\nlayout(binding = 0) buffer O { int o; };\nvoid main() { o = VALUE; }\n"


def value_in(ptx):
    (value,) = re.findall(r", 70(\d\d);", ptx)
    return int(value)


@pytest.fixture(params=[pytest.param(name, marks=needs_tool("nvcc")) for name in ENDINGS])
def ending(request, gpu):
    try:
        gpu.inspect(source="#define VALUE 0" + KERNEL, arch="sm_90")
    except gpud.UnsupportedError as error:
        pytest.skip(error.message)
    return ENDINGS[request.param]


def asking(condition, before=""):
    return f"{before}#if {condition}\n#define VALUE 1\n#else\n#define VALUE 2\n#endif\n"


HAS = "#define HAS(x) __has_include(x)\n"
NAME = '#define NAME "beside.h"\n'

# The text of src/sub/a.h, and the value that it must define.
QUESTIONS = {
    "beside": (asking('__has_include("beside.h")'), 1),
    "beside, then included": ('#if __has_include("beside.h")\n#include "beside.h"\n#endif', 3),
    "beside, in brackets": (asking("__has_include(<beside.h>)"), 2),
    "above": (asking('__has_include("../top.h") && __has_include("../../outside.h")'), 1),
    "beside the source only": (asking('__has_include("top.h") || __has_include(<./top.h>)'), 2),
    "in include_dirs": (asking('__has_include(<lib.h>) && __has_include("lib.h")'), 1),
    "a namesake's neighbour": (asking('__has_include("other.h")', "#include <sub/other.h>\n"), 2),
    "missing": (asking('__has_include("missing.h") || __has_include("../sub")'), 2),
    "not text": (asking('__has_include("weights.bin")'), 1),
    "the system's": (asking("!__has_include(<missing>) && __has_include(<vector>)"), 1),
    "the toolkit's": (asking("__has_include(<cuda_fp16.h>) && __has_include(<stdint.h>)"), 1),
    "spread out": (asking('0\n# elif 1 && \\\r\n__has_include /*\n*/ ( "beside.h" ) // \\\n!'), 1),
    "wrapped": (asking('HAS("beside.h")', "#define h 1\n#define HAS(x) __has_include(x)\n"), 1),
    "named by a macro": (asking("__has_include(NAME)", NAME), 1),
    "the system's, named by a macro": (asking("__has_include(V)", "#define V <vector>\n"), 1),
    "in a macro": (asking("FOUND", '#define FOUND __has_include("beside.h")\n'), 1),
    "wrapped in a macro": (asking("FOUND", '#define FOUND HAS("beside.h")\n' + HAS), 1),
    "the system's, wrapped in a macro": (asking("FOUND", HAS + "#define FOUND HAS(<vector>)\n"), 1),
    "wrapped thrice": (
        asking(
            "FOUND() && !B(<missing>)",
            '#define FOUND() B("beside.h")\n#define B( ... ) (A(__VA_ARGS__))\n#define A HAS\n'
            + HAS,
        ),
        1,
    ),
    "in the toolkit's wrapper": (
        asking(
            "FOUND", '#include <cuda/std/version>\n#define FOUND _CCCL_HAS_INCLUDE("beside.h")\n'
        ),
        1,
    ),
    "macros that nothing evaluates": (
        asking(
            "defined(HAS) && defined FOUND && defined ( __has_include )",
            HAS + "#define FOUND HAS(NAME)\n#ifdef NAME\n#if FOUND || HAS(NAME)\n#endif\n#endif\n",
        ),
        1,
    ),
    "a wrapper's name in a string": (
        HAS + '#define TEXT "HAS(x)"\nenum { VALUE = sizeof TEXT };',
        7,
    ),
    "after a byte-order mark": (asking('__has_include("beside.h")', "\ufeff"), 1),
    "after literals": (
        asking('__has_include("beside.h")', 'typedef char T[\'"\'], U[sizeof "/*"];\n'),
        1,
    ),
    "lines keep their numbers": (
        '#if \\\n__has_include("beside.h")\n#endif\nenum { VALUE = __LINE__ };',
        4,
    ),
    "an include past a namesake": ('#include "twin.h"\n#undef VALUE\n#include "../twin.h"', 5),
}


@pytest.fixture
def project(tmp_path):
    def write(header, ending):
        files = {
            "src/k.cu": '#include "top.h"\n#include "sub/a.h"' + ending,
            "src/top.h": "",
            "src/asks.h": '#define ASKS_ABOVE __has_include("beside.h")\n',
            "src/twin.h": "#define VALUE 5\n",
            "src/sub/a.h": header + "\n",
            "src/sub/beside.h": "#define VALUE 3\n",
            "src/sub/twin.h": "#define VALUE 6\n",
            "src/sub/weights.bin": "\0",
            "include/lib.h": "",
            "include/sub/other.h": "",
            "outside.h": "",
        }
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(text.encode())
        return tmp_path / "src" / "k.cu", tmp_path / "include"

    return write


@pytest.mark.parametrize("case", QUESTIONS)
def test_has_include_among_files(gpu, project, ending, case):
    header, expected = QUESTIONS[case]
    source, include = project(header, ending)
    found = gpu.inspect(source, include_dirs=[include], arch="sm_90")
    assert value_in(found["ptx"]) == expected


@needs_tool("nvcc")
@pytest.mark.parametrize("case", QUESTIONS)
def test_nvcc_itself_agrees(project, case):
    header, expected = QUESTIONS[case]
    source, include = project(header, f"\nstatic_assert(VALUE == {expected});\n")
    command = [TOOLKIT / "bin" / "nvcc", "-c", "-x", "c++", "-I", include, source]
    subprocess.run(command, cwd=source.parent, check=True, timeout=PATIENCE)


# nvcc finds all of these.
OBSCURE_QUESTIONS = {
    "wrapped": asking("HAS(NAME)", HAS + NAME),
    "in a macro": asking("FOUND", NAME + "#define FOUND __has_include(NAME)\n"),
    "spread out": asking("0\n#elif 1 && \\\n!(FOUND)", HAS + NAME + "#define FOUND HAS(NAME)\n"),
    "another name": asking("ASK(NAME)", NAME + "#define ASK __has_include\n"),
    "stringized": asking("ASK(beside.h)", "#define ASK(x) __has_include(#x)\n"),
    "put in brackets": asking("ASK(lib)", "#define ASK(x) __has_include(<x.h>)\n"),
    "a macro in brackets": asking("HAS(<STEM.h>)", HAS + "#define STEM lib\n"),
    "a second parameter": asking('ASK(1, "beside.h")', HAS + "#define ASK(a, b) HAS(b)\n"),
    "as an argument": asking("CALL(HAS, NAME)", HAS + NAME + "#define CALL(f, x) f(x)\n"),
    "the toolkit's": asking("_CCCL_HAS_INCLUDE(NAME)", "#include <cuda/std/version>\n" + NAME),
    "defined in another folder": asking("ASKS_ABOVE", '#include "../asks.h"\n'),
}


@pytest.mark.parametrize("case", OBSCURE_QUESTIONS)
def test_has_include_of_a_macro_is_not_guessed(gpu, project, ending, case):
    source, include = project(OBSCURE_QUESTIONS[case], ending)
    with pytest.raises(gpud.CompileError) as caught:
        gpu.inspect(source, include_dirs=[include], arch="sm_90")
    assert "cannot follow a macro" in caught.value.message


# The text of src/sub/a.h, the job's `headers`, and the value.
OWN_HEADERS = {
    "over a file": ('#include "twin.h"', {"sub/twin.h": "#define VALUE 8"}, 8),
    "beside first": ('#include "x.h"', {"x.h": "#define VALUE 9", "sub/x.h": "#define VALUE 8"}, 8),
    "above": ('#include "../twin.h"', {"twin.h": "#define VALUE 9"}, 9),
    "by its exact name": ('#include "twin.h"', {"twin.h": "#define VALUE 9"}, 9),
    "not in brackets": ("#include <x.h>", {"x.h": "#define VALUE 9", "sub/x.h": "#error"}, 9),
    "asked for": (asking('__has_include("x.h") && !__has_include(<x.h>)'), {"sub/x.h": ""}, 1),
    "it asks for a file": (
        '#include "x.h"',
        {"sub/x.h": '#if __has_include("beside.h")\n#include "beside.h"\n#endif'},
        3,
    ),
}


@pytest.mark.only("vulkan")
@pytest.mark.parametrize("case", [case for case in OWN_HEADERS if "ask" not in case])
def test_a_shaders_headers_win_over_files(gpu, target, project, case):
    header, headers, expected = OWN_HEADERS[case]
    source = project(header, "")[0].with_suffix(".comp")
    source.write_text(SHADER % '#include "sub/a.h"')
    job = target.job(
        kernels={"k": {"file": str(source), "headers": headers}},
        buffers={"o": {"dtype": "int32", "shape": [1], "output": True}},
        steps=[{"kernel": "k", "grid": 1, "args": ["o"]}],
    )
    assert list(gpu.run(job)["o"]) == [expected]


@pytest.mark.parametrize("case", OWN_HEADERS)
def test_headers_win_over_files(gpu, project, ending, case):
    header, headers, expected = OWN_HEADERS[case]
    source, _ = project(header, ending)
    assert value_in(gpu.inspect(source, headers=headers, arch="sm_90")["ptx"]) == expected


def nested(text):
    headers = {"sub/a.h": text, "sub/x.h": "#define VALUE 3", "sub/y.h": ""}
    return headers | {"x.h": "#define VALUE 4"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (asking('__has_include("y.h") && __has_include("../x.h")'), 1),
        (asking("__has_include(<y.h>)"), 2),
        ('#include "x.h"', 3),
        ("#include <x.h>", 4),
    ],
)
def test_headers_in_the_job_are_found_as_files_are(client, ending, text, expected):
    kernel = {"source": '#include "sub/a.h"' + ending, "headers": nested(text), "arch": "sm_90"}
    assert value_in(client.call("inspect", kernel)["ptx"]) == expected


def run_shader(client, target, lines, **keys):
    job = target.job(
        kernels={"k": {"source": SHADER % lines, **keys}},
        buffers={"o": {"dtype": "int32", "shape": [1], "output": True}},
        steps=[{"kernel": "k", "grid": 1, "args": ["o"]}],
    )
    reply = client.reply(client.submit(job))
    return reply.get("error") or reply["result"]["buffers"]["o"]["data"][0]


@pytest.mark.only("vulkan")
@pytest.mark.parametrize(("name", "expected"), [('"x.h"', 3), ('"../x.h"', 4), ("<x.h>", 4)])
def test_a_shaders_headers_are_found_as_files_are(client, target, name, expected):
    headers = nested(f"#include {name}")
    assert run_shader(client, target, '#include "sub/a.h"', headers=headers) == expected


# The code, more keys, and the value or else a pattern for the error. `defines` has VALUE as 32.
DEFINITIONS = {
    "a default": ("#ifndef VALUE\n#define VALUE 16\n#endif", {}, 32),
    "the same value": ("#define VALUE  32 // as in the job", {}, 32),
    "a longer name": ("#define VALUE_2 16", {}, 32),
    "in comments": ("/*\n#define VALUE 16 */\n// \\\n#define VALUE 16", {}, 32),
    "skipped lines": ("#if 0\n#define VALUE \\\n1\n#endif\n#define VALUE 16", {}, r"[(:][56]\b"),
    "another value": ("#define VALUE 16", {}, "redefines VALUE"),
    "without warnings": ("#define VALUE 16", {"options": "-w"}, "redefines VALUE"),
    "after #undef": ("#undef VALUE\n#define VALUE 16", {}, "redefines VALUE"),
    "spread out": ("#undef VALUE\n/**/ # define/*\n*/VAL\\\nUE 16", {}, "redefines VALUE"),
    "in a header": (
        '#include "a.h"',
        {"headers": {"a.h": "#undef VALUE\n#define VALUE 16"}},
        "a.h",
    ),
    "in the options": ("", {"options": "-DVALUE=16"}, "redefines VALUE"),
}


def assert_outcome(outcome, expected):
    if isinstance(expected, int):
        assert outcome == expected
    else:
        assert isinstance(outcome, dict) and outcome["data"]["kind"] == "compile"
        assert re.search(expected, outcome["message"])


@pytest.mark.parametrize("case", DEFINITIONS)
def test_cuda_cannot_override_defines(client, ending, case):
    lines, keys, expected = DEFINITIONS[case]
    kernel = {"source": lines + ending, "defines": {"VALUE": 32}, "arch": "sm_90", **keys}
    reply = client.reply(client.send("inspect", kernel))
    assert_outcome(reply.get("error") or value_in(reply["result"]["ptx"]), expected)


@pytest.mark.only("vulkan")
@pytest.mark.parametrize("case", DEFINITIONS)
def test_a_shader_cannot_override_defines(client, target, case):
    lines, keys, expected = DEFINITIONS[case]
    assert_outcome(run_shader(client, target, lines, defines={"VALUE": 32}, **keys), expected)


def test_a_raw_string_is_no_directive(client, ending):
    text = '\n)"\n#define VALUE 16\n'
    source = f'static_assert(sizeof R"x({text})x" == {len(text) + 1});{ending}'
    kernel = {"source": source, "defines": {"VALUE": 32}, "arch": "sm_90"}
    assert value_in(client.call("inspect", kernel)["ptx"]) == 32
