"""PyTorch functions as backends: gemmcheck check --backend py:torch_kernels.py:addmm"""

import torch

import gemmcheck


@gemmcheck.backend("a=f32,bf16 a.order=row,col b.order=row,col")
def addmm(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, alpha: float, beta: float) -> torch.Tensor:
    return torch.addmm(c, a, b.T, alpha=alpha, beta=beta)


@gemmcheck.backend(
    "a=e4m3 d=bf16,f32 a.scale=1x128 a.scale.order=col b.scale=128x128",
    multiples={"m": 16, "n": 128, "k": 512},
    device="cuda",
)
def scaled_mm(a: torch.Tensor, b: torch.Tensor, a_scale: torch.Tensor, b_scale: torch.Tensor, d: torch.Tensor) -> None:
    d.copy_(torch._scaled_mm(a, b.T, a_scale, b_scale.T, out_dtype=d.dtype))
