"""Text that qopt 0.1.0 wrote, from the project's examples, still opens and means the same."""

from pathlib import Path

import pytest

from qopt.api import load, to_text


@pytest.mark.parametrize("file", sorted(Path(__file__).with_name("released").iterdir()), ids=lambda file: file.name)
def test_it_prints_as_it_was_written(file):
    text = file.read_text(encoding="utf-8")
    assert to_text(load(file), generic='"func.func"' in text, debuginfo="loc(" in text).strip() == text.strip()
