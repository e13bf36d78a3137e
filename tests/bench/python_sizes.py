"""Ordinary NumPy arrays in and out, at sizes that nobody has tuned for."""

import functools
import random
from dataclasses import dataclass, field
from statistics import geometric_mean

import numpy as np
from common import row
from python_rivals import DTYPES, check, duration, fill, rivals, timed, typical_seconds, verdict

PEERS = ("CuPy", "CuPy set", "PyTorch")
N_WORST = 5


@dataclass
class Case:
    size: int
    dtype: str
    output: str
    seconds: dict = field(default_factory=dict)  # by rival

    def __str__(self):
        return f"{self.size:>13,} B {self.dtype:<7} {self.output:<5}"

    def fastest_peer(self):
        return min((name for name in PEERS if name in self.seconds), key=self.seconds.get)

    def speedup(self, api):
        return self.seconds[self.fastest_peer()] / self.seconds[api]


def draw_sizes(chance, count, largest):
    """One from each of `count` equal steps in log scale, in random order."""
    sizes = [round(4 * (largest / 4) ** ((i + chance.random()) / count)) for i in range(count)]
    chance.shuffle(sizes)
    return sizes


def measure(functions, x, output):
    """Returns each rival's first call, which is checked, and its typical one."""
    first, typical = Case(x.nbytes, x.dtype.name, output), Case(x.nbytes, x.dtype.name, output)
    y = None if output == "new" else np.empty_like(x)
    for name, function in functions.items():
        if y is not None:
            y[:] = x
        first.seconds[name], result = timed(function, x, y)
        check(result, x, f"{name} at {first}")
        assert y is None or result is y
        del result
        typical.seconds[name] = typical_seconds(function, x, y)
    first.seconds.pop("CuPy set", None)  # the other has filled its pool
    return first, typical


def print_worst(cases, api, what=""):
    for case in sorted(cases, key=lambda case: case.speedup(api))[:N_WORST]:
        name = case.fastest_peer()
        note = f"{case.speedup(api):.2f}x the speed of {name}, {duration(case.seconds[name])}"
        row(f"{api}: {what}{case}", duration(case.seconds[api]), note)


def print_means(cases, api):
    for output in dict.fromkeys(case.output for case in cases):
        speedups = [case.speedup(api) for case in cases if case.output == output]
        mean, worst = geometric_mean(speedups), min(speedups)
        note = f"{verdict(mean >= 2, '2x')}; worst {worst:.2f}x {verdict(worst >= 1, '1x')}"
        row(f"{api}: {output}, geometric mean of the speedups", f"{mean:.2f}x", note)


def print_vulkan_against_cuda(cases):
    def ratio(case):
        return case.seconds["vulkan"] / case.seconds["cuda"]

    mean, worst = geometric_mean(map(ratio, cases)), max(cases, key=ratio)
    n_over = sum(ratio(case) > 1.3 for case in cases)
    row("Vulkan's time over CUDA's, geometric mean", f"{mean:.2f}x", verdict(mean <= 1.3, "1.3x"))
    row(f"  worst: {worst}", f"{ratio(worst):.2f}x", f"{n_over} of {len(cases)} are over 1.3x")


def print_table(title, cases):
    print(f"{title:<29}", *(f"{name:>11}" for name in cases[0].seconds))
    for case in sorted(cases, key=lambda case: case.size):
        print(case, *(f"{duration(seconds):>11}" for seconds in case.seconds.values()))


def sizes(gpu, targets, options):
    chance = random.Random(options.seed)
    rivals_for = functools.cache(functools.partial(rivals, gpu, targets))
    firsts, cases = [], []
    for size in draw_sizes(chance, 10 if options.quick else 40, options.largest):
        dtype = chance.choice([name for name in DTYPES if np.dtype(name).itemsize <= size])
        x = fill(np.empty(size // np.dtype(dtype).itemsize, dtype))
        measured = [measure(rivals_for(dtype, output), x, output) for output in options.outputs]
        firsts.append(measured[0][0])  # to the other outputs, the size is not new
        cases += [typical for _, typical in measured]

    compared = targets if cases[0].seconds.keys() & PEERS else ()
    for api in compared:
        print_worst(cases, api)
    for api in compared:
        print_means(cases, api)
    if len(targets) == 2:
        print_vulkan_against_cuda(cases)
    for api in compared:
        print_worst(firsts, api, "first call, ")
        mean = geometric_mean(case.speedup(api) for case in firsts)
        row(f"{api}: first call, geometric mean of the speedups", f"{mean:.2f}x")
    if options.table or not compared:
        print_table("A typical call", cases)
        print_table("The first call at a size", firsts)


def changing(gpu, targets, options):
    """A loop in which hardly any size comes twice."""
    largest = min(options.largest, 2**24)
    counts = [size // 4 for size in draw_sizes(random.Random(options.seed), 300, largest)]
    whole = fill(np.empty(max(counts), np.float32))
    loop = Case(largest, "float32", "new")
    for name, function in rivals(gpu, targets, "float32", "new").items():
        loop.seconds[name] = 0
        for count in counts:
            seconds, result = timed(function, whole[:count], None)
            check(result, whole[:count], name)
            loop.seconds[name] += seconds / len(counts)
    for name, seconds in loop.seconds.items():
        is_compared = name in targets and loop.seconds.keys() & PEERS
        note = f"{loop.speedup(name):.2f}x the faster peer's speed" if is_compared else ""
        row(f"{name}: changing sizes to {largest >> 20} MiB, mean call", duration(seconds), note)
