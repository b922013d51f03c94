"""A finite-time run with parameters as a qiskit-machine-learning network."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from qiskit.circuit import Parameter
from qiskit_machine_learning.neural_networks import EstimatorQNN

from ..._kernels.threads import one_blas_thread
from ..._progress import progress_bar
from ...algebra import Hermitian, OperatorLike
from ...algebra.operators import is_operator_list
from ...algebra.states import StateLike, as_state
from ...dynamics import TimeDependentHamiltonian, Timing, Track, evolve, problems
from ...dynamics.design.gradients import Evaluator
from ...dynamics.design.objectives import GroundFidelity, Mean
from ...dynamics.equations import Lindblad
from ...dynamics.methods.track_gradients import ParameterisedRun, parameter_columns
from ...dynamics.methods.turning_frame import simulator_for
from ...dynamics.systems.states import as_observable
from .base import ExactNetwork

_ENTRIES = 2**18  # of the matrices or states of the samples that run together
_MAX_ROWS = 4096  # that run together, so that the bar moves


@EstimatorQNN.register  # EffectiveDimension tells expectations from probabilities by this class.
class EvolutionQNN(ExactNetwork):
    """A network whose outputs are read at the end of a finite-time run.

    Output k is ``Tr(O_k ρ(x, w))``, where ρ is the state that :func:`evolve` reaches once the
    inputs x and the weights w are assigned. It is differentiated by the adjoint method, and works
    wherever ``EstimatorQNN`` does: in ``NeuralNetworkClassifier``, ``NeuralNetworkRegressor`` and
    ``TorchConnector``.

    Args:
        system: A ``Track`` or a ``TimeDependentHamiltonian`` that holds Qiskit parameters.
        timing: How fast a track is followed. It may hold parameters too.
        observables: One Hermitian operator, or a list with one for each output. The word
            ``"fidelity"`` stands for the probability of ending in the ground space. The default is
            Z on all qubits.
        input_params: The parameters that the columns of the input data bind, in order.
        weight_params: The trainable parameters, in order. By default they are all the others, in
            Qiskit's order.
        input_gradients: Whether ``backward`` also returns gradients for the inputs.
        initial_state: As for ``evolve``; by default the ground state.
        jump_operators: As for ``evolve``. On a track their rates must be constant.
        tolerance: The error aimed for in each final state.
        progress: Whether a call that takes seconds shows a progress bar.

    Raises:
        TypeError: If ``system`` is neither of those, or a track has no timing.
        ValueError: If the system is a batch, or the parameters or observables do not match it.

    >>> from qiskit_adiabatic import Counterdiabatic
    >>> x, w = Parameter("x"), Parameter("w")
    >>> track = Track("-Z", [("Y", w * x)])
    >>> qnn = EvolutionQNN(system=track, timing=Counterdiabatic(g=1), input_params=[x])
    >>> qnn.forward([[0.1], [0.3]], [2.0]).round(6)  # cos(w x)
    array([[0.980067],
           [0.825336]])
    """

    def __init__(
        self,
        *,
        system: Track | TimeDependentHamiltonian,
        timing: Timing | None = None,
        observables: OperatorLike | Sequence[OperatorLike] | None = None,
        input_params: Sequence[Parameter] | None = None,
        weight_params: Sequence[Parameter] | None = None,
        input_gradients: bool = False,
        initial_state: StateLike | None = None,
        jump_operators: Sequence[Any] = (),
        tolerance: float = 1e-9,
        progress: bool = True,
    ) -> None:
        system = problems.read_system(system, timing)
        if system.shape:
            raise ValueError("system must not be a batch; the rows of the input data make one.")
        outputs = _read_outputs(observables, system)
        start = None if initial_state is None else as_state(initial_state, system.dim)
        settings = problems.given({"jump_operators": jump_operators})
        if settings:  # The operators are copied, so that later changes to them do no harm.
            jumps = Lindblad(system.dim, jump_operators).jumps
            settings["jump_operators"] = [(L, copy.deepcopy(rate)) for L, rate in jumps]
        kind = _TrackOutputs if isinstance(system, Track) else _SweepOutputs
        with one_blas_thread():
            runs = kind(system, timing, outputs, start, settings, tolerance)

        inputs = [] if input_params is None else list(input_params)
        if weight_params is None:
            weight_params = [p for p in runs.parameters if p not in set(inputs)]
        super().__init__(inputs, weight_params, input_gradients)
        self._system, self._timing = system, timing
        self._output_shape = (len(outputs),)
        self._engine = _ParameterRows(runs, [*inputs, *weight_params], progress)

    @property
    def system(self) -> Track | TimeDependentHamiltonian:
        """The system, with its parameters still free."""
        return self._system

    @property
    def timing(self) -> Timing | None:
        """How fast a track is followed."""
        return self._timing


def _read_outputs(observables: Any, system: Any) -> list[Hermitian | None]:
    """Return an operator for each output, or None for the fidelity."""
    if observables is None:
        if system.dim != 2**system.num_qubits:
            raise ValueError(f"observables must be given for a qudit of {system.dim} levels.")
        observables = "Z" * system.num_qubits
    listed = observables if is_operator_list(observables) else [observables]
    if not len(listed):
        raise ValueError("observables must not be empty.")
    return [
        None if isinstance(each, str) and each == "fidelity" else as_observable(each, system.dim)
        for each in listed
    ]


class _SweepOutputs:
    """The outputs of any system, and their gradients, for rows of values of its parameters."""

    def __init__(
        self,
        system: Any,
        timing: Any,
        outputs: list[Hermitian | None],
        start: np.ndarray | None,
        settings: dict[str, Any],
        tolerance: float,
    ) -> None:
        self._system, self._timing, self.outputs = system, timing, outputs
        self._start, self._settings, self._tolerance = start, settings, tolerance
        self._prepare()
        is_mixed = bool(settings) or (start is not None and start.ndim == 2)
        self.entries = system.dim**2 if is_mixed else system.dim

    def _prepare(self) -> None:
        objectives = [
            GroundFidelity() if output is None else Mean(output, self._system.dim)
            for output in self.outputs
        ]
        options = self._start, self._settings, "auto", self._tolerance, False
        self._evaluators = [
            Evaluator(self._system, self._timing, objective, *options) for objective in objectives
        ]
        self.parameters = self._evaluators[0].parameters

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_evaluators"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._prepare()

    def values(self, rows: np.ndarray) -> np.ndarray:
        """Return the outputs, as ``(rows, outputs)``."""
        result = evolve(
            self._system.assign_parameters(rows),
            initial_state=self._start,
            tolerance=self._tolerance,
            progress=False,
            **self._settings,
        )
        columns = [result.fidelity if o is None else result.expectation(o) for o in self.outputs]
        return np.column_stack(columns)

    def jacobian(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the outputs, and their gradients as ``(rows, outputs, parameters)``."""
        values, gradients = zip(*(evaluate(rows) for evaluate in self._evaluators), strict=True)
        return np.column_stack(values), np.stack(gradients, axis=1)


class _TrackOutputs(_SweepOutputs):
    """The same for a track, where one run serves all the outputs and no state is kept."""

    def __init__(self, system: Track, timing: Any, *others: Any) -> None:
        super().__init__(system, timing, *others)
        equation, _ = problems.choose_equation(system.dim, self._settings)
        start = problems.read_initial(system, self._start)[0]
        # The fidelity comes with every run, so its observable is only a placeholder.
        matrices = [0 * system.hamiltonian.matrix if o is None else o.matrix for o in self.outputs]
        self._simulator = simulator_for(system, timing, equation, start, self._tolerance, matrices)
        self._is_fidelity = np.array([output is None for output in self.outputs])
        self._columns = parameter_columns(system, timing)
        self.entries = system.dim**2 * (max(system.num_rotations, 1) if system.has_free_axes else 1)

    def _run(self, rows: np.ndarray, differentiable: bool) -> tuple[ParameterisedRun, np.ndarray]:
        setting = self._simulator, self._system, self._timing, self._columns
        run = ParameterisedRun(*setting, rows, differentiable)
        return run, run.expectations + run.fidelity[:, None] * self._is_fidelity

    def values(self, rows: np.ndarray) -> np.ndarray:
        """Return the outputs, as ``(rows, outputs)``."""
        return self._run(rows, differentiable=False)[1]

    def jacobian(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the outputs, and their gradients as ``(rows, outputs, parameters)``."""
        run, values = self._run(rows, differentiable=True)
        gradients = np.empty((*values.shape, rows.shape[1]))
        for k, is_fidelity in enumerate(self._is_fidelity):
            seeds = np.zeros(values.shape)
            seeds[:, k] = 1
            gradients[:, k] = run.pull_back(seeds, seeds[:, k] if is_fidelity else None)
        return values, gradients


class _ParameterRows:
    """Turns inputs and weights into rows of parameter values, and runs those in parts."""

    def __init__(self, runs: _SweepOutputs, given: list[Parameter], progress: bool) -> None:
        place = {parameter: column for column, parameter in enumerate(given)}
        if len(place) < len(given):
            raise ValueError("input_params and weight_params must not repeat a parameter.")
        missing = [parameter.name for parameter in runs.parameters if parameter not in place]
        if missing:
            raise ValueError(f"input_params and weight_params leave out {', '.join(missing)}.")
        for parameter in place.keys() - set(runs.parameters):
            raise ValueError(f"{parameter} is not a free parameter of the system or its timing.")
        self._runs, self._progress = runs, progress
        self._order = np.array([place[parameter] for parameter in runs.parameters])
        self._stride = min(max(_ENTRIES // runs.entries, 1), _MAX_ROWS)

    def _in_parts(self, call: Callable, inputs: np.ndarray, weights: np.ndarray) -> list[Any]:
        rows = np.empty((len(inputs), len(self._order)))
        rows[:, : inputs.shape[1]], rows[:, inputs.shape[1] :] = inputs, weights
        rows = rows[:, self._order]
        with one_blas_thread():
            if 0 < len(rows) <= self._stride:
                return [call(rows)]
            results = []
            with progress_bar(len(rows), "Samples", self._progress) as bar:
                for first in range(0, len(rows), self._stride):
                    results.append(call(rows[first : first + self._stride]))
                    bar.update(min(self._stride, len(rows) - first))
            return results

    def expectations(self, inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the outputs, as ``(samples, outputs)``."""
        nothing = np.empty((0, len(self._runs.outputs)))
        return np.concatenate([nothing, *self._in_parts(self._runs.values, inputs, weights)])

    def jacobian(self, inputs: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the outputs, and their gradients by the inputs and then the weights.

        Raises:
            ValueError: If a gradient is not finite.
        """
        values = np.empty((len(inputs), len(self._runs.outputs)))
        gradients = np.empty((*values.shape, len(self._order)))
        for n, (some, slopes) in enumerate(self._in_parts(self._runs.jacobian, inputs, weights)):
            rows = slice(n * self._stride, (n + 1) * self._stride)
            values[rows], gradients[rows, :, self._order] = some, slopes
        if not np.isfinite(gradients).all():
            raise ValueError("An expression has no finite derivative for these inputs and weights.")
        return values, gradients
