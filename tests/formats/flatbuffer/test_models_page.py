"""The examples in docs/models.md."""

import re
import shlex
import shutil
from pathlib import Path

from qopt.tools import opt

ROOT = Path(__file__).parents[3]


def test_examples_run(tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "models.md").read_text()
    commands, script = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    assert {opt.run(shlex.split(command)[1:]) for command in commands.splitlines()} == {0}
    assert Path("model.circle").read_bytes()[4:8] == b"CIR0"
    exec(script, {})
    assert capsys.readouterr().out.startswith("['")
