"""Runs the lit suite, a file at a time, so that `pytest` covers everything."""

import subprocess
import sys
from pathlib import Path

import pytest

SUITE = Path(__file__).parent / "lit"


@pytest.mark.parametrize("file", sorted(SUITE.rglob("*.mlir")), ids=lambda file: str(file.relative_to(SUITE)))
def test_lit(file):
    lit = [sys.executable, "-c", "from lit.main import main; main()"]
    run = subprocess.run([*lit, "--verbose", "--workers=1", file], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
