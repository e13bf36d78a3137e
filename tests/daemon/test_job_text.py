"""Job files as people write them."""

import json

import numpy as np
import pytest

JOB = """\
// A job, é
{ # with notes
  "label": "// not a comment, ] /* */",
  "buffers": /* two
  lines */ {"x": {"dtype": "int64", "data": [1/**/, 9007199254740993, /* 3, */], "output": true,},},
} // the end"""


@pytest.fixture
def submit(daemon, any_target, tmp_path):
    def run(text):
        (tmp_path / "job.json").write_bytes(text)
        where = "--device", any_target.uuid
        return json.loads(daemon.gpuctl("--json", "submit", tmp_path / "job.json", *where).stdout)

    return run


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_comments_and_trailing_commas(submit, encoding, line_end):
    result = submit(JOB.replace("\n", line_end).encode(encoding))
    assert result["buffers"]["x"]["data"] == [1, "9007199254740993"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('/* a\nb */ {\n/* é */ "label" 1}', "line 3, column 17: expected ':'"),
        ('{\n  /* "label": "a"\n}', "line 2, column 3: this comment is never closed"),
        ('{"steps": [,]}', "column 12: expected a value"),
        ('{"steps": [1,,]}', "column 14: expected a value"),
        ("// nothing", "the text ends"),
    ],
)
def test_errors_keep_their_place(submit, text, words):
    assert words in submit(text.encode())["error"]["message"]


def test_paths_from_the_home_folder(daemon, any_target, tmp_path, monkeypatch):
    home = tmp_path / "home"
    home.mkdir()
    np.save(home / "x.npy", np.int32([1, 2]))
    job = any_target.job(buffers={"x": {"file": "~/x.npy", "output": "~/y.npy"}})
    monkeypatch.setenv("HOME", str(home))
    assert daemon.run_file(tmp_path, job)[0] == 0
    assert np.load(home / "y.npy").tolist() == [1, 2]
    monkeypatch.delenv("HOME")
    assert "$HOME" in daemon.run_file(tmp_path, job)[1]["message"]
