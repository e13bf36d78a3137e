"""SPIR-V as compilers write it that are newer than gpud's own validator."""

import struct

import pytest
from shader_jobs import binary, data_of, floats, launch, output, run_tool

pytestmark = pytest.mark.only("vulkan")

# o[0] = 7, as DXC writes a ByteAddressBuffer. `!number` is a word that the assembler need not know.
MODULE = """OpCapability Shader
    {capabilities}
    OpMemoryModel Logical GLSL450
    OpEntryPoint GLCompute %main "CSMain"
    OpExecutionMode %main LocalSize 1 1 1
    {debug}
    OpName %block "type.RWByteAddressBuffer"
    OpDecorate %array ArrayStride 4
    OpMemberDecorate %block 0 Offset 0
    OpDecorate %block Block
    OpDecorate %o DescriptorSet 0
    OpDecorate %o Binding 0
    {decorations}
    %void = OpTypeVoid
    %function = OpTypeFunction %void
    %uint = OpTypeInt 32 0
    %array = OpTypeRuntimeArray %uint
    %block = OpTypeStruct %array
    %to_block = OpTypePointer StorageBuffer %block
    %to_uint = OpTypePointer StorageBuffer %uint
    %o = OpVariable %to_block StorageBuffer
    %zero = OpConstant %uint 0
    %seven = OpConstant %uint 7
    {globals}
    %main = OpFunction %void None %function
    %start = OpLabel
    %first = OpAccessChain %to_uint %o %zero %zero
    OpStore %first %seven
    {body}
    OpReturn
    OpFunctionEnd"""
NON_SEMANTIC = 'OpExtension "SPV_KHR_non_semantic_info"'


def assemble(**parts):
    empty = dict.fromkeys(("capabilities", "debug", "decorations", "globals", "body"), "")
    return run_tool("spirv-as", "--target-env", "vulkan1.1", text=MODULE.format(**empty | parts))


def job_of(target, spirv):
    return launch(target, binary(spirv), {"o": output(1, "uint32")}, ["o"])


@pytest.mark.parametrize("language", [10, 11, 99])
def test_any_source_language(client, target, language):
    spirv = assemble(debug=f"OpSource !{language} 1")
    assert data_of(client.run(job_of(target, spirv))) == [7]


def test_notes_for_debuggers(client, target):
    spirv = assemble(
        capabilities=f"""{NON_SEMANTIC} OpExtension "SPV_KHR_relaxed_extended_instruction"
            %notes = OpExtInstImport "NonSemantic.Shader.DebugInfo.999" """,
        debug='OpName %later "later"',
        globals="""%early = OpExtInst %void %notes !4321 %later
            %later = OpExtInst %void %notes !4322 %early""",
        body="%line = OpExtInst %void %notes !4323 %seven",
    )
    with_forward_refs = spirv.replace(struct.pack("<HH", 12, 6), struct.pack("<HH", 4433, 6), 1)
    assert with_forward_refs != spirv
    assert data_of(client.run(job_of(target, with_forward_refs))) == [7]


def test_what_dxc_adds_for_reflection(client, target):
    spirv = assemble(
        capabilities="""OpExtension "SPV_GOOGLE_hlsl_functionality1"
            OpExtension "SPV_GOOGLE_user_type" """,
        debug="OpSource HLSL 680",
        decorations='OpDecorateString %o UserTypeGOOGLE "rwbyteaddressbuffer"',
    )
    job = launch(target, binary(spirv), {"o": floats([1, 2], output=True)}, ["o"])
    assert data_of(client.run(job)) == [pytest.approx(7 * 2**-149, rel=0.05, abs=0), 2]


def test_a_capability_that_slang_claims_without_need(client, target):
    spirv = assemble(capabilities="OpCapability StorageImageReadWithoutFormat")
    assert data_of(client.run(job_of(target, spirv))) == [7]


def test_strings_are_printed(client, target):
    spirv = assemble(
        capabilities=f'{NON_SEMANTIC} %printf = OpExtInstImport "NonSemantic.DebugPrintf"',
        debug='%format = OpString "%6s = %u" %name = OpString "seven"',
        body="%call = OpExtInst %void %printf 1 %format %name %seven",
    )
    assert client.run(job_of(target, spirv))["printed"] == " seven = 7\n"


@pytest.mark.parametrize(
    ("needs", "parts"),
    [
        (
            "FloatControls2",
            {"capabilities": 'OpCapability !6029 OpExtension "SPV_KHR_float_controls2"'},
        ),
        (
            "maximal reconvergence",
            {
                "capabilities": 'OpExtension "SPV_KHR_maximal_reconvergence"',
                "debug": "OpExecutionMode %main !6023",
            },
        ),
    ],
)
def test_recent_features_work_as_far_as_the_device_has_them(client, target, needs, parts):
    reply = client.reply(client.submit(job_of(target, assemble(**parts))))
    if "error" in reply:
        assert reply["error"]["data"]["kind"] == "unsupported"
        assert f"{needs}, which this device lacks" in reply["error"]["message"]
    else:
        assert data_of(reply["result"]) == [7]


def test_an_unknown_capability_is_refused(client, target):
    error = client.fail(job_of(target, assemble(capabilities="OpCapability !65000")))
    assert error["kind"] == "unsupported"
    assert "capability number 65000" in error["message"]


def test_invalid_modules_are_still_refused(client, target):
    wrong = {"body": "OpStore %first %o"}
    for spirv in (
        assemble(debug="OpSource !11 1", **wrong),
        assemble(debug="OpExecutionMode %main !6023", **wrong),
        assemble()[:-4] + struct.pack("<HH", 56, 9),
        assemble()[:-4] + struct.pack("<HH", 56, 0),
    ):
        assert client.fail(job_of(target, spirv))["kind"] == "compile"
