"""Finding the members of a CUDA struct must leave no trace in what the user gets."""

import json

import pytest
from harness import needs_tool

SOURCE = """
struct Large { float table[1 << 24]; int count; };
struct Bits { unsigned low : 4, high : 4; };
namespace { struct Hidden { int a; }; }
__global__ void k(Large *large, Bits bits, Hidden hidden, void *any, float (*f)(float)) {}
"""
UNION = "struct Tagged { int tag; union { int i; float f; }; };\n__global__ void u(Tagged t) {}\n"
HOST_CODE = "int main() { k<<<1, 1>>>(0, {}, {}, 0, 0); }\n"


@needs_tool("nvcc")
@pytest.mark.parametrize("host_code", ["", HOST_CODE], ids=["nvrtc", "nvcc"])
@pytest.mark.parametrize("more", ["", UNION], ids=["found", "not found"])
def test_probes_add_no_warnings_and_no_variables(daemon, tmp_path, host_code, more):
    file = tmp_path / "structs.cu"
    file.write_text(SOURCE + more + host_code)
    result = json.loads(daemon.gpuctl("--json", "inspect", file, "--arch", "sm_90").stdout)
    assert result["log"] == "" and "gpud" not in result["ptx"]
    (kernel,) = [kernel for kernel in result["kernels"] if kernel["name"] == "k"]
    assert kernel["shared_bytes"] == 0
    assert [parameter["offset"] for parameter in kernel["parameters"]] == [0, 8, 12, 16, 24]
