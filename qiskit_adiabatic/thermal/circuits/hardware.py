"""What a backend asks of a Gibbs circuit: its coupled pairs, and the depth its noise allows."""

import math
from itertools import combinations

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.providers import BackendV2
from qiskit.quantum_info import Kraus
from qiskit.transpiler import generate_preset_pass_manager

from ... import _checks
from ...algebra.operators import real_if_exact
from ...circuit import mixtures
from ..weights import log_boltzmann
from .problem import Design, GibbsProblem, Pair, coupled_pairs

MAX_NOISY_QUBITS = 10  # in a density matrix that Aer evolves
_LONGEST_USEFUL = 0.7  # errors in a circuit, on average. That many halve its fidelity.
_LEAST_CX_ERROR = 1e-3  # what a backend that states less, or nothing, is taken to have for that
_NUM_FAVOURITES = 16  # designs that are simulated because they promise most
_CX_RATIO = 1.5  # between the lengths of the others, in case the backend misstates its errors
_DEPHASING = Kraus([np.diag([1, 0]), np.diag([0, 1])])


class Hardware:
    """A backend, with the operator's qubits placed on it.

    Attributes:
        pairs: The operator's qubits that the backend then couples.
        useful_cx: The most CX gates that can be worth their noise.
    """

    def __init__(self, backend: BackendV2, problem: GibbsProblem) -> None:
        if not isinstance(backend, BackendV2):
            raise TypeError(f"backend must be a BackendV2, got {type(backend).__name__}.")
        what, remedy = "The number of qubits", "Use max_cx in place of backend."
        limit = min(MAX_NOISY_QUBITS, backend.num_qubits)
        _checks.within_limit(problem.num_qubits, limit, what, remedy)
        self._backend, self._problem = backend, problem
        self._manager = generate_preset_pass_manager(2, backend, seed_transpiler=0)
        # Ancillas double the qubits. Where that is too many, a measurement does their work.
        self._ancillas = 2 * problem.num_qubits <= limit
        self.pairs = self._coupled_pairs()
        errors = [
            properties.error
            for by_qubits in backend.target.values()
            for qubits, properties in by_qubits.items()
            if qubits and len(qubits) == 2 and properties and properties.error
        ]
        self._cx_error = float(np.median(errors)) if errors else 0.0
        self.useful_cx = math.ceil(_LONGEST_USEFUL / max(self._cx_error, _LEAST_CX_ERROR))

    def _coupled_pairs(self) -> list[Pair]:
        """Let the transpiler place the operator's couplings, and return what is coupled there."""
        num_qubits = self._problem.num_qubits
        every_pair = list(combinations(range(num_qubits), 2))
        coupling_map = self._backend.target.build_coupling_map()
        if coupling_map is None:
            return every_pair
        probe = QuantumCircuit(num_qubits)
        for pair in coupled_pairs(self._problem.terms):
            probe.cx(*pair)
        place = self._manager.run(probe).layout.initial_index_layout(filter_ancillas=True)
        edges = set(map(frozenset, coupling_map.get_edges()))
        return [(a, b) for a, b in every_pair if frozenset([place[a], place[b]]) in edges]

    def best(self, designs: list[Design], max_cx: int | None) -> tuple[Design, float]:
        """Return the design closest to the Gibbs state under the noise, and that fidelity."""
        from qiskit_aer import AerSimulator  # Slow to import, and only a backend needs it.

        vectors = np.linalg.eigh(real_if_exact(self._problem.terms.to_matrix()))[1]
        gibbs_root = vectors * np.exp(log_boltzmann(self._problem.levels, 1) / 2)
        candidates = []
        for design in self._shortlist(designs, gibbs_root):
            circuit = self._for_simulation(design, math.inf if max_cx is None else max_cx)
            if circuit is not None:
                candidates.append((design, circuit))
        simulator = self._backend
        if not isinstance(simulator, AerSimulator):
            simulator = AerSimulator.from_backend(simulator)
        circuits = [circuit for _, circuit in candidates]
        result = simulator.run(circuits, method="density_matrix", shots=1).result()
        states = [result.data(number)["density_matrix"].data for number in range(len(candidates))]
        fidelities = [_fidelity(gibbs_root.conj().T @ state @ gibbs_root) for state in states]
        winner = int(np.argmax(fidelities))
        return candidates[winner][0], fidelities[winner]

    def _shortlist(self, designs: list[Design], gibbs_root: np.ndarray) -> list[Design]:
        """Return the designs that promise most, and the best of each length."""
        overlaps: dict[int, np.ndarray] = {}  # Many designs share their basis.
        promises = []
        for design in designs:
            if id(design.basis) not in overlaps:
                overlaps[id(design.basis)] = gibbs_root.conj().T @ design.basis.vectors()
            product = overlaps[id(design.basis)] * np.exp(design.log_weights / 2)
            ideal = _fidelity(product @ product.conj().T)
            promises.append(ideal * (1 - self._cx_error) ** design.num_cx)
        ranked = [designs[number] for number in np.argsort(promises)[::-1]]
        by_length: dict[int, int] = {}
        for rank, design in enumerate(ranked):
            by_length.setdefault(int(math.log(1 + design.num_cx, _CX_RATIO)), rank)
        ranks = {*range(min(_NUM_FAVOURITES, len(ranked))), *by_length.values()}
        return [ranked[rank] for rank in sorted(ranks)]

    def _for_simulation(self, design: Design, max_cx: float) -> QuantumCircuit | None:
        """Return the transpiled circuit that saves its state, unless routing made it too large."""
        num_qubits = self._problem.num_qubits
        weights = np.zeros(2**num_qubits)
        weights[: len(design.log_weights)] = np.exp(design.log_weights)
        logical = mixtures.preparation(weights, design.basis.circuit(), self._ancillas)
        routed = self._manager.run(logical)
        in_use = {qubit for item in routed.data for qubit in item.qubits}
        if routed.num_nonlocal_gates() > max_cx or len(in_use) > MAX_NOISY_QUBITS:
            return None
        circuit = routed.copy_empty_like()
        for item in routed.data:
            if item.name == "measure":  # This is its mean over all shots.
                circuit.append(_DEPHASING, item.qubits)
            else:
                circuit.append(item)
        places = routed.layout.final_index_layout() if routed.layout else range(num_qubits)
        circuit.save_density_matrix(places[:num_qubits])
        return circuit


def _fidelity(sandwich: np.ndarray) -> float:
    """Return the fidelity of ρ with σ = R R†, from R† ρ R."""
    return float(np.sqrt(np.linalg.eigvalsh(sandwich).clip(0)).sum() ** 2)
