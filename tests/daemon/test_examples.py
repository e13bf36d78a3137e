"""Every command in examples/README.md, run as it stands there on a copy of the folder."""

import json
import re
import shutil

import numpy as np
import pytest
from harness import EXAMPLES, SUMS, gpuctl, needs_tool, to_numpy
from PIL import Image

COMMANDS = re.findall(r"^\| `gpuctl (.+?)`", (EXAMPLES / "README.md").read_text(), re.MULTILINE)


@pytest.fixture
def run(tmp_path, target):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)

    def run_documented(words):
        (command,) = (command for command in COMMANDS if words in command)
        output = gpuctl(*command.split(), "--device", target.uuid, cwd=tmp_path)
        assert output.returncode == 0, output.stdout + output.stderr
        assert not output.stderr
        return output.stdout

    return run_documented


def pixels(path):
    return np.asarray(Image.open(path).convert("RGBA"), float)


def test_every_job_is_documented():
    jobs = {str(path.relative_to(EXAMPLES)) for path in EXAMPLES.glob("*/*.json")}
    assert jobs == {command.split()[2] for command in COMMANDS}


def test_add(run, target):
    assert re.search(r"\D+".join(map(str, SUMS)), run(f"add/{target.api}.json"))


@pytest.mark.only("vulkan")
def test_matmul(run, tmp_path):
    run("matmul/job.json")
    a, b, c = (np.load(tmp_path / "matmul" / f"{name}.npy").astype(float) for name in "abc")
    # Random vectors test every element, for much less than the whole product costs.
    probes = np.random.default_rng(1).normal(size=(1024, 4))
    assert c.shape == (1024, 1024) and c.min() > 0
    np.testing.assert_allclose(c @ probes, a @ (b @ probes), atol=0.05)


@pytest.mark.only("cuda")
def test_mipchain(run, tmp_path):
    run("mipchain/job.json")
    level = pixels(tmp_path / "mipchain" / "rings.png")
    for i in range(1, 7):
        height, width = (max(side // 2, 1) for side in level.shape[:2])
        level = level.reshape(height, -1, width, 2, 4).mean((1, 3))
        actual = pixels(tmp_path / "mipchain" / f"level{i}.png")
        np.testing.assert_allclose(actual, level, atol=0.501)
    assert level.shape == (1, 1, 4)


@pytest.mark.only("vulkan")
def test_stencil(run, tmp_path):
    run("stencil/job.json")
    heat = np.load(tmp_path / "stencil" / "start.npy").astype(float)
    assert heat.std() > 0.2
    for _ in range(100):
        around = heat[:-2, 1:-1] + heat[2:, 1:-1] + heat[1:-1, :-2] + heat[1:-1, 2:]
        heat[1:-1, 1:-1] += 0.2 * (around - 4 * heat[1:-1, 1:-1])
    np.testing.assert_allclose(np.load(tmp_path / "stencil" / "end.npy"), heat, atol=1e-5)


@pytest.mark.only("vulkan")
def test_filter(run, tmp_path):
    run("filter/job.json")
    photo = np.pad(pixels(tmp_path / "filter" / "rings.png"), ((1, 1), (1, 1), (0, 0)), "edge")
    around = photo[:-2, 1:-1] + photo[2:, 1:-1] + photo[1:-1, :-2] + photo[1:-1, 2:]
    expected = (5 * photo[1:-1, 1:-1] - around).clip(0, 255)
    np.testing.assert_allclose(pixels(tmp_path / "filter" / "sharp.png"), expected, atol=1)


@pytest.mark.only("cuda")
def test_tune(run, tmp_path):
    rows = run("tune tune/job.json").splitlines()[1:]
    assert [row.split()[0] for row in rows] == [str(rank + 1) for rank in range(36)]
    assert not (tmp_path / "tune" / "c.npy").exists()


@pytest.mark.only("cuda")
def test_one_variant(run, tmp_path, client, target):
    run("submit tune/job.json")
    buffers = json.loads((EXAMPLES / "tune" / "job.json").read_text())["buffers"]
    inputs = {name: buffers[name] | {"output": {"base64": True}} for name in "ab"}
    a, b = map(to_numpy, client.run(target.job(buffers=inputs))["buffers"].values())
    np.testing.assert_allclose(np.load(tmp_path / "tune" / "c.npy"), a.astype(float) @ b, atol=1e-3)


@pytest.mark.only("cuda")
@pytest.mark.parametrize("side", [4096, 200])
def test_tma(target, side):
    (command,) = (command for command in COMMANDS if "tma/" in command)
    words = ["--json", *command.split(), "--device", target.uuid, "-P", f"N={side}"]
    output = gpuctl(*words, cwd=EXAMPLES)
    assert output.returncode == 0, output.stdout + output.stderr
    assert "max_error" in json.loads(output.stdout)["steps"][2]


@needs_tool("compute-sanitizer")
@pytest.mark.only("cuda")
@pytest.mark.parametrize("flags", [[], ["--tool", "racecheck"]], ids=["usual", "racecheck"])
def test_race(target, flags):
    output = gpuctl("sanitize", "race/job.json", "--device", target.uuid, *flags, cwd=EXAMPLES)
    assert output.returncode == 4
    assert re.search(r"fault: sum.cu:18: .*hazard by thread .* at sum.cu:18\n", output.stderr)


@needs_tool("compute-sanitizer")
@pytest.mark.only("cuda")
def test_race_mended(run):
    assert "[256, 256]" in run("BARRIER=1")


@needs_tool("compute-sanitizer")
@pytest.mark.only("cuda")
def test_tma_and_cublas_pass_the_sanitizer(target):
    words = ["--json", "sanitize", "tma/job.json", "-P", "N=256", "--device", target.uuid]
    assert len(json.loads(gpuctl(*words, cwd=EXAMPLES).stdout)["passed"]) == 3


@needs_tool("ncu")
@pytest.mark.only("cuda")
def test_profile(run):
    profile = run("profile tune/job.json")
    assert profile.startswith("void gemm<") and profile.count("throughput") == 1
    assert "stalls" in profile


@pytest.mark.parametrize(
    ("file", "entry", "parameter"),
    [
        ("add/add.cu", "add", "const int *b"),
        ("mipchain/halve.cu", "halve", "int2 large_size"),
        ("tma/matmul.cu", "matmul", "int k"),
        ("race/sum.cu", "sum", "const int *x"),
        ("tune/gemm.cu", "gemm<64, 64, 16, 16>", "int n"),
    ],
)
def test_cuda_examples_compile_without_a_gpu(daemon, file, entry, parameter):
    output = daemon.gpuctl("inspect", EXAMPLES / file, entry, "--arch", "sm_90")
    if output.returncode == 6:
        pytest.skip(output.stderr)
    assert output.returncode == 0, output.stderr
    assert f"{parameter})" in output.stdout
