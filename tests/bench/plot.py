"""Draws the reductions that ops.py prints. Usage: ops.py reduce | plot.py > reductions.svg"""

import re
import sys

import matplotlib.pyplot as plt
import numpy as np

LINE = re.compile(r"^(\(.*\)) +(\d) (\w+) +(\d+) +(\d+) +(\d+) +(\d+)", re.MULTILINE)
SERIES = {
    "PyTorch": "#999999",
    "CuPy": "#cccccc",
    "gpud, CUDA": "#0b6fb8",
    "gpud, Vulkan": "#e08a1e",
}

lines = LINE.findall(sys.stdin.read())
plt.rcParams.update({"svg.fonttype": "none", "font.size": 9})
figure, panels = plt.subplots(1, 3, figsize=(10, 5.5), sharey=True, layout="constrained")
for panel, op in zip(panels, ("sum", "max", "argmax"), strict=True):
    chosen = [line for line in lines if line[2] == op]
    places = np.arange(len(chosen))
    for i, (name, color) in enumerate(SERIES.items()):
        rates = [int(line[3 + i]) for line in chosen]
        panel.barh(places + (i - 1.5) * 0.2, rates, 0.2, color=color, label=name)
    panel.set(title=op, xlabel="GB/s of input")
    panel.set_yticks(places, [f"{shape}, axis {axis}" for shape, axis, *_ in chosen])
panels[0].invert_yaxis()
figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=len(SERIES))
figure.savefig(sys.stdout, format="svg", metadata={"Date": None})
