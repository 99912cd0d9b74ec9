import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GEMMCHECK_BUILD", ROOT / "build"))
PROGRAM = BUILD / "bin" / "gemmcheck"
MISBEHAVING = str(BUILD / "lib" / "gemmcheck" / "tests" / "misbehaving.so")


def run(*arguments, status=0, **options):
    """Returns all that the program printed, once it has ended with `status`."""
    done = subprocess.run([PROGRAM, *map(str, arguments)], capture_output=True, text=True, errors="replace", **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def results(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
