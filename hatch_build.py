"""Marks the package as typed, and makes the top-level layers importable as `qopt.<layer>` in editable installs."""

import compileall
from contextlib import suppress
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class LinkLayers(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version != "editable":
            build_data["force_include"][str(Path(self.root, "py.typed"))] = "py.typed"
            return
        package = Path(self.root, ".editable", "qopt")
        package.mkdir(parents=True, exist_ok=True)
        # Python follows __path__, so tracebacks and breakpoints use the real files.
        (package / "__init__.py").write_text(f"__path__ = [{self.root!r}]\n", encoding="utf-8")
        (package / "py.typed").touch()
        # Type checkers ignore __path__ and follow the links, which Windows may refuse to make.
        for stale in filter(Path.is_symlink, package.iterdir()):
            stale.unlink()
        for layer in self.build_config.target_config["only-include"]:
            # An install from a wheel is compiled too. Without that, a read-only checkout starts twice as slowly.
            compileall.compile_dir(Path(self.root, layer), quiet=2)
            with suppress(OSError):
                (package / layer).symlink_to(Path("../..", layer), target_is_directory=True)
