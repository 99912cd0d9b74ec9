"""A blockwise FP8 kernel in Triton: gemmcheck check --backend py:triton_fp8.py:blockwise_fp8"""

import torch
import triton
import triton.language as tl

import gemmcheck


@triton.jit  # type: ignore[untyped-decorator]
def kernel(
    a: tl.tensor,
    b: tl.tensor,
    a_scale: tl.tensor,
    b_scale: tl.tensor,
    d: tl.tensor,
    m: int,
    n: tl.constexpr,
    k: tl.constexpr,
) -> None:
    rows = tl.program_id(0).to(tl.int64) * 64 + tl.arange(0, 64)
    cols = tl.program_id(1).to(tl.int64) * 128 + tl.arange(0, 128)
    blocks = tl.cdiv(k, 128)
    total = tl.zeros((64, 128), tl.float32)
    for block in range(blocks):
        steps = block * 128 + tl.arange(0, 128)
        left = tl.load(a + rows[:, None] * k + steps, (rows[:, None] < m) & (steps < k), 0.0)
        right = tl.load(b + cols[:, None] * k + steps, (cols[:, None] < n) & (steps < k), 0.0)
        row_scales = tl.load(a_scale + rows * blocks + block, rows < m)
        scale = tl.load(b_scale + tl.program_id(1) * blocks + block)
        total += tl.dot(left, right.T) * (row_scales * scale)[:, None]
    tl.store(d + rows[:, None] * n + cols, total, (rows[:, None] < m) & (cols < n))


@gemmcheck.backend("a=e4m3 d=bf16 a.scale=1x128 b.scale=128x128", multiples={"k": 16}, device="cuda", recompiles="n k")
def blockwise_fp8(a: torch.Tensor, b: torch.Tensor, a_scale: torch.Tensor, b_scale: torch.Tensor) -> torch.Tensor:
    (m, k), n = a.shape, b.shape[0]
    d = a.new_empty((m, n), dtype=torch.bfloat16)
    kernel[triton.cdiv(m, 64), triton.cdiv(n, 128)](a, b, a_scale, b_scale, d, m, n, k)
    return d
