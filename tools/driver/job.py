"""One run of `qopt`."""

import re
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect
from xdsl.passes import ModulePass

from qopt.api.opt import apply_pass, to_text, verify_after
from qopt.dialects.context import make_context
from qopt.dialects.errors import QoptError, suggestion
from qopt.formats import files
from qopt.passes.pipeline import make_pass, parse_pipeline
from qopt.passes.registry import Registry
from qopt.tools import console
from qopt.tools.driver.flags import SWITCHES, VALUED, VERIFY_SEMANTICS, Flags, PassFlag

_SEPARATOR = "// -----"


class Job:
    def __init__(self, flags: Flags) -> None:
        self.flags, self.switches = flags, flags.switches
        self.name = files.display_name(flags.input)
        self.style = {
            "generic": "mlir-print-op-generic" in flags.switches,
            "debuginfo": "mlir-print-debuginfo" in flags.switches,
        }
        self.registry, self.context = Registry(), make_context()
        self.seconds: dict[str, float] = defaultdict(float)
        self.failed = False

    def run(self) -> int:
        for path in self.flags.loads:
            self._load(path)
        if self.switches & {"help", "version"}:
            from qopt.tools.driver.help import help_text, version_text

            print(help_text(self.registry) if "help" in self.switches else version_text())
            return 0
        passes = [step for flag in self.flags.passes for step in self._passes_of(flag)]
        if any(not type(step).__module__.startswith("qopt.") for step in passes):
            console.keep_teardown()
        files.check_extension(self.flags.output)
        # Each part is handed over, not lent, so that a large text is freed once it is parsed.
        parts, modules = self._read_parts(), []
        while parts:
            modules.append(self._process(parts, passes))
        if not self.failed or (self.flags.output == files.STANDARD_STREAM and len(modules) > 1):
            with self._timed("Output"):
                self._write(modules)
        if "mlir-timing" in self.switches:
            self._report_times()
        return int(self.failed)

    def _load(self, path: str) -> None:
        for value in vars(self.registry.load(path)).values():
            if isinstance(value, Dialect) and value.name not in self.context.registered_dialect_names:
                self.context.load_dialect(value)

    def _passes_of(self, flag: PassFlag) -> list[ModulePass]:
        if flag.name is None:
            return parse_pipeline(self.registry, flag.text)
        try:
            self.registry.find(flag.name)
        except QoptError as error:
            names = self.registry.names()
            if flag.name in names:
                raise
            hint = suggestion(flag.name, [*names, *SWITCHES, *VALUED, VERIFY_SEMANTICS], "-") or "; --help lists them"
            raise QoptError(f"unknown pass or flag '-{flag.name}'{hint}") from error
        return [make_pass(self.registry, flag.name, flag.text)]

    def _read_parts(self) -> list[tuple[str | memoryview, int]]:
        """The inputs and the lines that they start on, last first."""
        with self._timed("Parser"):
            source = files.read_source(self.flags.input)
        if not isinstance(source, str) and self.flags.output != files.STANDARD_STREAM:
            # A model's tensor names are its locations, and a file must lose nothing.
            self.style["debuginfo"] = True
        if "split-input-file" not in self.switches or not isinstance(source, str):
            return [(source, 1)]
        parts, line = [], 1
        for text in re.split(rf"(?m)^[ \t]*{_SEPARATOR}(?!-).*$", source):
            parts.append((text, line))
            line += text.count("\n")
        if len(parts) > 1 and files.is_model_path(self.flags.output):
            raise QoptError(f"a model holds one module, but -split-input-file found {len(parts)}", place=self.name)
        return parts[::-1]

    def _process(self, parts: list[tuple[str | memoryview, int]], passes: list[ModulePass]) -> ModuleOp | None:
        """Takes the next part through the passes. Gives nothing if that ends in an error, expected or not."""
        expected = None
        if "verify-diagnostics" in self.switches:
            from qopt.tools.driver.expectations import Expectations

            source, first_line = parts[-1]
            expected = Expectations(source if isinstance(source, str) else "", self.name, first_line)
        module, problems = None, []
        try:
            module = self._transform(parts, passes)
        except QoptError as error:
            error.place = error.place or self.name
            problems.append(error.diagnostic)
        for problem in expected.finish(problems) if expected else problems:
            self.failed = True
            print(problem, file=sys.stderr)
        return module

    def _transform(self, parts: list[tuple[str | memoryview, int]], passes: list[ModulePass]) -> ModuleOp:
        with self._timed("Parser"):
            source, first_line = parts.pop()
            module = files.to_module(source, self.name, self.context, first_line)
            del source
        semantics = None
        if self.flags.semantics:
            from qopt.passes.simulation.semantics import SemanticsCheck

            semantics = SemanticsCheck(module, *self.flags.semantics)
        verify_each = "verify-each" in self.switches or semantics is not None
        for count, step in enumerate(passes, 1):
            self._dump("Before", step, module)
            with self._timed(f"{count}. {step.name}"):
                apply_pass(step, self.context, module)
            self._dump("After", step, module)
            if verify_each or count == len(passes):
                with self._timed("Verifier"):
                    verify_after(module, [step] if verify_each else passes)
            if semantics:
                with self._timed("Semantics"):
                    semantics.check(step, module)
        return module

    def _dump(self, when: str, step: ModulePass, module: ModuleOp) -> None:
        if f"mlir-print-ir-{when.lower()}-all" in self.switches:
            title = f"// -----// IR Dump {when} {type(step).__name__} ({step.name}) //----- //"
            print(title, to_text(module, **self.style), sep="\n", file=sys.stderr)

    def _write(self, modules: list[ModuleOp | None]) -> None:
        if not any(modules) and self.flags.output != files.STANDARD_STREAM:
            return
        outputs: list[Iterable[files.Buffer]] = []
        for position, module in enumerate(modules):
            if position:
                outputs.append([f"\n{_SEPARATOR}\n".encode()])
            if module:
                outputs.append(files.serialize(module, self.flags.output, **self.style))
        files.write(self.flags.output, chain.from_iterable(outputs))

    @contextmanager
    def _timed(self, step: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[step] += time.perf_counter() - start

    def _report_times(self) -> None:
        total, rule = sum(self.seconds.values()), f"==={'-' * 73}==="
        lines = [rule, "... Execution time report ...".center(79).rstrip(), rule]
        lines += [f"  Total Execution Time: {total:.4f} seconds", "", "  ----Wall Time----  ----Name----"]
        for step, seconds in (*self.seconds.items(), ("Total", total)):
            lines.append(f"  {seconds:8.4f} ({seconds / total:6.1%})  {step}")
        print(*lines, sep="\n", file=sys.stderr)
