from pathlib import Path

import pytest

from qopt.api import load, parse, run_passes, to_text
from qopt.dialects.errors import QoptError
from qopt.passes.cleanup.cse import CsePass

ROOT = Path(__file__).parents[2]


def test_passes_are_given_as_text_or_as_objects():
    as_text = run_passes(load(ROOT / "examples" / "streaming.mlir"), "tfl-prepare-quantize{quantize-signed},cse")
    mixed = run_passes(load(ROOT / "examples" / "streaming.mlir"), ["prepare-quantize{quantize-signed=1}", CsePass()])
    assert to_text(as_text) == to_text(mixed)
    assert "!quant.uniform<i8" in to_text(mixed)


def test_an_error_gives_its_place():
    with pytest.raises(QoptError, match=r"^mine:2:1: 'quantfork.stats' op takes one operand"):
        parse('\n"quantfork.stats"() : () -> ()', "mine")
