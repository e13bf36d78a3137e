"""`compare` by device time, on arrays that differ as an honest kernel's would, beside a sum's rate.

Usage: compare.py [MIB]    the size of each large array, 1024 by default
"""

import sys

from common import gpu_daemon, row

# The bytes of an element, and how much larger the actual values are.
DTYPES = {
    "float16": (2, 1.0005),
    "bfloat16": (2, 1.004),
    "float32": (4, 1.00001),
    "float64": (8, 1 + 1e-12),
    "int32": (4, None),
}


def arrays(dtype, count):
    factor = DTYPES[dtype][1]

    def array(std):
        spread = {"std": std} if factor else {"low": 0, "high": 1000}
        return {"dtype": dtype, "shape": [count], "random": {"seed": 1, **spread}}

    return {"a": array(factor), "e": array(1)}


def measure(client, target, what, buffers, step, n_bytes):
    job = target.job(buffers=buffers, steps=[step | {"time": {"runs": 10, "warmup": 2}}])
    time = client.run(job)["steps"][0]["time_us"]["median"]
    row(f"{target.api}: {what}", f"{time:.1f} us", f"{n_bytes / time / 1e3:.2f} GB/s")


def main():
    size = int(sys.argv[1] if len(sys.argv) > 1 else 1024) * 2**20
    compare = {"op": "compare", "args": ["a", "e"]}
    with gpu_daemon() as (_, client, targets):
        for target in targets.values():
            buffers = arrays("float32", size // 4) | {"total": {}}
            step = {"op": "sum", "args": ["e"], "out": "total"}
            measure(client, target, "sum of float32", buffers, step, size)
            # A default atol reads the expected values twice.
            for dtype, (width, factor) in DTYPES.items():
                n_bytes = size * (3 if factor else 2)
                measure(client, target, dtype, arrays(dtype, size // width), compare, n_bytes)
            buffers = arrays("float32", size // 4)
            measure(client, target, "float32, atol 0", buffers, compare | {"atol": 0}, 2 * size)
            same = {name: {"dtype": "float32", "shape": [size // 4], "fill": 3} for name in "ae"}
            measure(client, target, "float32, all equal", same, compare, 3 * size)
            for count in 16, 4096, 65536, 2**20:
                buffers = arrays("float32", count)
                measure(client, target, f"{count} of float32", buffers, compare, 12 * count)


if __name__ == "__main__":
    main()
