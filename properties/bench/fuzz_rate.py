"""Cases a second of `gemmcheck fuzz`, beside a bare PyTorch loop: fuzz_rate.py PROGRAM cpu|cuda BACKEND [OPTION...]"""

import random
import re
import subprocess
import sys
import time

import torch

SECONDS = 10


def pytorch_rate(device: str) -> float:
    sides = random.Random(0)
    warm = torch.ones(8, 8, device=device)
    torch.testing.assert_close(warm @ warm, (warm.double() @ warm.double()).float())
    count, start = 0, time.perf_counter()
    while time.perf_counter() - start < SECONDS:
        m, n, k = (sides.randint(1, 64) for _ in range(3))
        a, b = torch.randn(m, k, device=device), torch.randn(k, n, device=device)
        torch.testing.assert_close(a @ b, (a.double() @ b.double()).float(), rtol=1e-4, atol=1e-4)
        count += 1
    return count / SECONDS


def gemmcheck_rate(program: str, options: list[str]) -> float:
    case = "gemm a=f32 d=f32 m=1..64 n=1..64 k=1..64 batch=1"
    command = [program, "fuzz", "--backend", *options, "--time", str(SECONDS), "--corpus", "", case]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return float(re.findall(r"(\d+) a second", output)[0])


if __name__ == "__main__":
    ours, theirs = gemmcheck_rate(sys.argv[1], sys.argv[3:]), pytorch_rate(sys.argv[2])
    print(f"gemmcheck {ours:.0f} cases/s, PyTorch {theirs:.0f} cases/s: {ours / theirs:.2f}x")
