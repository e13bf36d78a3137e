"""Each form of #include finds the file that nvcc and glslc find, and no secret is sent."""

import json
import re
import shutil
import subprocess
from dataclasses import dataclass, field

import gpud
import pytest
from harness import PATIENCE, TOOLKIT, needs_tool

KERNEL = "\n__global__ void k(int *o) { *o = 7000 + VALUE; }\n"
HOST_CODE = "int main() { k<<<1, 1>>>(0); }\n"
SHADER = "\nlayout(binding = 0) buffer O { int o; };\nvoid main() { o = 7000 + VALUE; }\n"
HLSL = "\nRWStructuredBuffer<int> o;\n[numthreads(1, 1, 1)] void main() { o[0] = 7000 + VALUE; }\n"


def value(number):
    return f"#define VALUE {number}\n"


@dataclass
class Link:
    target: str


@dataclass
class Case:
    """The lines of src/k.cu, which must define VALUE. @ stands for the project's folder."""

    lines: str
    expected: int
    files: dict = field(default_factory=dict)
    defines: dict = field(default_factory=dict)
    options: tuple = ()


FILES = {
    "src/one.h": value(1),
    "src/two.h": value(2),
    "src/cfg_3.h": value(3),
    "src/sub/one.h": value(4),
    "common/five.h": value(5),
    "first/lib.h": value(6),
    "second/lib.h": value(7),
}
ONCE = "#pragma once\n#ifdef VALUE\n#error twice\n#endif\n" + value(8)
STR = "#define STR_(x) #x\n#define STR(x) STR_(x)\n"
CAT = "#define CAT_(a, b) a ## b\n#define CAT(a, b) CAT_(a, b)\n"
DEFAULT = '#ifndef CFG\n#define CFG "one.h"\n#endif\n#include CFG'

# Both compilers take these.
COMMON = {
    "above": Case('#include "../common/five.h"', 5),
    "above, nested": Case(
        '#include "sub/a.h"',
        5,
        {"src/sub/a.h": '#include "../../common/a.h"', "common/a.h": '#include "five.h"'},
    ),
    "above include_dirs": Case("#include <../common/five.h>", 5),
    "the first of include_dirs": Case('#include "lib.h"', 6),
    "a link": Case('#include "link.h"', 5, {"src/link.h": Link("../common/five.h")}),
    "a link to a folder": Case('#include "dir/five.h"', 5, {"src/dir": Link("../common")}),
    "beside a link, not its target": Case(
        '#include "link.h"', 1, {"src/link.h": Link("sub/a.h"), "src/sub/a.h": '#include "one.h"'}
    ),
    "a link and its target": Case(
        '#include "link.h"\n#undef VALUE\n#include "sub/a.h"',
        4,
        {"src/link.h": Link("sub/a.h"), "src/sub/a.h": '#include "one.h"'},
    ),
    "dots after a link": Case('#include "dir/../common/five.h"', 5, {"src/dir": Link("../first")}),
    "any name inside": Case('#include "table.txt"', 9, {"src/table.txt": value(9)}),
    "odd names": Case('#include "it\'s a <é>/x.h"', 9, {"src/it's a <é>/x.h": value(9)}),
    "a doubled slash": Case("#include <..//common//five.h>", 5),
    "main.cu": Case('#include "main.cu"', 9, {"src/main.cu": value(9)}),
    "CR": Case('// x\r#include "a.h"\r', 2, {"src/a.h": '// x\r#include "two.h"\r'}),
    "CRLF": Case('#include \\\r\n"a.h"\r\n', 9, {"src/a.h": "#define VALUE \\\r\n9\r\n"}),
    "no space": Case('#include"two.h"// x', 2),
    "comments": Case('/* a\n*/ # /* b */ include /* c\n*/ "two.h" /* d\n*/', 2),
    "splices": Case('#\\\ninc\\\nlude "tw\\\no.h"', 2),
    "in comments": Case('/*\n#include "one.h"\n*/ // \\\n#include "one.h"\n#include "two.h"', 2),
    "dead branches": Case(
        '#if 0\n#include "no.h"\n#include NO\n#include "../secret"\n#include "nul.h"\n#endif\n'
        + value(9),
        9,
        {"secret": "x", "src/nul.h": "\0"},
    ),
    "lines keep their numbers": Case(
        '#include "a.h"', 3, {"src/a.h": "#pragma once\n\nconst int VALUE = __LINE__;"}
    ),
}

# nvcc takes these. glslc does not, but gpud takes them in shaders too.
BEYOND_GLSLC = {
    "absolute": Case('#include "@/common/five.h"', 5),
    "absolute, in brackets": Case("#include <@/src/two.h>", 2),
    "a byte-order mark": Case('#include "a.h"', 2, {"src/a.h": '\ufeff#include "two.h"'}),
    "once, by two spellings": Case(
        '#include "../common/a.h"\n#include "sub/../../common/./a.h"', 8, {"common/a.h": ONCE}
    ),
    "once, through a link": Case(
        '#include "link.h"\n#include "../common/a.h"',
        8,
        {"common/a.h": ONCE, "src/link.h": Link("../common/a.h")},
    ),
    "once, in a circle": Case(
        '#include "a.h"',
        8,
        {"src/a.h": '#pragma once\n#include "b.h"\n' + ONCE, "src/b.h": '#include "a.h"'},
    ),
    "once, in a dead branch": Case(
        '#include "a.h"\n#undef VALUE\n#include "a.h"',
        9,
        {"src/a.h": "#if 0\n#pragma once\n#endif\n" + value(9)},
    ),
}

CUDA = {
    "a define": Case("#include CFG", 2, defines={"CFG": '"two.h"'}),
    "a define in brackets": Case("#include CFG", 6, defines={"CFG": "<lib.h>"}),
    "an absolute define": Case("#include CFG", 5, defines={"CFG": '"@/common/five.h"'}),
    "an option": Case("#include CFG", 5, options=("-D", 'CFG="../common/five.h"')),
    "a default": Case(DEFAULT, 1),
    "over a default": Case(DEFAULT, 2, options=('-DCFG="two.h"',)),
    "a branch that only the compiler knows": Case(
        '#ifdef __cplusplus\n#define CFG "one.h"\n#else\n#define CFG "two.h"\n#endif\n#include CFG',
        1,
    ),
    "defined in a header": Case(
        '#include "sub/a.h"\n#include CFG', 1, {"src/sub/a.h": '#define CFG "one.h"'}
    ),
    "used in a header": Case(
        '#define CFG "one.h"\n#include "sub/a.h"', 4, {"src/sub/a.h": "#include CFG"}
    ),
    "a chain": Case('#define A "a.h"\n#include A\n#include B', 2, {"src/a.h": '#define B "two.h"'}),
    "redefined": Case(
        '#define F "two.h"\n#include "a.h"\n#undef VALUE\n#undef F\n#define F "one.h"\n'
        '#include "a.h"\n#undef F\n#define F "cfg_3.h"',
        1,
        {"src/a.h": "#include F"},
    ),
    "pushed and popped": Case(
        '#define F "two.h"\n#pragma push_macro("F")\n#undef F\n#define F "one.h"\n'
        '#pragma pop_macro("F")\n#include F',
        2,
    ),
    "stringified": Case(STR + "#include STR(../common/NAME.h)", 5, defines={"NAME": "five"}),
    "not yet a macro": Case(STR + "#include STR(one.h)\n#define one two", 1),
    "pasted": Case(STR + CAT + "#include STR(CAT(cfg_, N).h)", 3, defines={"N": 3}),
    "put in brackets": Case("#define LIB(x) <x.h>\n#include LIB(lib)", 6),
    "variadic": Case(
        '#define G(a, b, ...) b\n#define F(...) G(__VA_ARGS__)\n#include F((,), "two.h", 3)',
        2,
    ),
    "a macro that names itself": Case(STR + "#define two two\n#include STR(two.h)", 2),
    "the toolkit's": Case(
        '#if 0\n#define F "one.h"\n#else\n#define F <cuda_fp16.h>\n#endif\n#include F\n'
        + value("sizeof(__half)"),
        2,
    ),
    "asked for first": Case(
        '#if 1\n#define A "no.h"\n#else\n#define A "one.h"\n#endif\n'
        "#if __has_include(A)\n#include A\n#elif __has_include( B )\n#include B\n#endif",
        2,
        defines={"B": '"two.h"'},
    ),
    "__FILE__": Case(
        '#include "sub/a.h"',
        9,
        {"src/sub/a.h": "#ifndef A\n#define A\n#include __FILE__\n#else\n" + value(9) + "#endif"},
    ),
    "the source, once": Case(
        '#pragma once\n#include "a.h"', 9, {"src/a.h": '#include "k.cu"\n' + value(9)}
    ),
    "a namesake of the system's": Case(
        '#include "stdint.h"',
        2,
        {"src/stdint.h": "#include <stdint.h>\n" + value("sizeof(int16_t)")},
    ),
    "next": Case("#include <lib.h>", 7, {"first/lib.h": "#include_next <lib.h>"}),
    "next, from beside": Case('#include "lib.h"', 6, {"src/lib.h": '#include_next "lib.h"'}),
    "next, if there is one": Case(
        "#include <lib.h>",
        9,
        {
            f"{folder}/lib.h": "#if __has_include_next(<lib.h>)\n#include_next <lib.h>\n#else\n"
            + value(number)
            + "#endif"
            for folder, number in [("first", 8), ("second", 9)]
        },
    ),
    "next, the toolkit's": Case(
        "#include <cuda_fp16.h>\n#ifdef __CUDA_FP16_H__\n"
        + value(1)
        + "#else\n"
        + value(2)
        + "#endif",
        1,
        {"first/cuda_fp16.h": "#pragma once\n#include_next <cuda_fp16.h>"},
    ),
    "#import": Case('#import "a.h"\n#import "a.h"', 9, {"src/a.h": "enum { VALUE = 9 };"}),
    "a backslash in a string": Case(
        'const char S[] = "\\\\"; /*\n#include "one.h"\n*/\n#include "two.h"', 2
    ),
    "a digraph": Case('%:include "two.h"', 2),
    "a split comment": Case('#include /\\\n* x *\\\n/ "two.h"', 2),
    "a space after a backslash": Case("#define VALUE \\ \n9", 9),
}
CASES = COMMON | BEYOND_GLSLC | CUDA


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        if isinstance(text, Link):
            (folder / name).symlink_to(text.target)
        else:
            (folder / name).write_bytes(text.replace("@", str(folder)).encode())


def write_kernel(folder, case, ending):
    """The kernel's keys."""
    name = {SHADER: "src/k.comp", HLSL: "src/k.hlsl"}.get(ending, "src/k.cu")
    source = "#version 450\n" * (ending == SHADER) + case.lines + ending
    write_files(folder, FILES | case.files | {name: source})
    return {
        "file": str(folder / name),
        "include_dirs": [str(folder / "first"), str(folder / "second")],
        "defines": json.loads(json.dumps(case.defines).replace("@", str(folder))),
        "options": list(case.options),
    }


def flags(kernel):
    defines = [f"-D{name}={text}" for name, text in kernel["defines"].items()]
    return [f"-I{folder}" for folder in kernel["include_dirs"]] + defines + kernel["options"]


def value_in(ptx):
    (number,) = re.findall(r", 70(\d\d);", ptx)
    return int(number)


def store_job(target, kernel, **keys):
    return target.job(
        kernels={"k": kernel},
        buffers={"o": {"dtype": "int32", "shape": [1], "output": True}},
        steps=[{"kernel": "k", "grid": 1, "args": ["o"]}],
        **keys,
    )


@pytest.fixture
def inspect(gpu):
    try:
        gpu.inspect(source=value(0) + KERNEL, arch="sm_90")
    except gpud.UnsupportedError as error:
        pytest.skip(error.message)
    return lambda file=None, **keys: gpu.inspect(file, arch="sm_90", entry="k", **keys)["ptx"]


@needs_tool("nvcc")
@pytest.mark.parametrize("name", CASES)
def test_cuda(inspect, tmp_path, name):
    assert value_in(inspect(**write_kernel(tmp_path, CASES[name], KERNEL))) == CASES[name].expected


# nvcc takes a second for each, so these stand for the rest.
WITH_HOST_CODE = ["main.cu", "odd names", "redefined", "a namesake of the system's"]


@needs_tool("nvcc")
@pytest.mark.parametrize("name", WITH_HOST_CODE)
def test_cuda_with_host_code(inspect, tmp_path, name):
    kernel = write_kernel(tmp_path, CASES[name], KERNEL + HOST_CODE)
    assert value_in(inspect(**kernel)) == CASES[name].expected


@needs_tool("nvcc")
@pytest.mark.parametrize("name", CASES)
def test_nvcc_itself_agrees(tmp_path, name):
    kernel = write_kernel(
        tmp_path, CASES[name], f"\nstatic_assert(VALUE == {CASES[name].expected});\n"
    )
    command = [TOOLKIT / "bin" / "nvcc", "-c", "-x", "c++", *flags(kernel)]
    subprocess.run([*command, kernel["file"]], cwd=tmp_path, check=True, timeout=PATIENCE)


@pytest.mark.only("vulkan")
@pytest.mark.parametrize("name", COMMON | BEYOND_GLSLC)
@pytest.mark.parametrize("ending", [SHADER, HLSL], ids=["glsl", "hlsl"])
def test_shaders(gpu, target, tmp_path, name, ending):
    job = store_job(target, write_kernel(tmp_path, CASES[name], ending))
    assert list(gpu.run(job)["o"]) == [7000 + CASES[name].expected]


@pytest.mark.skipif(not shutil.which("glslc"), reason="needs glslc")
@pytest.mark.parametrize("name", COMMON)
def test_glslc_itself_agrees(tmp_path, name):
    kernel = write_kernel(tmp_path, CASES[name], SHADER)
    command = ["glslc", "-S", "-o", "-", *flags(kernel), kernel["file"]]
    assembly = subprocess.check_output(command, text=True, timeout=PATIENCE)
    assert f"%int_{7000 + CASES[name].expected}" in assembly


@pytest.mark.only("vulkan")
def test_a_shaders_own_headers_may_say_once(client, target):
    source = '#version 450\r#pragma once\r#include "a.h"\r#include "./a.h"' + SHADER
    kernel = {"source": source, "headers": {"a.h": ONCE}, "options": "-Werror"}
    assert client.run(store_job(target, kernel))["buffers"]["o"]["data"] == [7008]


@needs_tool("ptxas")
def test_gpuctl_inspect_follows_a_define(daemon, inspect, tmp_path):
    kernel = write_kernel(tmp_path, CASES["stringified"], KERNEL)
    done = daemon.gpuctl("--json", "inspect", kernel["file"], "--arch", "sm_90", *flags(kernel))
    assert value_in(json.loads(done.stdout)["ptx"]) == 5


@pytest.mark.only("vulkan")
def test_a_param_picks_the_header(daemon, target, tmp_path):
    kernel = write_kernel(tmp_path, Case("#include CFG", 0, defines={"CFG": '"${F}.h"'}), SHADER)
    status, result = daemon.run_file(tmp_path, store_job(target, kernel, params={"F": ["two"]}))
    assert (status, result["buffers"]["o"]["data"]) == (0, [7002])


def sent(kernel):
    return json.loads(gpud._gpud.Code(json.dumps(kernel).encode()).json())


SECRETS = {
    "above": ('#include "../key"', {}),
    "absolute": ('#include "@/key"', {}),
    "through include_dirs": ("#include <../key>", {}),
    "by a macro": ('#define F "../key"\n#include F', {}),
    "a link inside": ('#include "a.h"', {"src/a.h": Link("../key")}),
    "a link outside": ('#include "../a.h"', {"a.h": Link("key")}),
    "a link to a folder": ('#include "up/key"', {"src/up": Link("..")}),
    "a folder named like code": ('#include "../a.h/../key"', {"a.h/x": ""}),
    "a folder that starts alike": ('#include "../src2/key"', {"src2/key": "hunter2"}),
    "from a header outside": ('#include "../a.h"', {"a.h": '#include "key"'}),
}


@pytest.mark.only("vulkan")
@pytest.mark.parametrize("name", SECRETS)
def test_no_secret_is_sent(gpu, target, tmp_path, name):
    lines, files = SECRETS[name]
    kernel = write_kernel(tmp_path, Case(lines, 0, files | {"key": "hunter2"}), SHADER)
    assert "hunter2" not in str(sent(kernel))
    with pytest.raises(gpud.CompileError, match=r"key +lies outside.*include_dirs"):
        gpu.run(store_job(target, kernel))


def test_an_edit_to_the_kernel_changes_no_header(tmp_path):
    kernel = write_kernel(tmp_path, CASES["redefined"], KERNEL)
    before = sent(kernel)
    write_files(tmp_path, {"src/k.cu": CASES["redefined"].lines + "\n\n" + KERNEL})
    assert sent(kernel)["headers"] == before["headers"] != {}


def test_macros_that_grow_without_end_are_left_to_the_compiler(tmp_path):
    doubling = "".join(f"#define M{i} M{i + 1} M{i + 1}\n" for i in range(60))
    nested = "#define F(x) x\n#include " + "F(" * 5000 + '"one.h"' + ")" * 5000
    lines = f"{doubling}#include M0\n{nested}"
    assert lines in sent(write_kernel(tmp_path, Case(lines, 0), KERNEL))["source"]


# The error names the user's file and line.
MISSING = {
    "in quotes": ('\n#include "no.h"', {}, r"k\.cu[(:]2\b.*no\.h"),
    "main.cu": ('#include "main.cu"', {}, r"k\.cu[(:]1\b.*main\.cu"),
    "by a macro": (
        '#include "sub/a.h"',
        {"src/sub/a.h": '#define F "one.h"\n#undef F\n#define F "no.h"\n#include F'},
        r"^sub/a\.h[(:][34]\b.*no\.h",
    ),
}


@needs_tool("nvcc")
@pytest.mark.parametrize("name", MISSING)
def test_a_missing_header_gets_a_hint(inspect, tmp_path, name):
    lines, files, pattern = MISSING[name]
    with pytest.raises(gpud.CompileError) as caught:
        inspect(**write_kernel(tmp_path, Case(lines, 0, files), KERNEL))
    assert re.search(pattern + ".*include_dirs", caught.value.message)


@needs_tool("ptxas")
def test_a_missing_header_gets_a_hint_without_nvcc(inspect, start_daemon, tmp_path):
    (tmp_path / "bin").mkdir()
    for part in ("include", "lib64", "bin/ptxas"):
        (tmp_path / part).symlink_to(TOOLKIT / part)
    env = {"CUDA_HOME": str(tmp_path), "GPUD_READABLE_PATHS": str(TOOLKIT)}
    client = start_daemon(env=env).connect()
    error = client.error(client.send("inspect", {"source": '#include "no.h"', "arch": "sm_90"}))
    assert re.search(r'open source file "no\.h".*include_dirs', error["message"])


@pytest.mark.only("vulkan")
def test_a_shaders_missing_header_gets_a_hint(gpu, target, tmp_path):
    kernel = write_kernel(
        tmp_path, Case('#include "a.h"', 0, {"src/a.h": '\n#include "no.h"'}), SHADER
    )
    with pytest.raises(gpud.CompileError) as caught:
        gpu.run(store_job(target, kernel))
    assert re.search(r" a\.h:2:.*no\.h.*include_dirs", caught.value.message)


@pytest.mark.only("vulkan")
def test_a_shader_without_a_version_leaves_the_log_alone(start_daemon, target):
    daemon = start_daemon()
    client = daemon.connect()
    for version in ("", "#version 140\n", "#version 150\n"):
        kernel = {"source": version + value(0) + SHADER, "language": "glsl"}
        assert "#version" in client.fail(store_job(target, kernel))["message"]
    daemon.stop()
    assert "gpud-compiler" not in daemon.log


@needs_tool("nvcc")
@pytest.mark.parametrize("ending", ["", HOST_CODE], ids=["nvrtc", "nvcc"])
def test_macros_are_expanded_in_pragma_unroll(inspect, ending):
    source = """#define TWICE(x) (2 * (x))
        #define LOOP for (int i = 0; i < 1024; i++) o[i] += 1;
        __global__ void k(volatile int *o) {
        #pragma unroll U
            LOOP
        #pragma unroll(TWICE(V))
            LOOP
            static_assert(__LINE__ == 8, "");
        }
        """
    ptx = inspect(source=source + ending, options="-D U=4", defines={"V": 1})
    assert ptx.count("st.volatile") == 4 + 2
