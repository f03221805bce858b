"""The compiled trainer's Python side: write the programs, then call the kernels."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optikit.core.adam import ADAM_BETAS, bias_corrections
from optikit.data.samples import FederatedData
from optikit.federated.models.layers import built_in_cost, initial_weights
from optikit.federated.settings import LocalTraining, ModelSettings
from optikit.federated.trainers.base import Floats, Routes
from optikit.federated.trainers.batches import Batches
from optikit.federated.trainers.compiled import formulas, kernels
from optikit.federated.trainers.compiled.passes import PassWriter, write_passes
from optikit.federated.trainers.compiled.program import Matrix, Program
from optikit.federated.trainers.compiled.vectors import LANES

_ROWS_PER_PASS = 16
_MULTIPLY_ADDS_PER_CALL = 500_000_000  # compiled code cannot feel Ctrl-C, so a call is a fraction of a second


class CompiledTrainer:
    def __init__(self, model: ModelSettings, training: LocalTraining, data: FederatedData, seed: int) -> None:
        batch_size = min(training.batch_size, max(map(len, data.client_rows)))
        self._network = network = PassWriter(
            model, data.input_shape, data.outputs, _rows_per_pass(batch_size)
        )
        outputs, output_gradient = write_passes(network, model.kind)
        self._training, self._outputs = training, data.outputs
        self._inputs, self._targets = _flat(data.train.inputs), _flat(data.train.targets)

        scalars = [network.memory.constant(0.0), network.memory.constant(0.0)]  # see `_step_scalars`
        corrections = network.memory.matrix(2, network.weights.columns)  # and a mask of the real weights
        programs = [network.forward, network.backward, *_optimizer(network, training, corrections, *scalars)]
        lines = [program.assemble() for program in programs]
        self._program, self._memory = np.concatenate(lines), network.memory.allocate()
        self._layout = kernels.layout_record(
            rows=network.rows,
            steps=network.steps,
            values=network.inputs.columns,
            inputs=network.inputs.place,
            input_stride=network.inputs.stride,
            outputs=outputs.place,
            output_gradient=output_gradient.place,
            output_stride=outputs.stride,
            output_count=outputs.columns,
            classify=data.classes is not None,
            corrections=corrections.place,
            step_scalars=scalars[0].place,
            **dict(zip(kernels.PROGRAMS, accumulate(map(len, lines), initial=0), strict=True)),
        )

        work = built_in_cost(model, data.input_shape, data.outputs).multiply_adds + 100 * network.steps
        self._samples_per_call = max(network.rows, _MULTIPLY_ADDS_PER_CALL // work)
        self._steps_per_call = max(1, self._samples_per_call // max(batch_size, _ROWS_PER_PASS))
        self.initial = self._pack(initial_weights(model, data.input_shape, data.outputs, seed))
        corrections.view(self._memory)[1, self.parameter_positions] = 1

    @cached_property
    def parameter_positions(self) -> NDArray[np.int64]:
        places = self.state_dict(np.arange(len(self.initial)))  # type: ignore[arg-type]
        return np.concatenate([places[name].ravel() for name in sorted(places)])

    @property
    def statistics_positions(self) -> NDArray[np.int64]:
        return np.empty(0, dtype=np.int64)

    def train(
        self,
        models: Floats,
        routes: Routes,
        batches: Batches,
        *,
        rate_scale: float = 1.0,
        corrections: Floats | None = None,
    ) -> Floats:
        results = np.zeros((routes.results, models.shape[1]), dtype=np.float32)
        clients, steps, _ = batches.rows.shape
        scalars = _step_scalars(self._training.learning_rate * rate_scale, self._training.optimizer, steps)
        added = results[:0] if corrections is None else np.ascontiguousarray(corrections, dtype=np.float32)
        for first in range(0, clients * steps, self._steps_per_call):
            kernels.train(
                self._memory,
                self._program,
                self._layout,
                scalars,
                self._inputs,
                self._targets,
                batches.rows,
                batches.sizes,
                batches.steps,
                added,
                self._training.clip_norm or 0.0,
                models,
                routes.source,
                results,
                routes.target,
                routes.share,
                first,
                min(first + self._steps_per_call, clients * steps),
            )
        return results

    def predict(self, weights: Floats, inputs: Floats) -> Floats:
        self._memory[: len(weights)] = weights
        outputs = np.empty((len(inputs), self._outputs), dtype=np.float32)
        for first in range(0, len(inputs), self._samples_per_call):
            part = slice(first, first + self._samples_per_call)
            kernels.predict(self._memory, self._program, self._layout, _flat(inputs[part]), outputs[part])
        return outputs

    def state_dict(self, weights: Floats) -> dict[str, NDArray[Any]]:
        gates: dict[str, list[Floats]] = {}
        for linear in self._network.linears:
            gates.setdefault(linear.layer.weight, []).append(linear.weight.view(weights).T)
            gates.setdefault(linear.layer.bias, []).append(linear.bias.view(weights)[0])
        return {name: np.ascontiguousarray(np.concatenate(parts)) for name, parts in gates.items()}

    def snapshot(self) -> dict[str, Any]:
        return {}

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        """It keeps nothing from one call to the next."""

    def _pack(self, state: dict[str, Floats]) -> Floats:
        weights = np.zeros(self._network.weights.columns, dtype=np.float32)
        for linear in self._network.linears:
            linear.weight.view(weights)[:] = state[linear.layer.weight][linear.outputs].T
            linear.bias.view(weights)[:] = state[linear.layer.bias][linear.outputs]
        return weights


def _rows_per_pass(batch_size: int) -> int:
    """Whole tiles, in passes of even size, so that few rows are stand-ins."""
    passes = -(-batch_size // _ROWS_PER_PASS)
    return 4 * -(-batch_size // (4 * passes))


def _optimizer(
    network: PassWriter, training: LocalTraining, corrections: Matrix, rate: Matrix, unbias: Matrix
) -> tuple[Program, ...]:
    """The three programs that end each step, and the one that begins each client's round."""
    regularise, correct, update, restart, memory = Program(), Program(), Program(), Program(), network.memory
    weights, gradients, zero = network.weights, network.gradients, memory.constant(0.0)

    def kept(start: Matrix) -> Matrix:
        matrix = memory.matrix(1, weights.columns)
        restart.apply(formulas.copy, [start], [matrix])
        return matrix

    if training.weight_decay:
        decay = memory.constant(training.weight_decay)
        regularise.apply(formulas.multiply_add, [decay, weights, gradients], [gradients])
    correct.apply(formulas.multiply_add, [*corrections.split(2), gradients], [gradients])
    if training.proximal_mu:
        mu = memory.constant(training.proximal_mu)
        regularise.apply(formulas.proximal, [gradients, weights, kept(weights), mu], [gradients])
    if training.optimizer == "sgd":
        update.apply(formulas.sgd, [weights, gradients, rate], [weights])
    elif training.optimizer == "momentum":
        state = [weights, kept(zero)]
        update.apply(formulas.momentum, [*state, gradients, rate, memory.constant(training.momentum)], state)
    else:
        state = [weights, kept(zero), kept(zero)]
        update.apply(formulas.adam, [*state, gradients, rate, unbias], state)
    update.apply(formulas.copy, [zero], [gradients])
    return regularise, correct, update, restart


@lru_cache(maxsize=8)
def _step_scalars(learning_rate: float, optimizer: str, steps: int) -> Floats:
    """Two vectors for each step: its learning rate, and Adam's correction of the root mean square."""
    betas = ADAM_BETAS if optimizer == "adam" else (0.0, 0.0)
    corrections = (bias_corrections(step, betas) for step in range(1, steps + 1))
    scalars = [(learning_rate / of_mean, of_square**-0.5) for of_mean, of_square in corrections]
    return np.repeat(np.array(scalars, dtype=np.float32), LANES, axis=1)


def _flat(array: NDArray[Any]) -> Floats:
    """Always read-only, as a worker's shared arrays are, or numba would compile once for each sort."""
    flat = np.ascontiguousarray(array, dtype=np.float32).reshape(-1)
    flat.flags.writeable = False
    return flat
