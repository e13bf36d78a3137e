"""What the default guard costs: the same jobs with it and with `"guard": false`."""

from common import gpu_daemon, round_trips, row

COUNT = 1 << 18


def floats(**keys):
    return {"dtype": "float32", "shape": [COUNT], **keys}


def on_three(target, buffers):
    """One launch that gets pointers to three buffers."""
    return target.launch("sweep", buffers, [*buffers, 0, 5], 1, 256)


def cases(target):
    """Yields a name, a job, text that its reply must have, and a job to run first."""
    if target.api == "cuda":
        yield "the five-element add", target.add(), "[11,22,33,44,55]", None
    small = {"a": floats(shape=[5]), "x": floats(shape=[5], output=True), "b": floats(shape=[5])}
    yield "three buffers of 20 bytes", on_three(target, small), "[1.0,1.0,1.0,1.0,1.0]", None
    scratch = {name: floats() for name in "axb"}
    yield "three new buffers of 1 MiB", on_three(target, scratch), '"result"', None
    keep = target.job(buffers={name: floats(keep=name) for name in "axb"})
    kept = {name: {"from": name} for name in "axb"}
    yield "three kept buffers of 1 MiB", on_three(target, kept), '"result"', keep


def main():
    with gpu_daemon() as (daemon, _, targets):
        for api, target in targets.items():
            for name, job, expected, first in cases(target):
                guarded, bare = (
                    round_trips(daemon, job | keys, expected, 10000, first=first)["median_us"]
                    for keys in ({}, {"guard": False})
                )
                row(f"{api}: {name}", f"{guarded:.1f} us", f"unguarded {bare:.1f} us")


if __name__ == "__main__":
    main()
