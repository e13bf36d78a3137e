"""A softmax over the rows of a matrix, in Triton. gpud runs it, and PyTorch checks it."""

import gpud
import triton
import triton.language as tl


@triton.jit
def softmax(y, x, columns, BLOCK: tl.constexpr):
    """One program takes one row, so BLOCK must be at least `columns`."""
    column = tl.arange(0, BLOCK)
    place = tl.program_id(0).to(tl.int64) * columns + column
    row = tl.load(x + place, mask=column < columns, other=float("-inf")).to(tl.float32)
    powers = tl.exp(row - tl.max(row))
    tl.store(y + place, powers / tl.sum(powers), mask=column < columns)


def main():
    import torch

    x = torch.randn(4096, 1000)  # on the CPU: this process never opens the GPU
    rows, columns = x.shape
    block = triton.next_power_of_2(columns)

    with gpud.private() as gpu:
        kernel = gpu.kernel(softmax)
        y = kernel[(rows,)](gpud.out_like(x), x, columns, BLOCK=block)
        torch.testing.assert_close(y, torch.softmax(x, dim=1))
        print("agrees with PyTorch")

        for warps in (1, 2, 4, 8):
            job = kernel.job(y, x, columns, BLOCK=block, num_warps=warps, grid=rows, time=True)
            print(f"num_warps={warps}: {gpu.run(job).steps[0]['time_us']['median']:.1f} us")


if __name__ == "__main__":
    main()
