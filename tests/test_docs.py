"""The manual's examples run, and its generated pages are up to date.

A page's `sh` and `python` blocks run in order, in one folder. A block with a `title` is saved as that file. A `console`
block installs something or shows output, so it is not run, except for what follows `pip install . &&`.
"""

import os
import re
import runpy
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)
INSTALL = re.compile(r"```console\n.*pip install \. &&")
RUNNERS = {"sh": ["bash", "-eo", "pipefail", "-c"], "python": [sys.executable, "-c"]}


def blocks(page):
    found = BLOCK.findall(INSTALL.sub("```sh\n", page.read_text(encoding="utf-8")))
    return [(kind, title, text) for kind, title, text in found if title or kind in RUNNERS or "// RUN:" in text]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copy(ROOT / "lit.cfg.py", tmp_path)
    environment = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    for kind, title, text in blocks(page):
        if title or kind not in RUNNERS:
            (tmp_path / (title or "example.mlir")).write_text(text, encoding="utf-8")
        if not title:
            command = [*RUNNERS[kind], text] if kind in RUNNERS else [*RUNNERS["sh"], "lit -v example.mlir"]
            run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
            assert run.returncode == 0, text + run.stdout + run.stderr


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)", page.read_text(encoding="utf-8"))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_generated_pages_are_up_to_date():
    for path, text in runpy.run_path(str(ROOT / "docs" / "generate.py"))["pages"]().items():
        assert path.read_text(encoding="utf-8") == text, "run python docs/generate.py"
