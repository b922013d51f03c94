"""Variational inference over circuits: ρ = U(θ) diag(p) U(θ)†."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.providers import BackendV2
from qiskit.quantum_info import SparsePauliOp

from ... import _checks
from ..._kernels.threads import one_blas_thread
from ..._progress import progress_bar
from ...algebra import Hermitian, OperatorLike, as_hermitian
from ...algebra.operators import real_if_exact
from ...exceptions import AccuracyWarning, warn
from ...linalg.degeneracy import ground_size
from ..weights import entropy_of, log_boltzmann
from .descent import fit_angles
from .hardware import Hardware
from .layers import check_layers, default_layer, layered_circuit
from .problem import Design, Eigenbasis, GibbsProblem, frames
from .search import DesignSearch, check_growth
from .state import CircuitThermalState, excess_over_exact, gates_of

MAX_QUBITS = 12
_DEFAULT_TOLERANCES = {4: 1e-5, 6: 1e-3, 10: 4e-3}  # by qubits; wider circuits cost much more
_FROZEN_GAP = 50  # the gap over T at which the excited levels' weight is lost in rounding


def fit_circuit_qvi(
    operator: OperatorLike,
    temperature: float,
    *,
    max_cx: int | None = None,
    backend: BackendV2 | None = None,
    circuit: QuantumCircuit | None = None,
    num_layers: int | None = None,
    weights: str = "general",
    tolerance: float | None = None,
    seed: int | None = None,
    progress: bool = True,
) -> CircuitThermalState:
    """Find a short circuit for a Gibbs state, by minimising F = Tr ρH − T S over ρ = U diag(p) U†.

    By default U and p are grown by gain for each CX gate until F/T is within ``tolerance`` of the
    exact value. If exact synthesis takes fewer CX gates, that is returned instead.

    Args:
        operator: The Hamiltonian, on up to 12 qubits.
        temperature: T. At zero, the result is an equal mixture of the ground states.
        max_cx: The most CX gates in ``state.circuit()``, which includes loading p. With a
            ``backend`` it bounds the two-qubit gates after transpilation too.
        backend: A device or noisy simulator. Rotations keep to its coupling map, and the circuit
            is the one with the best fidelity under its noise, as Aer simulates that here.
        circuit: Any parameterised circuit to fit as U, in place of growing one.
        num_layers: Fit this many layers of the operator's own rotations, in place of growing U.
        weights: ``"general"``, or ``"product"`` for independent qubits.
        tolerance: The excess in F/T, or relative entropy, at which to stop. The fidelity is then at
            least exp(−tolerance). The default is 1e-5 up to 4 qubits, 0.001 on 6 and 0.004 from 10.
        seed: The seed for the starting angles.
        progress: Whether a long fit shows a progress bar.

    Returns:
        The state. Its ``circuit()`` prepares it, and ``excess`` says how far it is from exact.

    Raises:
        TypeError: If ``circuit`` or ``backend`` is of another type.
        ValueError: If the operator is not on qubits or is too large, or two settings conflict.

    Warns:
        AccuracyWarning: If the tolerance is missed, and you either set it or set no other limit.

    >>> chain = SparsePauliOp(["ZZ", "XI", "IX"])
    >>> state = fit_circuit_qvi(chain, temperature=1.0, seed=0)
    >>> state.excess < 1e-5, state.circuit().count_ops()["cx"]
    (True, 4)
    """
    hamiltonian = _checked_operator(operator)
    temperature = _checks.positive(temperature, "temperature", or_zero=True)
    _checks.choice(weights, "weights", ("general", "product"))
    if max_cx is not None:
        max_cx = _checks.integer(max_cx, "max_cx", 0)
    circuits = _fixed_circuits(hamiltonian, circuit, num_layers, weights)
    is_limited = max_cx is not None or backend is not None
    if circuits and is_limited:
        raise ValueError(
            "max_cx and backend shape a grown circuit, so drop circuit and num_layers."
        )
    if not circuits:
        check_growth(hamiltonian.paulis)
    expects_tolerance = tolerance is not None or not (
        circuits or is_limited or weights == "product"
    )
    if tolerance is None:
        sizes = list(_DEFAULT_TOLERANCES)
        defaults = list(_DEFAULT_TOLERANCES.values())
        tolerance = np.exp(np.interp(hamiltonian.num_qubits, sizes, np.log(defaults)))
    tolerance = _checks.positive(tolerance, "tolerance")

    rng = np.random.default_rng(seed)
    with one_blas_thread(), progress_bar(None, "Free energy", progress) as bar:
        levels = np.linalg.eigvalsh(real_if_exact(hamiltonian.matrix))
        unit = temperature or _freezing_temperature(levels)
        problem = _in_thermal_units(hamiltonian, levels, unit, tolerance, weights == "product")
        basis: Eigenbasis
        fields: dict[str, Any]
        if circuits:
            basis, log_weights, excess, angles = fit_angles(problem, circuits, rng, bar.update)
            fields = {"parameters": angles}
        else:
            design, noisy_fidelity = _grow(problem, max_cx, backend, rng, bar.update)
            basis, log_weights, excess, _ = design
            fields = {"gates": gates_of(basis.circuit()), "noisy_fidelity": noisy_fidelity}
        state = _as_state(basis, log_weights, levels, temperature, unit, fields)
    if expects_tolerance and excess >= tolerance:
        warn(
            f"The circuit's F/T lies {excess:.2g} above the exact one, and tolerance is "
            f"{tolerance:.2g}. Raise tolerance, allow a longer circuit, or use fit_qvi.",
            AccuracyWarning,
        )
    return state


def _checked_operator(operator: OperatorLike) -> Hermitian:
    hamiltonian = as_hermitian(operator)
    remedy = "Every basis state is simulated; use fit_qvi."
    _checks.within_limit(hamiltonian.num_qubits, MAX_QUBITS, "The number of qubits", remedy)
    if hamiltonian.dim != 2**hamiltonian.num_qubits:
        raise ValueError(f"operator must act on qubits, but has {hamiltonian.dim} levels.")
    return hamiltonian


def _fixed_circuits(
    hamiltonian: Hermitian, circuit: QuantumCircuit | None, num_layers: int | None, weights: str
) -> list[QuantumCircuit]:
    """Return the circuits to choose from, or none if U is to be grown."""
    if circuit is not None:
        if not isinstance(circuit, QuantumCircuit):
            raise TypeError(f"circuit must be a QuantumCircuit, got {type(circuit).__name__}.")
        if num_layers is not None:
            raise ValueError("circuit cannot go with num_layers, which builds another.")
        if circuit.num_qubits != hamiltonian.num_qubits:
            raise ValueError(
                f"circuit must have {hamiltonian.num_qubits} qubits, got {circuit.num_qubits}."
            )
        return [circuit]
    if num_layers is None:
        return []
    num_layers = _checks.integer(num_layers, "num_layers")
    check_layers(hamiltonian.paulis, num_layers)
    return [
        layered_circuit(default_layer(terms, weights == "general"), num_layers, ending)
        for terms, ending in frames(hamiltonian.paulis)
    ]


def _freezing_temperature(levels: np.ndarray) -> float:
    """Return a temperature at which no excited level has any weight."""
    size = ground_size(levels)
    if size == len(levels):
        return float(abs(levels[0])) or 1.0
    return float(levels[size] - levels[0]) / _FROZEN_GAP


def _in_thermal_units(
    hamiltonian: Hermitian, levels: np.ndarray, unit: float, tolerance: float, product: bool
) -> GibbsProblem:
    ground = SparsePauliOp("I" * hamiltonian.num_qubits, levels[0])
    terms = (hamiltonian.paulis - ground).simplify(atol=0, rtol=0) / unit
    return GibbsProblem(terms, (levels - levels[0]) / unit, tolerance, product)


def _grow(
    problem: GibbsProblem,
    max_cx: int | None,
    backend: BackendV2 | None,
    rng: np.random.Generator,
    report: Callable[[], object],
) -> tuple[Design, float | None]:
    """Return the best design, and its fidelity under the noise of the backend if there is one."""
    if backend is None:
        pairs = list(combinations(range(problem.num_qubits), 2))
        designs = DesignSearch(problem, pairs, max_cx, rng, report).designs()
        # Among those that are good enough, the shortest wins.
        return min(designs, key=lambda d: (max(d.excess, problem.tolerance), d.num_cx)), None
    hardware = Hardware(backend, problem)
    budget = hardware.useful_cx if max_cx is None else min(max_cx, hardware.useful_cx)
    designs = DesignSearch(problem, hardware.pairs, budget, rng, report).designs()
    return hardware.best(designs, max_cx)


def _as_state(
    basis: Eigenbasis,
    log_weights: np.ndarray,
    exact_levels: np.ndarray,
    temperature: float,
    unit: float,
    fields: dict[str, Any],
) -> CircuitThermalState:
    """Return the result, in the operator's own units. ``unit`` is the T that the search used."""
    energies = exact_levels[0] + unit * basis.energies
    order = energies.argsort(kind="stable")
    rotations = tuple(basis.rotations())
    free_energy = np.exp(log_weights) @ energies - temperature * entropy_of(log_weights)
    fields = {"parameters": np.array([angle for _, angle, _ in rotations]), **fields}
    omitted = exact_levels[len(energies) :]
    exact_weights = np.exp(log_boltzmann(exact_levels, unit))
    # The fitted ground states are degenerate only as far as the fit has converged.
    multiplet = energies[order][: ground_size(exact_levels)]
    return CircuitThermalState(
        temperature=temperature,
        levels=energies[order],
        log_probabilities=log_weights[order],
        vectors=basis.vectors()[:, order],
        method="circuit",
        missing_weight=float(exact_weights[len(energies) :].sum()),
        resolution=float(min(np.ptp(multiplet), _freezing_temperature(exact_levels))),
        omitted_levels=omitted,
        omitted_counts=np.ones(len(omitted)),
        excess=excess_over_exact(free_energy, exact_levels, temperature),
        basis_states=order,
        rotations=rotations,
        exact_levels=exact_levels,
        **fields,
    )
