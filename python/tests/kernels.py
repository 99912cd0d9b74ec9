"""Backends for test_package.py."""

import numpy as np
import torch

import gemmcheck


@gemmcheck.backend("a=f32,f64 a.order=row,col b.pad=* batch=*", framework="numpy")
def fills(a, b, d):
    with np.errstate(all="ignore"):
        d[...] = a @ b.swapaxes(-1, -2)


@gemmcheck.backend("a=e4m3 d=bf16,f32 a.scale=1x128 b.scale=128x128", multiples={"n": 128, "k": 128}, recompiles="n k")
def blockwise(a, b, a_scale, b_scale, d):
    left = a.float() * a_scale.repeat_interleave(128, 1)
    d.copy_(left @ (b.float() * b_scale.repeat_interleave(128, 0).repeat_interleave(128, 1)).T)


@gemmcheck.backend("quantize x=bf16 q=e4m3 scale=1x128 recipe=vllm", multiples={"cols": 128})
def quantizes(x):
    blocks = x.float().view(x.shape[0], -1, 128)
    scale = blocks.abs().amax(-1).clamp(min=1e-10) / 448
    return (blocks / scale[..., None]).view(x.shape).to(torch.float8_e4m3fn), scale


@gemmcheck.backend("a=f32")
def forgets_a_row(a, b):
    d = torch.empty(a.shape[0], b.shape[0])
    d[:5] = a[:5] @ b.T
    return d


@gemmcheck.backend("a=f32")
def raises(a, b):
    if a.shape[0] > 2:
        raise RuntimeError("too tall")
    return a @ b.T


@gemmcheck.backend("a=f32")
def reads_past_the_end(a, b):
    import ctypes

    ctypes.string_at(a.data_ptr() + 4 * a.numel(), 64)
    return a @ b.T
