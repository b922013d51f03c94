"""Quantum variational inference: the density matrix of least free energy."""

import warnings

from .. import _checks
from ..algebra import OperatorLike, as_hermitian
from .operators import fit as _fit_operator
from .particles.descent import Descent
from .particles.family import BasisLike, FlowLike, resolve
from .particles.fit import fit_particle
from .particles.optimize import adam_settings
from .particles.particle import Particle, is_function
from .particles.problem import TOLERANCES, Problem
from .results import ThermalState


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
        flow: A particle's :class:`TanhFlow`, or None for no flow. ``"auto"`` fits one unless
            the basis is too small to repay it, or is a Fourier basis, whose box it would move.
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
    temperature = _checks.positive(temperature, "temperature", or_zero=method == "exact")
    num_states = None if num_states is None else _checks.integer(num_states, "num_states")
    tolerance = None if tolerance is None else _checks.real(tolerance, "tolerance")
    if tolerance is not None and not 1e-14 <= tolerance < 1:
        raise ValueError(f"tolerance must be from 1e-14 to below 1, got {tolerance}.")
    settings = adam_settings(superposition, c_perp, learning_rate, num_steps, progress)
    descend = Descent(temperature, num_states, settings) if method == "adam" else None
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
