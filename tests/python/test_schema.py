"""protocol/job.schema.json agrees with the parser."""

import copy
import functools
import json
import re

import pytest
from harness import EXAMPLES, TESTS
from support import ROOT, code_blocks

jsonschema = pytest.importorskip("jsonschema")

PROTOCOL = ROOT / "protocol"
PARSER = ROOT / "daemon" / "spec"
SCHEMA = json.loads((PROTOCOL / "job.schema.json").read_text())
DEFINITIONS = SCHEMA["definitions"]
VALIDATOR = jsonschema.Draft7Validator(SCHEMA)
CASES = {
    name: case
    for path in sorted((TESTS / "jobs").glob("*.json"))
    for name, case in json.loads(path.read_text()).items()
}

# The invalid jobs that no schema can see, by the start of their error's path or by their name.
BEYOND_A_SCHEMA = {
    "it takes the compiled code": (
        r"(steps\[\d+\]\.)+(args|block|cluster|set|get)|kernels\.\w+\.options",
        "a misspelt constant",
        "a constant grows an array into the next member",
        "a constant grows an element into the next",
        "a constant grows an array behind a reference",
        "a constant grows an array of push constants",
        "2.5 for an int constant",
        "a cluster that is not the kernel's",
    ),
    "it takes a buffer's dtype and shape": (
        r"buffers\.\w+\.(data|fill|base64|like)|steps\[\d+\](\.out)?$",
        "no dtype",
        "a shape that overflows",
        "compare refuses two shapes",
        "compare refuses two dtypes",
    ),
    "it takes the steps around it": (r"(steps\[\d+\]\.){2,}time$",),
}

OBJECTS = [
    {"texture": {"buffer": "a", "filter": "Linear", "address": "wrap", "normalized": True}},
    {"surface": {"buffer": "a", "channels": 1}},
    {
        "tensor_map": {"buffer": "a", "box": [1], "swizzle": 32, "offset": 0, "shape": [1]}
        | {"strides": [1], "element_strides": [1], "interleave": 0, "l2_promotion": 64}
        | {"fill": "nan", "tf32": False}
    },
]
# Has nearly every key. It needs no device, since the daemon checks the form of a job first.
FULL_JOB = {
    "kernels": {
        "k": {"source": "x", "language": "CUDA", "entry": "k", "filename": "k.cu"}
        | {"defines": {"A": 1}, "options": ["-w"], "headers": {"a.h": ""}}
    },
    "buffers": {
        "a": {"dtype": "float32", "shape": [2, 1], "data": [[1], ["NaN"]], "output": True},
        "b": {"like": "a", "random": {"seed": 1, "low": 0, "high": 1}, "output": {"base64": True}},
        "c": {"like": "a", "fill": 1, "keep": "c", "readonly": False},
        "d": {},
    },
    "steps": [
        {"kernel": "k", "size": [1], "block": 1, "tile": [1], "cluster": 1, "shared_bytes": 0}
        | {"cooperative": False, "set": {"v": "a"}, "time": {"runs": 1, "warmup": 0, "cold": True}}
        | {"args": ["a", {"buffer": "a", "offset": 1}, {"struct": [{"Int32": [7]}]}]},
        {"kernel": "k", "grid": 1, "block": 1, "args": OBJECTS},
        {
            "repeat": 2,
            "index": "i",
            "steps": [{"op": "compare", "args": ["a", "b"], "rtol": 0, "atol": 0}],
        },
        {"op": "SUM", "args": ["a"], "out": "d", "axis": -1, "keepdims": True},
    ],
    "device": "ffffffff",
    "api": "cuda",
    "timeout": 1,
    "label": "",
    "guard": True,
    "isolate": False,
    "heap_bytes": 1,
    "stack_bytes": 1,
}
ABSENT = object()


def problems(job):
    return [f"{error.json_path}: {error.message}" for error in VALIDATOR.iter_errors(job)]


def places(value, keys=()):
    members = value.items() if isinstance(value, dict) else enumerate(value)
    for key, member in members:
        yield (*keys, key)
        if isinstance(member, dict | list):
            yield from places(member, (*keys, key))


def changed(job, keys, value):
    container = job = copy.deepcopy(job)
    for key in keys[:-1]:
        container = container[key]
    if value is ABSENT:
        del container[keys[-1]]
    else:
        container[keys[-1]] = value
    return job


def strings_in(text):
    return re.findall(r'"([^"]*)"', text)


def test_it_is_a_schema_that_describes_every_key():
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    for definition in [SCHEMA, *DEFINITIONS.values()]:
        for key, value in definition.get("properties", {}).items():
            if "$ref" in value:
                value = functools.reduce(dict.get, value["$ref"].split("/")[1:], SCHEMA)
            assert "description" in value, key


def test_good_jobs_pass():
    jobs = [
        case["job"] for case in CASES.values() if case.get("error", {}).get("kind") != "invalid"
    ]
    jobs += [json.loads(path.read_text()) for path in EXAMPLES.glob("*/*.json")]
    for page in ("guide.md", "ops.md", "clients.md"):
        jobs += [json.loads(text) for text in code_blocks(page, "json") if '"buffers"' in text]
    assert len(jobs) > 100
    assert [problem for job in jobs for problem in problems(job)] == []


def test_bad_jobs_fail_unless_no_schema_could_tell():
    def is_excused(name, error):
        return any(
            name in names or re.match(paths, error.get("path", ""))
            for paths, *names in BEYOND_A_SCHEMA.values()
        )

    bad = [name for name in CASES if CASES[name].get("error", {}).get("kind") == "invalid"]
    visible = [name for name in bad if not is_excused(name, CASES[name]["error"])]
    assert len(visible) >= 8
    assert [name for name in visible if not problems(CASES[name]["job"])] == []


def test_a_param_may_stand_for_any_value():
    for keys in places(FULL_JOB):
        assert problems(changed(FULL_JOB, keys, "${P}") | {"params": {"P": [1]}}) == [], keys


def test_it_judges_each_changed_value_as_the_daemon_does(client):
    """Except that only the daemon knows what names refer to, and what fits a buffer's layout."""
    beyond = re.compile(
        "no (buffer|kernel) |the data has|like those before|with data needs|whole number, so"
        "|gets its layout|CUDA launch needs|option|expected a name, such"
        "|needs `dtype`|only in job files|an isolated job"
    )
    assert (problems(FULL_JOB), client.fail(FULL_JOB)["kind"]) == ([], "no_device")
    disagreements = []
    for keys in places(FULL_JOB):
        for value in (ABSENT, None, True, -1, 0, 1.5, "?", [], {}):
            if keys == ("device",) and value is ABSENT:
                continue
            job = changed(FULL_JOB, keys, value)
            error = client.fail(job)
            is_refused = error["kind"] == "invalid"
            if VALIDATOR.is_valid(job) == is_refused and not (
                is_refused and beyond.search(error["message"])
            ):
                disagreements.append((keys, value, error["message"]))
    assert not disagreements, "\n".join(map(str, disagreements))


@pytest.mark.skipif(not PARSER.exists(), reason="needs the parser's source")
def test_its_keys_and_words_are_the_parsers():
    def keys_of(name, *more):
        return sorted([*DEFINITIONS[name]["properties"], *more])

    def words_of(definition, key):
        return sorted(definition["properties"][key]["anyOf"][0]["enum"])

    def table(file, pattern):
        found = re.findall(pattern, (PROTOCOL / file).read_text())
        return sorted(strings_in("".join(found)))

    source = "".join(path.read_text() for path in [*PARSER.glob("*.c"), PROTOCOL / "job_keys.c"])
    tables = re.findall(r"char \*const \w*keys\[\w*\] = \{(.*?)\};", source, re.DOTALL)
    objects = (
        "buffer",
        "random",
        "output",
        "launch",
        "loop",
        "time",
        "op",
        "offsetBuffer",
        "stamp",
        "texture",
        "surface",
        "sampler",
        "tensorMap",
    )
    ours = [*map(keys_of, objects), sorted(SCHEMA["properties"])]
    # `inspect` and `hold` share the table, and a job file has no connection's code to name.
    ours.append(keys_of("kernel", "device", "arch", "sass", "cubin", "name", "code"))
    assert sorted(ours) == sorted(sorted(strings_in(keys)) for keys in tables)

    dtypes = table("dtypes.def", r"DTYPE\(.*")
    assert words_of(DEFINITIONS["buffer"], "dtype") == dtypes
    assert keys_of("typedValue") == sorted(
        [*dtypes, "struct", "texture", "surface", "sampler", "tensor_map"]
    )
    assert words_of(DEFINITIONS["op"], "op") == table("ops.def", r"OP\(.*")
    assert words_of(DEFINITIONS["op"], "color") == table(PARSER / "op.c", r"colors\[\] = .*")
    assert words_of(SCHEMA, "api") == table("api.c", r'\[API_\w+\] = "\w+"')
    assert words_of(DEFINITIONS["kernel"], "language") == table(
        "api.c", r'\[LANGUAGE_\w+\] = "\w+"'
    )
