"""A figure of merit of a run, and its gradient with respect to the system's parameters."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from qiskit.circuit import Parameter

from ..._kernels.threads import one_blas_thread
from ...algebra.states import StateLike
from .. import problems
from ..methods import Method, Problem
from ..result import plain
from ..systems.hamiltonian import TimeDependentHamiltonian
from ..systems.parameters import as_values, batch_shape, union
from ..systems.timings import Timing
from ..systems.track import Track
from .objectives import Objective, from_observable


def value_and_gradient(
    system: TimeDependentHamiltonian | Track,
    observable: Any,
    values: Any,
    timing: Timing | None = None,
    *,
    initial_state: StateLike | None = None,
    jump_operators: Sequence[Any] = (),
    subspace: Sequence[int] | None = None,
    method: str = "auto",
    tolerance: float | None = None,
    progress: bool = True,
    **settings: Any,
) -> tuple[Any, np.ndarray]:
    """Return ``J = <O>`` in the final state, and ``dJ/dθ`` for every parameter θ of the system.

    The adjoint method takes about three runs' time, however many parameters there are. If they
    move the ground state in which the run starts or should end, the gradient includes that.

    Args:
        system: A ``TimeDependentHamiltonian`` or a ``Track`` that holds Qiskit parameters.
        observable: A Hermitian operator. Or a fidelity: ``"fidelity"`` for that with the final
            ground space; a ``Statevector``, ``DensityMatrix``, vector, level or label such as
            ``"+0"`` for that with a state; a ``Gate`` or circuit for the process fidelity with it.
        values: The parameters' values, in the order of ``system.parameters`` or as a mapping. A
            row for each sample makes a batch. A timing's parameters are sorted in with the rest.
        timing: How fast a track is followed.
        initial_state: As for ``evolve``; by default the ground state.
        jump_operators: As for ``evolve``.
        subspace: The levels on which a gate acts; by default the lowest.
        method: ``"auto"``, or the name of a method that has gradients.
        tolerance: The error aimed for in the final state; by default 1e-9.
        progress: Whether a long run shows a bar.
        **settings: Further keywords of ``evolve`` that an equation or a method reads.

    Returns:
        The value, and the gradient in the order of the parameters. For a batch, both have a first
        axis that counts the samples.

    Raises:
        ValueError: If the system has no parameters, the values do not fit them, or no method can
            differentiate the run.

    >>> rate = Parameter("rate")
    >>> rabi = TimeDependentHamiltonian([("X", rate / 2)], duration=1)
    >>> value, gradient = value_and_gradient(rabi, "Z", [np.pi / 3], initial_state="0")
    >>> round(value, 6), gradient.round(6)  # cos and -sin
    (0.5, array([-0.866025]))
    """
    system = problems.read_system(system, timing)
    settings = problems.given(settings | {"jump_operators": jump_operators})
    objective = from_observable(observable, system.dim, subspace)
    with one_blas_thread():
        evaluate = Evaluator(
            system, timing, objective, initial_state, settings, method, tolerance, progress
        )
        table = as_values(evaluate.parameters, values)
        shape = batch_shape([system.shape, table.shape[:-1]])
        rows = np.broadcast_to(table, (*(shape or (1,)), table.shape[-1]))
        value, gradient = evaluate(rows)
    return (value, gradient) if shape else (plain(value[0]), gradient[0])


class Evaluator:
    """Gives an objective's values and gradients again and again, validating the rest only once.

    Attributes:
        parameters: The parameters of the system and its timing, in Qiskit's order.

    Raises:
        ValueError: If there are none, there is a bath, or ``initial_state`` would be ignored.
    """

    def __init__(
        self,
        system: Any,
        timing: Any,
        objective: Objective,
        initial_state: StateLike | None,
        settings: dict[str, Any],
        method: str,
        tolerance: float | None,
        progress: bool,
    ) -> None:
        if "bath" in settings:
            raise ValueError(
                "A run with a bath has no gradients. Describe the noise by jump_operators, or "
                "design without the bath and check the result with evolve."
            )
        self.parameters: tuple[Parameter, ...] = system.parameters
        if timing is not None:
            self.parameters = union(system.parameters, timing.parameters)
        if not self.parameters:
            raise ValueError("system has no free parameters; write it with Qiskit's Parameter.")
        self.objective = objective
        equation, settings = problems.choose_equation(system.dim, settings)
        starts = objective.initial_states(equation.is_mixed)
        if starts is not None and initial_state is not None:
            raise ValueError("A gate is judged on all its levels; leave out initial_state.")
        is_ground = starts is None and initial_state is None
        # The ground state of a Hamiltonian with parameters has to wait for their values.
        self._finds_start = is_ground and not isinstance(system, Track)
        self._start_key = b""
        if starts is None:
            starts = problems.read_initial(system, 0 if self._finds_start else initial_state)
        if starts.ndim == 3:
            equation.is_mixed = True
        self._state_shape = starts.shape[1:2] * (2 if equation.is_mixed else 1)
        self._scale = 1.0
        if len(starts) > 1 and not equation.is_mixed and not isinstance(system, Track):
            # The columns of a gate run as one long vector, which costs the overhead only once.
            self._scale = len(starts) ** 0.5
            system, starts = system._copies(len(starts)), starts.reshape(1, -1) / self._scale
        self._starts = [start[None] for start in starts]
        problem = Problem(
            system,
            timing,
            equation,
            self._starts[0],
            np.zeros((1, 1)),
            progress=progress,
            starts_in_ground_state=is_ground,
            needs_fidelities=objective.needs_fidelities,
        )

        def objection(candidate: Method) -> str | None:
            if candidate.differentiate is None:
                return "it has no gradients"
            return candidate.gradient_refusal(problem)

        self.method, self._problem = problems.choose_method(
            problem, method, settings, tolerance, objection
        )
        self._settings = settings
        self._ready: list[Problem] = []
        self.tolerance = self._problem.tolerance

    def _problems(self, values: np.ndarray) -> list[Problem]:
        """Return a problem for each first state, with a sample for each row of values."""
        if self._finds_start:
            system = self._problem.system
            key = system.dependence.weights_at(values, np.zeros((len(values), 1))).tobytes()
            if key != self._start_key:
                self._starts, self._start_key = [problems.read_initial(system, None, values)], key
                self._ready = []
        if not self._ready or self._ready[0].num_samples != len(values):
            times = np.zeros((len(values), 1))
            self._ready = [replace(self._problem, initial=s, times=times) for s in self._starts]
        return self._ready

    def __call__(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the objective and its gradient for each row of values.

        Raises:
            ValueError: If the gradient is not finite.
        """
        differentiate: Any = self.method.differentiate
        runs = [differentiate(each, values, **self._settings) for each in self._problems(values)]
        # Each sample's states from all the starts, whether those ran apart or as one vector.
        states = np.concatenate([solution.states[:, -1:] for solution, _ in runs], axis=1)
        by_start = self._scale * states.reshape(len(values), -1, *self._state_shape)
        fidelities = None
        if self.objective.needs_fidelities:
            fidelities = runs[0][0].fidelities[None, :, -1]
        judgement = self.objective(by_start.swapaxes(0, 1), fidelities)

        gradient = np.zeros(values.shape)
        for n, (_, pull_back) in enumerate(runs):
            costates = weights = None
            if judgement.costates is not None:
                costates = (
                    self._scale * judgement.costates.swapaxes(0, 1).reshape(states.shape)[:, n]
                )
            if judgement.fidelity_weights is not None:
                weights = judgement.fidelity_weights[n]
            gradient += pull_back(costates, weights)
        if not np.isfinite(gradient).all():
            parameter = self.parameters[np.isfinite(gradient).all(axis=0).argmin()]
            raise ValueError(f"An expression has no finite derivative by {parameter} here.")
        return judgement.values, gradient
