"""Variational inference over circuits: ρ = U(θ) diag(p) U(θ)†."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import Operator, SparsePauliOp
from scipy.optimize import minimize
from scipy.special import logsumexp

from ... import _checks
from ..._kernels.threads import one_blas_thread
from ..._progress import progress_bar
from ...algebra import Hermitian, OperatorLike, as_hermitian
from ...circuit.mixtures import from_basis_states
from ...circuit.simulator.decompose import rotations_of
from ...circuit.simulator.engine import Engine
from ..operators.gibbs import log_boltzmann
from .ansatz import check_layers, default_layer, frames, layered_circuit
from .state import CircuitThermalState

MAX_QUBITS = 12
_SPREAD = 0.1  # of new angles: enough to leave saddles, too little to scramble the state
_PATIENCE = 60  # iterations over which βF must fall, for a descent to go on


class FreeEnergy:
    """βF and its gradient. The values are the circuit's angles, then any qubits' log-odds."""

    def __init__(self, hamiltonian: Hermitian, circuit: QuantumCircuit, product: bool) -> None:
        whole, flips, self._inputs = from_basis_states(circuit)
        self._engine = Engine(whole, [hamiltonian], flips, circuit.parameters)
        self._count, self._bits = circuit.num_parameters, self._inputs / np.pi if product else None
        self._beta, self._ones = np.empty((1, 1)), np.ones(len(self._inputs))

    def energies(self, values: np.ndarray) -> np.ndarray:
        """Return the mean energy of each basis state after the circuit."""
        return self._engine.expectations(self._inputs, values[: self._count])[:, 0]

    def log_weights(self, values: np.ndarray, scaled_energies: np.ndarray) -> np.ndarray:
        """Return ln p: the product that the values give, or else the optimum, Boltzmann's."""
        logits = -scaled_energies if self._bits is None else self._bits @ values[self._count :]
        return log_boltzmann(-logits, 1)

    def __call__(self, values: np.ndarray, beta: float) -> tuple[float, np.ndarray]:
        self._beta[0, 0] = beta
        energies, slopes = self._engine.gradients(self._inputs, values[: self._count], self._beta)
        logits, slopes = -beta * energies[:, 0], slopes[:, self._inputs.shape[1] :]
        if self._bits is None:  # By hand, since SciPy's softmax costs more than a small circuit.
            odds = np.exp(logits - (top := logits[logits.argmax()]))
            total = odds.dot(self._ones)
            return -top - math.log(total), (odds / total).dot(slopes)
        log_p = self.log_weights(values, -logits)
        p, costs = np.exp(log_p), log_p - logits
        return p @ costs, np.r_[p @ slopes, (p * (costs - p @ costs)) @ self._bits]


class _Fit(NamedTuple):
    value: float  # βF
    values: np.ndarray
    circuit: QuantumCircuit


@dataclass
class _Search:
    """The descents that one fit is made of."""

    hamiltonian: Hermitian
    temperature: float
    product: bool
    tolerance: float
    rng: np.random.Generator
    bar: Any

    def descend(self, circuit: QuantumCircuit, values: np.ndarray) -> _Fit:
        objective = FreeEnergy(self.hamiltonian, circuit, self.product)
        history: list[float] = []

        def watch(intermediate_result: Any) -> None:
            history.append(intermediate_result.fun)
            self.bar.update()
            if len(history) > _PATIENCE and history[-1 - _PATIENCE] - history[-1] < stall:
                raise StopIteration

        # A state of small weight feels no gradient, so a cold fit can miss a level for good.
        # Each descent therefore starts warm, at half the spread of the spectrum.
        terms, stall = self.hamiltonian.paulis, self.tolerance / 30
        warm = np.linalg.norm(terms.coeffs[(terms.paulis.x | terms.paulis.z).any(axis=1)]) / 2
        options = {"maxcor": 50, "ftol": 1e-14, "gtol": 1e-8}
        for each in [warm] * bool(warm > 1.5 * self.temperature) + [self.temperature]:
            history.clear()
            if len(values):
                values = minimize(
                    objective, values, 1 / each, "L-BFGS-B", True, callback=watch, options=options
                ).x
        return _Fit(objective(values, 1 / self.temperature)[0], values, circuit)

    def start(self, circuit: QuantumCircuit, spread: float) -> _Fit:
        odds = self.rng.normal(size=circuit.num_qubits * self.product)
        return self.descend(
            circuit, np.r_[self.rng.normal(0, spread, circuit.num_parameters), odds]
        )

    def deepen(self, terms: SparsePauliOp, ending: QuantumCircuit, num_layers: int | None) -> _Fit:
        """Double the depth, with the new layers in front, until that no longer pays."""
        layer = default_layer(terms, keep_symmetries=not self.product)
        depth = num_layers or max(terms.num_qubits // 2, 1)
        best = self.start(layered_circuit(layer, depth, ending), _SPREAD)
        while num_layers is None:
            fresh = self.rng.normal(0, _SPREAD, best.circuit.num_parameters)
            depth *= 2
            trial = self.descend(layered_circuit(layer, depth, ending), np.r_[fresh, best.values])
            gain = best.value - trial.value
            best = trial if gain > self.tolerance / 4 else best
            if gain < self.tolerance:
                break
        return best


def _frozen(spectrum: np.ndarray) -> float:
    """Return a temperature at which no excited level has any weight."""
    gaps = spectrum - spectrum[0]
    gaps = gaps[gaps > 1e-12 * abs(spectrum).max()]
    return float(gaps[0] / 50 if len(gaps) else abs(spectrum[0]) or 1)


def fit_circuit_qvi(
    operator: OperatorLike,
    temperature: float,
    *,
    circuit: QuantumCircuit | None = None,
    num_layers: int | None = None,
    weights: str = "general",
    tolerance: float | None = None,
    seed: int | None = None,
    progress: bool = True,
) -> CircuitThermalState:
    """Minimise the free energy of ``U(θ) diag(p) U(θ)†`` over a circuit U and weights p.

    Args:
        operator: The Hamiltonian, on qubits.
        temperature: T. At zero, the result is an equal mixture of the ground states.
        circuit: Any parameterised circuit, in place of the default ansatz.
        num_layers: The depth of the default ansatz, which otherwise deepens until F stops falling.
        weights: ``"general"``, or ``"product"`` for independent qubits.
        tolerance: Deepening stops when it lowers F/T by less than this. The default rises with
            the cost, from 1e-5 on up to 4 qubits to 0.004 on 8 or more.
        seed: The seed for the starting angles.
        progress: Whether a long fit shows a progress bar.

    >>> state = fit_circuit_qvi(SparsePauliOp(["ZZ", "XI", "IX"]), temperature=1.0, seed=0)
    >>> state.excess < 1e-5
    True
    """
    hamiltonian = as_hermitian(operator)
    wanted = _checks.positive(temperature, "temperature", or_zero=True)
    width = hamiltonian.num_qubits
    _checks.choice(weights, "weights", ("general", "product"))
    remedy = "Every basis state is simulated; use fit_qvi."
    _checks.within_limit(width, MAX_QUBITS, "The number of qubits", remedy)
    if hamiltonian.dim != 2**width:
        raise ValueError(f"operator must act on qubits, but has {hamiltonian.dim} levels.")
    if not isinstance(circuit, QuantumCircuit | None):
        raise TypeError(f"circuit must be a QuantumCircuit, got {type(circuit).__name__}.")
    if circuit is not None and (num_layers is not None or circuit.num_qubits != width):
        raise ValueError(f"circuit must have {width} qubits, and cannot go with num_layers.")
    if tolerance is None:
        tolerance = 10 ** np.interp(width, [4, 6, 8], [-5, -3, -2.4])
    tolerance, product = _checks.positive(tolerance, "tolerance"), weights == "product"
    if num_layers is not None:
        num_layers = _checks.integer(num_layers, "num_layers")
    if circuit is None:
        check_layers(hamiltonian.paulis, num_layers or max(width // 2, 1))
    spectrum = np.linalg.eigvalsh(hamiltonian.matrix)
    temperature = wanted or _frozen(spectrum)
    exact = -logsumexp(-spectrum / temperature)
    with one_blas_thread(), progress_bar(None, "Free energy", progress) as bar:
        rng = np.random.default_rng(seed)
        search = _Search(hamiltonian, temperature, product, tolerance, rng, bar)
        if circuit is None:
            attempts = (search.deepen(*frame, num_layers) for frame in frames(hamiltonian.paulis))
        else:
            attempts = (search.start(circuit, spread) for spread in (0.1, 0.3, 1, 3))
        fits = []
        for fit in attempts:
            fits.append(fit)
            if fit.value < exact + 2 * tolerance:
                break
    value, values, circuit = min(fits, key=lambda fit: fit.value)
    objective = FreeEnergy(hamiltonian, circuit, product)
    energies, angles = objective.energies(values), values[: circuit.num_parameters]
    order, bound = energies.argsort(kind="stable"), circuit.assign_parameters(angles)
    log_p = objective.log_weights(values, energies / temperature)
    excess = temperature * (value - exact) if wanted else np.exp(log_p) @ energies - spectrum[0]
    return CircuitThermalState(
        temperature=wanted,
        levels=energies[order],
        log_probabilities=log_p[order],
        vectors=Operator(bound).data[:, order],
        method="circuit",
        excess=float(max(excess, 0)),
        parameters=angles,
        basis_states=order,
        rotations=tuple(rotations_of(bound)),
    )
