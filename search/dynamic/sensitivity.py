"""What rounding each matrix costs the model's results.

One stage at a time has its matrices rounded, and that error is followed through the float stages after it. Its cost is
shared among the stage's matrices by how far each alone moves what the stage gives.
"""

import os
from collections.abc import Mapping
from functools import partial
from itertools import accumulate
from typing import NamedTuple, cast

import numpy as np
from xdsl.dialects.builtin import f32
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from qopt.dialects.context import make_context
from qopt.dialects.tensors import tensor_type
from qopt.dialects.tfl import interface
from qopt.formats.files import save_in
from qopt.passes.analysis.matrices import Matrix
from qopt.passes.quantize import QuantizePass
from qopt.passes.staging.job import DrivenJob
from qopt.passes.staging.stages import Stage, Stages
from qopt.passes.staging.sweep import in_turn
from qopt.passes.support import edit
from qopt.passes.support.builder import traced_after
from qopt.runtime.objective import Objective
from qopt.runtime.playback import Values
from qopt.runtime.ports import ADDED_PREFIX
from qopt.runtime.probing import Bench, Probe
from qopt.runtime.progress import Progress
from qopt.runtime.scripts import Script
from qopt.runtime.workers import Pending, Workers, wait_all
from qopt.search.dynamic.rewriting import store_weights
from qopt.search.dynamic.rounding import Group

_GLANCED_RESULTS, _PROBES_AT_ONCE = 4, 16


class _Prepared(NamedTuple):
    matrices: list[Matrix]
    gates: list[str]
    plain: Bench
    gated: Bench


class Sensitivity:
    """Runs the scripts of `job` until they have given so many `results` in all."""

    def __init__(self, stages: Stages, job: DrivenJob, objective: Objective, results: int, workers: Workers) -> None:
        self._stages, self._job, self._objective, self._workers = stages, job, objective, workers
        self._scripts = [_cut(script, job, results // len(job.scripts)) for script in job.scripts]
        self._exact: list[Values] = [{} for _ in job.scripts]
        self._probes: list[Probe] = []
        """For each stage so far, what its error has become."""
        self._losses = np.zeros(len(stages))
        self._shares: list[dict[Matrix, float]] = []

    def costs(
        self, groups: list[Group], constants: Mapping[Matrix, Operation], progress: Progress
    ) -> dict[Matrix, float]:
        """A matrix that the scripts never use costs nothing."""
        progress.start("weighing layers", len(self._stages) ** 2)
        in_turn(len(self._stages), partial(self._prepare, groups, constants), partial(self._start, progress))
        stages = list(zip(self._losses, self._shares, strict=True))
        return {matrix: sum(loss * shares.get(matrix, 0) for loss, shares in stages) for matrix in constants}

    def _prepare(self, groups: list[Group], constants: Mapping[Matrix, Operation], number: int) -> _Prepared:
        stage = self._stages.extract(number)
        matrices = [matrix for matrix in constants if number in map(self._stages.stage_of, matrix.ops)]
        scripts, folder = list(map(stage.part_of, self._scripts)), self._workers.folder
        plain = Bench(save_in(folder, stage.module), scripts, stage.handed_on, self._job.scored, self._objective)
        gates = _add_gates(stage, matrices, groups, constants)
        return _Prepared(matrices, gates, plain, plain._replace(path=save_in(folder, stage.module)))

    def _start(self, progress: Progress, prepared: _Prepared) -> Pending[None]:
        matrices, gates, plain, gated = prepared
        none, every = _switched(self._exact, gates, []), _switched(self._exact, gates, gates)
        each = [_switched(self._exact, gates, [gate]) for gate in gates]
        calls = len(_cut(self._scripts[0], self._job, _GLANCED_RESULTS))
        own = self._workers.start(gated.effects, none, [every], each, calls)
        parts = [self._probes[at : at + _PROBES_AT_ONCE] for at in range(0, len(self._probes), _PROBES_AT_ONCE)]
        earlier = [self._workers.start(plain.effects, Probe(self._exact, {}), part, [], 0) for part in parts]

        def finish() -> None:
            [exact, new], drifts = own()
            effects = [effect for found, _ in wait_all(earlier) for effect in found[1:]]
            effects.append(new)
            self._exact, self._probes = exact.carried, [Probe(effect.carried, {}) for effect in effects]
            self._losses[: len(effects)] += [effect.loss for effect in effects]
            shares = np.array(drifts) / sum(drifts) if sum(drifts) else np.ones(len(drifts))
            self._shares.append(dict(zip(matrices, shares.tolist(), strict=True)))
            os.unlink(plain.path)
            os.unlink(gated.path)
            progress.advance(2 * len(effects) - 1)

        return finish


def _cut(script: Script, job: DrivenJob, results: int) -> Script:
    """Up to the call that gives so many results."""
    counts = accumulate(job.predictions([call]) or job.is_scored([call]) for call in script)
    return script[: next((at for at, count in enumerate(counts, 1) if count >= results), None)]


def _switched(carried: list[Values], gates: list[str], on: list[str]) -> Probe:
    return Probe(carried, {gate: np.full(1, gate in on, np.float32) for gate in gates})


def _add_gates(
    stage: Stage, matrices: list[Matrix], groups: list[Group], constants: Mapping[Matrix, Operation]
) -> list[str]:
    """Runs each matrix's ops both as they are and rounded, and adds an input that says which to take."""
    names, twins = [f"{ADDED_PREFIX}gate{number}" for number in range(len(matrices))], {}
    for matrix, name in zip(matrices, names, strict=True):
        gates: dict[FuncOp, SSAValue] = {}
        for original in (op for op in matrix.ops if op.results[0] in stage.copies):
            op = edit.producer(stage.copies[original.results[0]])
            if op is None:  # An earlier stage's result.
                continue
            if (function := cast(FuncOp, op.parent_op())) not in gates:
                gates[function] = interface.add_input(function, tensor_type([1], f32), interface.Port(None, (name,)))
            uses, exact = edit.uses(op.results[0]), traced_after(op.results[0])
            twins[original] = op.clone()
            rounded = exact.trace.insert(twins[original])
            edit.redirect(uses, (exact + (rounded - exact) * exact.trace(gates[function])).value)
    store_weights(groups, constants, twins)
    QuantizePass(enable_dynamic_range_quantization=True).apply(make_context(), stage.module)
    return names
