"""What people write today in PyTorch, and the same functions as kernels for `gemmcheck check`."""

from typing import Any

import torch

import gemmcheck

_LAYOUTS = "a.order=* a.pad=* b.pad=* batch=*"


def dequantized(values: Any, scale: Any, dtype: Any) -> Any:
    wide = values.to(dtype)
    if scale is None:
        return wide
    rows, cols = values.shape[-2:]
    if cols % 128 == 0 and wide.is_contiguous() and values.ndim == 2 and scale.shape[0] in (rows, rows / 128):
        blocks = wide.view(scale.shape[0], -1, cols // 128, 128) * scale.to(dtype)[:, None, :, None]
        return blocks.view(rows, cols)
    tall = scale.to(dtype).repeat_interleave(1 if scale.shape[-2] == rows else 128, -2)[..., :rows, :]
    return wide * tall.repeat_interleave(128, -1)[..., :cols]


def gemm(a: Any, b: Any, a_scale: Any = None, b_scale: Any = None, dtype: Any = torch.float64) -> Any:
    """Convert and scale to f64, multiply, cast."""
    product = dequantized(a, a_scale, dtype) @ dequantized(b, b_scale, dtype).mT
    return product.to(torch.bfloat16 if a.element_size() == 1 else a.dtype)


def quantize(x: Any) -> tuple[Any, Any]:
    cols = x.shape[-1]
    padded = x.float() if cols % 128 == 0 else torch.nn.functional.pad(x.float(), (0, -cols % 128))
    blocks = padded.unflatten(-1, (-1, 128))
    scale = blocks.abs().amax(-1, keepdim=True).clamp(min=1e-10) / 448
    return (blocks / scale).to(torch.float8_e4m3fn).flatten(-2)[..., :cols], scale.squeeze(-1)


def convert(x: Any) -> Any:
    return x.to(torch.float8_e4m3fn, memory_format=torch.contiguous_format)


def assert_close(actual: Any, expected: Any) -> None:
    """PyTorch takes no tolerance for FP8, and compares it exactly."""
    slack = 0 if actual.element_size() == 1 else 10
    torch.testing.assert_close(actual, expected, rtol=slack, atol=slack)


@gemmcheck.backend(f"a=bf16,f32 {_LAYOUTS}", f"a=e4m3 a.scale=1x128 b.scale=128x128 {_LAYOUTS}")
def gemm_kernel(a: Any, b: Any, a_scale: Any = None, b_scale: Any = None) -> Any:
    return gemm(a, b, a_scale, b_scale, torch.float32)


@gemmcheck.backend("quantize x=bf16 q=e4m3 scale=1x128 recipe=vllm x.order=* x.pad=* batch=*")
def quantize_kernel(x: Any) -> tuple[Any, Any]:
    return quantize(x)


@gemmcheck.backend("convert x=f32 q=e4m3 x.order=* x.pad=* batch=*")
def convert_kernel(x: Any) -> Any:
    return convert(x)


@gemmcheck.backend("fill d=bf16 value=* d.order=* d.pad=* batch=*")
def fill_kernel(d: Any, value: float) -> None:
    d.fill_(value)
