"""Quantum variational inference: the density matrix of least free energy."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import _checks
from ..algebra import OperatorLike, as_hermitian
from . import _fit_operator
from ._energy import energy, hamiltonian, moments
from ._fit_particle import fit_particle
from ._matrices import gauss_rules
from ._optimize import adam
from ._problem import TOLERANCES, Problem
from .family import BasisLike, FlowedBasis, FlowLike, resolve
from .gibbs import needed_rank
from .particle import Particle, is_function
from .state import ThermalState

_ADAM_WEIGHT = 1e-3  # a descent on F barely moves states that weigh less


def fit_qvi(
    system: Particle | OperatorLike,
    temperature: float,
    *,
    num_states: int | None = None,
    basis: BasisLike = None,
    flow: FlowLike = "auto",
    superposition: bool = True,
    tolerance: float | None = None,
    method: str = "exact",
    c_perp: float = 1000.0,
    learning_rate: float = 1e-3,
    num_steps: int = 200_000,
    progress: bool = True,
) -> ThermalState:
    """Find the thermal state by minimising F = Tr ρH − T S(ρ) over ρ = Σ p ``|n⟩⟨n|``.

    Args:
        system: A :class:`Particle`, or any operator.
        temperature: T, in units of energy. Zero gives the even mixture of the ground states.
        num_states: The rank of ρ. By default it grows until the missing weight is below
            ``tolerance``; an operator of up to 1,024 levels keeps them all.
        basis: A particle's :class:`HermiteBasis` (the default) or :class:`FourierBasis`, for every
            coordinate or in a list of one each.
        flow: A particle's :class:`TanhFlow`, or None for no flow. ``"auto"`` is a ``TanhFlow``
            unless there is a Fourier basis, whose box it would move.
        superposition: If False, each state of a particle is a single flowed basis function.
        tolerance: The missing weight to aim for, and the error of a particle's levels relative to
            their height in the well. By default 1e-11, 1e-9 and 1e-6 in one, two and three
            dimensions, and 1e-7 for an operator.
        method: ``"exact"`` takes the best coefficients and weights in closed form. ``"adam"`` is
            the paper's descent on Eq. 27, which the next three settings control.
        c_perp: The weight of the orthogonality penalty.
        learning_rate: Adam's step size.
        num_steps: The number of Adam steps.
        progress: Whether a long fit shows a bar.

    >>> state = fit_qvi(Particle(lambda x: x**4 / 16 - x**2 / 2 - x), temperature=1)
    >>> state.energies[:3].round(8), round(state.free_energy, 8)
    (array([-2.33801135, -0.76599845,  0.44325398]), -2.61515938)
    """
    _checks.choice(method, "method", ("exact", "adam"))
    _checks.choice(superposition, "superposition", (True, False))
    temperature = _checks.positive(temperature, "temperature", or_zero=method == "exact")
    num_states = None if num_states is None else _checks.integer(num_states, "num_states")
    if (
        tolerance is not None
        and not 1e-14 <= (tolerance := _checks.real(tolerance, "tolerance")) < 1
    ):
        raise ValueError(f"tolerance must be from 1e-14 to below 1, got {tolerance}.")
    settings = {
        "superposition": superposition,
        "c_perp": _checks.positive(c_perp, "c_perp"),
        "learning_rate": _checks.positive(learning_rate, "learning_rate"),
        "num_steps": _checks.integer(num_steps, "num_steps"),
        "progress": progress,
    }
    descend = _Descent(temperature, num_states, settings) if method == "adam" else None
    if isinstance(system, Particle):
        tolerance = tolerance or TOLERANCES[system.dim]
        family = resolve(basis, flow, system.dim)
        problem = Problem(system, temperature, num_states, *family, tolerance)
        state = fit_particle(problem, flow != "auto", superposition, descend, progress)
    else:
        if is_function(system):
            raise TypeError("system must be an operator or a Particle: use Particle(potential).")
        if basis is not None or flow not in ("auto", None) or not superposition:
            raise TypeError("basis, flow and superposition apply only to a Particle.")
        operator, tolerance = as_hermitian(system, "system"), tolerance or _fit_operator.TOLERANCE
        _checks.integer(num_states or 1, "num_states", 1, operator.dim)
        matrix = operator.matrix if descend else None
        state = _fit_operator.fit_operator(operator, temperature, num_states, tolerance, progress)
        if descend:
            state = descend.beside(state, matrix)
    if state.missing_weight > max(10 * tolerance, 0.01):
        warnings.warn(
            f"A rank of {state.num_states} leaves out {state.missing_weight:.0%} of the thermal "
            "weight (missing_weight), so averages are off. Keep more, or lower the temperature.",
            stacklevel=2,
        )
    return state


@dataclass(frozen=True)
class _Descent:
    """The paper's procedure: Adam on Eq. 27, from states near single basis functions."""

    temperature: float
    num_states: int | None
    settings: dict[str, Any]

    def __call__(
        self, particle: Any, space: FlowedBasis | None, matrix: np.ndarray, log_p: np.ndarray
    ) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray]:
        """Return the basis, levels, coefficients and log-weights. ``log_p`` only sets the rank."""
        count = self.num_states or needed_rank(log_p, _ADAM_WEIGHT)
        rules = gauss_rules(space, 1.4, 24) if space and len(space.parameters) else None
        start = np.eye(len(matrix), dtype=matrix.dtype)[:, np.argsort(matrix.diagonal())[:count]]
        if self.settings["superposition"]:  # a nudge, lest a symmetry hold a state in its sector
            start = np.linalg.qr(start + np.random.default_rng(0).normal(0, 0.01, start.shape))[0]

        def gradients(space: Any, vectors: np.ndarray, log_p: np.ndarray) -> Any:
            p, by_flow = np.exp(log_p), np.zeros(0)
            product = (hamiltonian(particle, space, rules) if rules else matrix) @ vectors
            if rules:
                by_flow = energy(particle, space, rules, moments(space, rules, vectors * p**0.5))[1]
            levels = np.vecdot(vectors.T, product.T).real
            return 2 * p * product, p * (levels + self.temperature * (log_p + 1)), by_flow

        space, vectors, log_p = adam(gradients, space, start, **self.settings)
        matrix = hamiltonian(particle, space) if space else matrix
        levels = np.vecdot(vectors.T, (matrix @ vectors).T).real
        order = np.argsort(levels)
        return space, levels[order], vectors[:, order], log_p[order]

    def beside(self, exact: ThermalState, matrix: Any) -> ThermalState:
        """Descend on an operator's matrix, and measure the errors against its exact state."""
        matrix = matrix if matrix.imag.any() else matrix.real.copy()
        _, levels, vectors, log_p = self(None, None, matrix, exact.log_probabilities)
        errors = abs(levels - exact.levels[: len(levels)])
        if errors.max() > 1e-3 * np.linalg.norm(matrix, np.inf):
            message = f"The levels are off by up to {errors.max():.1g}. Raise num_steps."
            warnings.warn(message, stacklevel=3)
        missing = 1 - (1 - exact.missing_weight) * exact.probabilities[: len(levels)].sum()
        found: dict[str, Any] = {"levels": levels, "vectors": vectors, "log_probabilities": log_p}
        return replace(
            exact, **found, method="adam", missing_weight=max(missing, 0), level_errors=errors
        )
