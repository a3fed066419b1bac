"""Fits a candidate to its device. That changes no value but for rounding, so the search does without it."""

from functools import cached_property

from xdsl.dialects.builtin import ModuleOp

from qopt.dialects.context import make_context
from qopt.formats.flatbuffer import export_model, read_model
from qopt.passes.analysis.graph import Copy
from qopt.passes.devices.drop_initializer import DropInitializerPass
from qopt.passes.devices.estimates import estimate
from qopt.passes.devices.fit_to_device import FitToDevicePass
from qopt.search.summary import OnStage
from qopt.targets import Estimate, Target
from qopt.targets.target import Compiled


class Finished:
    """A model as it is to be written."""

    def __init__(
        self, integer: ModuleOp, target: Target, compact: bool = False, on_stage: OnStage | None = None
    ) -> None:
        self.module, self.compact, self._target = Copy.of(integer).module, compact, target
        context, runnable = make_context(), None
        for step in FitToDevicePass(target.name, compact).passes():
            if isinstance(step, DropInitializerPass):
                runnable = bytes(export_model(self.module))
            step.apply(context, self.module)
            if on_stage:
                on_stage(step.name, self.module)
        self.model = bytes(export_model(self.module))
        self.runnable = runnable or self.model
        """The same, with the initializer that LiteRT needs."""

    @cached_property
    def estimates(self) -> list[Estimate]:
        """The vendor's compiler knows best, where there is one."""
        if self._compiled and self._compiled.estimate:
            return [self._compiled.estimate]
        return estimate(self.written, len(self.model), self._target)

    @cached_property
    def written(self) -> ModuleOp:
        """The file, read back: it may have operators that the IR has not."""
        return read_model(self.model)

    @property
    def notes(self) -> list[str]:
        notes = list(self._compiled.notes) if self._compiled else []
        if self.runnable != self.model:
            notes.append(
                "the model has no initializer, so run `qopt -initialize-variables` before you run it in LiteRT itself"
            )
        return notes

    @cached_property
    def _compiled(self) -> Compiled | None:
        return self._target.compiler(self.model) if self._target.compiler else None
