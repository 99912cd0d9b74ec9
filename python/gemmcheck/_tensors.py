"""PyTorch tensors and NumPy arrays, to and from raw bits with a dtype's name."""

import importlib
import sys
from typing import Any

import numpy as np

# A torch.Tensor or a numpy.ndarray. Neither PyTorch nor ml_dtypes need be installed.
Array = Any
Raw = tuple[Any, str]

_FRAMEWORK_NAMES = {
    "f64": "float64",
    "f32": "float32",
    "tf32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "e4m3fnuz": "float8_e4m3fnuz",
    "e5m2fnuz": "float8_e5m2fnuz",
    "e2m3": "float6_e2m3fn",
    "e3m2": "float6_e3m2fn",
    "e2m1": "float4_e2m1fn_x2",
    "e8m0": "float8_e8m0fnu",
    "i8": "int8",
    "u8": "uint8",
    "i32": "int32",
}


def is_torch(array: Array) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


def integers_as_wide_as(tensor: Array) -> Any:
    torch = sys.modules["torch"]
    return {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[tensor.element_size()]


def to_raw(array: Array) -> Raw:
    if is_torch(array):
        tensor = array.detach().cpu()
        bits, name = tensor.view(integers_as_wide_as(tensor)).numpy(), str(tensor.dtype).removeprefix("torch.")
    else:
        array = np.asarray(array)
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder())
        bits, name = array.view(f"i{array.itemsize}"), array.dtype.name
    is_matrix_by_columns = bits.ndim == 2 and bits.flags.f_contiguous and not name.endswith("_x2")
    return bits if bits.flags.c_contiguous or is_matrix_by_columns else np.ascontiguousarray(bits), name


def from_raw(raw: Raw, as_torch: bool, device: Any = "cpu") -> Array:
    """A dtype that the framework lacks stays as integers that hold its codes."""
    bits, dtype = raw
    name = _FRAMEWORK_NAMES[dtype]
    if as_torch:
        torch = importlib.import_module("torch")
        tensor = torch.from_numpy(bits) if isinstance(bits, np.ndarray) else torch.from_dlpack(bits)
        return tensor.view(getattr(torch, name, tensor.dtype)).to(device)
    if hasattr(np, name):
        return bits.view(name)
    return bits.view(getattr(importlib.import_module("ml_dtypes"), name, bits.dtype))


def from_raw_like(raw: Raw, example: Array) -> Array:
    return from_raw(raw, True, example.device) if is_torch(example) else from_raw(raw, False)
