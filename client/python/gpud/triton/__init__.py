"""Triton's kernels. Only gpu.kernel() of a Triton function imports this, and so Triton.

A call goes: wrappers (heuristics and autotune add keywords) -> operands (arrays become stand-ins)
-> compiler (Triton specializes and compiles) -> variant (a cubin, and its flat arguments).
It leaves a recipe, by which the extension makes the next call of that kind alone.
"""
