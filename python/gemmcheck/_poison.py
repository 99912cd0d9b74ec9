"""Keeps an old answer in reused memory from passing as a new one."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from gemmcheck._tensors import integers_as_wide_as

_ALLOCATORS = {
    torch.empty,
    torch.empty_like,
    torch.empty_strided,
    torch.Tensor.new_empty,
    torch.Tensor.new_empty_strided,
}


def poison(tensor: torch.Tensor) -> None:
    """All bits set is NaN in every float format that has one. A broadcast tensor cannot be filled."""
    if all(stride > 0 or size <= 1 for size, stride in zip(tensor.shape, tensor.stride(), strict=True)):
        tensor.view(integers_as_wide_as(tensor.dtype)).fill_(255 if tensor.element_size() == 1 else -1)


class PoisonedAllocations(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in _ALLOCATORS and result.element_size() <= 8:
            poison(result.detach())
        return result
