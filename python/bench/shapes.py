"""Every operation through every interface, on shapes that nothing was tuned for, beside PyTorch."""

import contextlib
import ctypes
import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import peers
import safetensors.torch
import torch
from timing import Work, least_time

import gemmcheck

Tensors = dict[str, Any]

PRODUCT_SHAPES = {
    "tiny": "m=7 n=9 k=33",
    "skinny": "m=3 n=5000 k=3001",
    "deep": "m=30 n=20 k=100003",
    "shallow": "m=3000 n=2500 k=17",
    "ragged": "m=777 n=1001 k=555",
    "strided": "m=900 n=1100 k=700 a.order=col a.pad=3 b.pad=3",
    "batched": "batch=300 m=33 n=47 k=129",
    "large": "m=2500 n=1900 k=2300",
}
MATRIX_SHAPES = {
    "tiny": "rows=7 cols=33",
    "skinny": "rows=100003 cols=3",
    "ragged": "rows=777 cols=1001",
    "strided": "rows=900 cols=1100 {0}.order=col {0}.pad=3",
    "batched": "batch=300 rows=33 cols=129",
    "large": "rows=5000 cols=6001",
}


@dataclass(frozen=True)
class Operation:
    name: str
    words: str
    shapes: dict[str, str]
    outputs: tuple[str, ...]
    peer: Callable[..., Any]
    kernel: gemmcheck.Backend
    reference: Callable[..., Any] | None = None
    verdict: Callable[..., Any] | None = None


def product(name: str, words: str) -> Operation:
    return Operation(
        name,
        f"gemm {words}",
        PRODUCT_SHAPES,
        ("d",),
        peers.gemm,
        peers.gemm_kernel,
        gemmcheck.gemm,
        gemmcheck.assert_gemm,
    )


def matrix_shapes(tensor: str) -> dict[str, str]:
    return {name: words.format(tensor) for name, words in MATRIX_SHAPES.items()}


OPERATIONS = (
    product("FP8", "a=e4m3 a.scale=1x128 b.scale=128x128"),
    product("bf16", "a=bf16"),
    product("f32", "a=f32"),
    Operation(
        "quantize",
        "quantize x=bf16 q=e4m3 recipe=vllm",
        matrix_shapes("x"),
        ("q", "scale"),
        peers.quantize,
        peers.quantize_kernel,
        partial(gemmcheck.quantize, recipe="vllm"),
        partial(gemmcheck.assert_quantize, recipe="vllm", case="scale=1x128"),
    ),
    Operation(
        "convert",
        "convert x=f32 q=e4m3 data=normal",
        matrix_shapes("x"),
        ("q",),
        peers.convert,
        peers.convert_kernel,
        partial(gemmcheck.convert, dtype="e4m3"),
    ),
    Operation("fill", "fill d=bf16 value=1.5", matrix_shapes("d"), ("d",), torch.full, peers.fill_kernel),
)


def laid_out(tensor: Any, name: str, words: dict[str, str]) -> Any:
    if f"{name}.pad" not in words:
        return tensor
    lines = tensor.mT if words.get(f"{name}.order") == "col" else tensor
    padded = torch.empty(lines.shape[0], lines.shape[1] + int(words[f"{name}.pad"]), dtype=tensor.dtype)
    view = padded[:, : lines.shape[1]].copy_(lines)
    return view if lines is tensor else view.mT


def as_tuple(outputs: Any) -> tuple[Any, ...]:
    return outputs if isinstance(outputs, tuple) else (outputs,)


class Row:
    """One case, and what PyTorch does in place of each of our interfaces."""

    def __init__(self, operation: Operation, shape: str, folder: Path) -> None:
        self.operation = operation
        self.line = f"{operation.words} {operation.shapes[shape]}"
        self.dump = folder / "dump.safetensors"
        self.golden = folder / "golden.safetensors"
        self.words = dict(word.split("=") for word in self.line.split()[1:])
        self.inputs = {name: laid_out(each, name, self.words) for name, each in gemmcheck.inputs(self.line).items()}
        self.outputs = self.kernel(self.inputs)
        self.save(self.inputs, self.outputs, self.dump)

    def reference(self, inputs: Tensors) -> tuple[Any, ...]:
        if inputs:
            return as_tuple(self.operation.peer(**inputs))
        sizes = [int(self.words[key]) for key in ("batch", "rows", "cols") if key in self.words]
        return (torch.full(sizes, float(self.words["value"]), dtype=torch.bfloat16),)

    def kernel(self, inputs: Tensors) -> tuple[Any, ...]:
        return as_tuple(self.operation.kernel(**inputs)) if inputs else self.reference(inputs)

    def verdict(self, inputs: Tensors, outputs: tuple[Any, ...]) -> None:
        for actual, expected in zip(outputs, self.reference(inputs), strict=True):
            peers.assert_close(actual, expected)

    def random_inputs(self) -> Tensors:
        return {name: torch.randn(each.shape).to(each.dtype) for name, each in self.inputs.items()}

    def save(self, inputs: Tensors, outputs: tuple[Any, ...], path: Path) -> None:
        tensors = inputs | dict(zip(self.operation.outputs, outputs, strict=True))
        safetensors.torch.save_file({name: each.contiguous() for name, each in tensors.items()}, path)

    def write_golden(self) -> None:
        inputs = self.random_inputs()
        self.save(inputs, self.reference(inputs), self.golden)

        # As `golden` does, so that a crash cannot leave half a file.
        with self.golden.open("rb") as file:
            os.fsync(file.fileno())

    def verify(self) -> None:
        tensors = safetensors.torch.load_file(self.dump)
        outputs = tuple(tensors.pop(name) for name in self.operation.outputs)
        self.verdict(tensors, outputs)

    def check(self) -> None:
        inputs = self.random_inputs()
        self.verdict(inputs, self.kernel(inputs))


@contextlib.contextmanager
def library_calls(row: Row) -> Iterator[dict[str, Work]]:
    library = ctypes.CDLL(str(Path(gemmcheck.__file__).parent.parent / "liblibrary_calls.so"))
    library.prepare(row.line.encode(), bytes(row.dump), bytes(row.golden))
    yield {name: getattr(library, name) for name in ("reference", "verdict", "golden", "verify")}
    library.release()


def check_seconds(row: Row, peer_seconds: float) -> float:
    """The least that `gemmcheck check` reports for the case, from its line to its verdict."""
    repeats = max(3, min(300, int(0.2 / peer_seconds)))
    results = gemmcheck.check(row.operation.kernel, *[row.line] * repeats)
    return float(min(result["seconds"] for result in results))


def ratios(row: Row) -> list[float | None]:
    operation = row.operation
    timed = partial(least_time, seconds=0.1, pause=0.02)

    def against(peer: Work, *ours: Work | None) -> list[float | None]:
        before = timed(peer)
        seconds = [timed(work) if work else None for work in ours]
        peer_seconds = min(before, timed(peer))
        return [peer_seconds / each if each else None for each in seconds]

    in_python = partial(operation.reference, **row.inputs) if operation.reference else None
    judged_in_python = partial(operation.verdict, *row.outputs, **row.inputs) if operation.verdict else None
    with library_calls(row) as calls:
        figures = [
            *against(partial(row.reference, row.inputs), calls["reference"], in_python),
            *against(row.write_golden, calls["golden"]),
            *against(partial(row.verdict, row.inputs, row.outputs), calls["verdict"], judged_in_python),
            *against(row.verify, calls["verify"]),
        ]
    peer_seconds = timed(row.check)
    return [*figures, peer_seconds / check_seconds(row, peer_seconds)]


def shapes(filters: list[str]) -> None:
    print("\n| Case | Reference in C++ | In Python | `golden` | Verdict in C++ | In Python | `verify` | `check` |")
    print("|---|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for operation in OPERATIONS:
            for shape in operation.shapes:
                if any(word not in (operation.name, shape) for word in filters):
                    continue
                cells = [f"{each:.3g}" if each else "" for each in ratios(Row(operation, shape, Path(folder)))]
                print(f"| {operation.name}, {shape} | {' | '.join(cells)} |", flush=True)
