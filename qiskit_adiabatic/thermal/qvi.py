"""Quantum variational inference: the density matrix of least free energy."""

from dataclasses import replace
from typing import Any

from .. import _checks
from .._functions import is_function
from ..algebra import OperatorLike, as_hermitian
from ..exceptions import TruncationWarning, warn
from .fields.field import ForceField
from .fields.fit import fit_field
from .operators import fit as operator_fits
from .particles.family import BasisLike, FlowLike
from .particles.fit import fit_particle
from .particles.optimize import adam_settings
from .particles.particle import Particle
from .particles.variational.descent import descend_on_operator
from .results import VariationalState

_PAPERS_DESCENT: dict[str, Any] = {"c_perp": 1000.0, "learning_rate": 1e-3, "num_steps": 200_000}
_NOTABLE_MISSING_WEIGHT = 0.01
_FINEST_TOLERANCE = 1e-14


def fit_qvi(
    system: Particle | ForceField | OperatorLike,
    temperature: float,
    *,
    num_states: int | None = None,
    basis: BasisLike = None,
    flow: FlowLike = "auto",
    superposition: bool = True,
    tolerance: float | None = None,
    method: str = "exact",
    c_perp: float | None = None,
    learning_rate: float | None = None,
    num_steps: int | None = None,
    progress: bool = True,
) -> Any:
    """Find the thermal state by minimising F = Tr ρH − T S(ρ) over ρ = Σ p ``|n⟩⟨n|``.

    Args:
        system: A :class:`Particle`, a :class:`ForceField`, or any operator.
        temperature: T, in units of energy. Zero gives the even mixture of the ground states.
        num_states: The rank of ρ. By default it grows until the missing weight is below
            ``tolerance``; an operator of up to 1,024 levels keeps them all.
        basis: A particle's :class:`HermiteBasis`, :class:`FourierBasis`, :class:`LaguerreBasis` or
            :class:`JacobiBasis`, for every coordinate or in a list of one each. By default each
            coordinate gets the one that suits its domain, and a single coordinate gets
            polynomials on elements that adapt to the potential.
        flow: A particle's :class:`TanhFlow`, or None for no flow. ``"auto"`` fits one where it
            repays its cost, and never to a Fourier basis, whose box it would move.
        superposition: If False, each state of a particle is a single flowed basis function.
        tolerance: The missing weight to aim for, and the error of the levels of a particle or a
            force field relative to their height in the well. By default 1e-11, 1e-9 and 1e-6 in
            one, two and three dimensions, 3e-6 for a force field, and 1e-7 for an operator.
        method: ``"exact"`` takes the best coefficients and weights in closed form. ``"adam"`` is
            the paper's descent on Eq. 27, which the next three settings control.
        c_perp: The weight of the orthogonality penalty; by default the paper's 1,000.
        learning_rate: Adam's step size; by default 0.001.
        num_steps: The number of Adam steps; by default 200,000.
        progress: Whether a long fit shows a bar.

    Returns:
        A :class:`ParticleState`, :class:`FieldState` or :class:`OperatorState`.

    Raises:
        TypeError: If a setting does not apply to this system or method.
        ValueError: If the potential holds no such state, or the state needs too many levels.
        RuntimeError: If the levels do not converge.

    >>> state = fit_qvi(Particle(lambda x: x**4 / 16 - x**2 / 2 - x), temperature=1)
    >>> state.energies[:3].round(8), round(state.free_energy, 8)
    (array([-2.33801135, -0.76599845,  0.44325398]), -2.61515938)
    """
    _checks.choice(method, "method", ("exact", "adam"))
    _checks.choice(superposition, "superposition", (True, False))
    temperature = _checks.positive(temperature, "temperature", or_zero=method == "exact")
    num_states = None if num_states is None else _checks.integer(num_states, "num_states")
    tolerance = read_tolerance(tolerance)
    descent = {"c_perp": c_perp, "learning_rate": learning_rate, "num_steps": num_steps}
    given: dict[str, Any] = {name: value for name, value in descent.items() if value is not None}
    adam = None
    if method == "adam":
        adam = adam_settings(superposition, **_PAPERS_DESCENT | given, progress=progress)
    elif given:
        raise TypeError(f"{', '.join(given)} would be ignored without method='adam'.")

    state: VariationalState
    if isinstance(system, Particle):
        state = fit_particle(
            replace(system),  # The potential may have changed since its wells were found.
            temperature,
            num_states=num_states,
            basis=basis,
            flow=flow,
            superposition=superposition,
            tolerance=tolerance,
            adam=adam,
            progress=progress,
        )
    elif is_function(system):
        raise TypeError("system must be an operator or a Particle: use Particle(potential).")
    elif basis is not None or flow not in ("auto", None) or not superposition:
        raise TypeError("basis, flow and superposition apply only to a Particle.")
    elif isinstance(system, ForceField):
        if adam is not None or flow is None:
            raise TypeError("method='adam' and flow do not apply to a ForceField.")
        state = fit_field(system, temperature, num_states, tolerance, progress)
    else:
        state = _fit_operator(system, temperature, num_states, tolerance, adam, progress)

    if state.missing_weight > max(10 * (tolerance or 0), _NOTABLE_MISSING_WEIGHT):
        warn(
            f"A rank of {state.num_states} leaves out {state.missing_weight:.0%} of the thermal "
            "weight (missing_weight), so averages are off. Keep more, or lower the temperature.",
            TruncationWarning,
        )
    return state


def read_tolerance(tolerance: float | None) -> float | None:
    """Return a relative tolerance that double precision can meet, or None for the default."""
    if tolerance is None:
        return None
    tolerance = _checks.real(tolerance, "tolerance")
    if not _FINEST_TOLERANCE <= tolerance < 1:
        raise ValueError(f"tolerance must be from {_FINEST_TOLERANCE} to below 1, got {tolerance}.")
    return tolerance


def _fit_operator(
    system: OperatorLike,
    temperature: float,
    num_states: int | None,
    tolerance: float | None,
    adam: dict[str, Any] | None,
    progress: bool,
) -> VariationalState:
    operator = as_hermitian(system, "system")
    _checks.integer(num_states or 1, "num_states", 1, operator.dim)
    settings = temperature, num_states, tolerance or operator_fits.TOLERANCE, progress
    if adam is None:
        return operator_fits.fit_operator(operator, *settings)
    matrix = operator.matrix  # This refuses a large operator before any work is done.
    exact = operator_fits.fit_operator(operator, *settings)
    return descend_on_operator(exact, matrix, num_states, adam)
