"""Collect designs for a Gibbs state: exact synthesis, and circuits grown in several ways."""

import math
from collections.abc import Callable, Collection, Iterator

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp

from ... import _checks
from ...algebra.operators import real_if_exact
from ...circuit import state_preparation
from ...circuit.synthesis import MAX_SYNTHESISED_QUBITS, append_unitary
from .growth import GrownCircuit, Growth, Weighting
from .loading import loadings
from .moves import MovePool
from .problem import (
    Design,
    Eigenbasis,
    GibbsProblem,
    KnownBasis,
    Pair,
    coupled_pairs,
    flip_span,
    flips_of,
    frames,
    is_real,
    least_free_energy,
)

MAX_GROWN_CX = 20_000
_SHANNON_CX_PER_ENTRY = 0.44  # Exact synthesis of n ≥ 7 qubits takes over 0.44 × 4ⁿ CX gates.
_MAX_WORK = 200_000_000  # enough for any real chain of 12 qubits
_COMPLEX_WORK = 5  # Twice the rows, and 15 axes on a pair in place of 6.
_WARM_SPREAD = 0.8  # of the energy over T, for each qubit, at which all modes have some weight
# How many moves each step tries, and how many runs of each kind are made, up to so many qubits.
_EFFORTS = {4: (8, 2), 6: (8, 1), 12: (4, 1)}


def check_growth(terms: SparsePauliOp) -> None:
    """Refuse an operator for which each step of growth would take many minutes."""
    best = frames(terms)[0].terms
    entries = 2**terms.num_qubits * len(flip_span(flips_of(best)))
    work = entries * len(coupled_pairs(terms)) * (1 if is_real(best) else _COMPLEX_WORK)
    what = "The work of growing a circuit, as entries of U times coupled pairs,"
    _checks.within_limit(work, _MAX_WORK, what, "Give circuit or num_layers, or use fit_qvi.")


class DesignSearch:
    """Finds designs, and keeps all that no other from the same run beats in both CX and excess.

    Args:
        problem: The operator and its spectrum.
        pairs: The qubits that a CX may join, each in ascending order.
        max_cx: The most CX gates in a design. With None, only the tolerance ends the search.
        rng: The source of the new angles.
        report: Called after each iteration of a descent.
    """

    def __init__(
        self,
        problem: GibbsProblem,
        pairs: Collection[Pair],
        max_cx: int | None,
        rng: np.random.Generator,
        report: Callable[[], object],
    ) -> None:
        self._problem, self._pairs, self._rng, self._report = problem, pairs, rng, report
        self._has_budget = max_cx is not None
        self._max_cx = MAX_GROWN_CX if max_cx is None else max_cx  # It falls with each success.
        if problem.num_qubits > MAX_SYNTHESISED_QUBITS:
            self._max_cx = min(self._max_cx, int(_SHANNON_CX_PER_ENTRY * 4**problem.num_qubits))

    def designs(self) -> list[Design]:
        """Run the search, and return the designs. There is always one without any CX gate."""
        designs = []
        if (basis := self._exact_basis()) is not None:
            designs += self._designs_for(basis, basis.circuit().count_ops().get("cx", 0))
        for growth in self._growths():
            if self._max_cx < 0:
                break
            designs += self._designs_of_run(growth)
        return designs

    def _exact_basis(self) -> KnownBasis | None:
        """Return the ground state's own preparation, if that suffices, or the whole eigenbasis."""
        problem = self._problem
        is_pure = problem.excess(0.0) < problem.tolerance
        is_affordable = problem.num_qubits <= MAX_SYNTHESISED_QUBITS and not problem.product
        has_all_pairs = len(self._pairs) == math.comb(problem.num_qubits, 2)
        if not has_all_pairs or not (is_pure or is_affordable):
            return None
        vectors = np.linalg.eigh(real_if_exact(problem.terms.to_matrix()))[1]
        if is_pure:
            return KnownBasis(state_preparation(vectors[:, 0]), vectors[:, :1], problem.levels[:1])
        circuit = QuantumCircuit(problem.num_qubits)
        append_unitary(circuit, vectors, range(problem.num_qubits))
        return KnownBasis(circuit, vectors, problem.levels)

    def _growths(self) -> Iterator[Growth]:
        """Yield the runs. Those that may end soonest come first, and cut the others short."""
        problem = self._problem
        limit = min(size for size in _EFFORTS if size >= problem.num_qubits)
        num_trials, num_repeats = _EFFORTS[limit]
        for pool, weighting in self._plans():
            for _ in range(num_repeats):
                yield Growth(problem, pool, weighting, num_trials, self._rng, self._report)

    def _plans(self) -> Iterator[tuple[MovePool, Weighting]]:
        problem = self._problem
        choices = frames(problem.terms)
        # Free fermions need just the operator's own pairs, and independent qubits.
        own_pairs = [pair for pair in coupled_pairs(problem.terms) if pair in self._pairs]
        spread = problem.levels.std() / math.sqrt(problem.num_qubits)
        warm = Weighting(product=True, warmth=max(spread / _WARM_SPREAD, 1.0))
        yield MovePool(choices[0], own_pairs, symmetric=True, dressed=False), warm

        weightings = [Weighting(product=True)]
        if not problem.product:
            weightings.append(Weighting(product=False))
        variants = [(choices[0], True)]
        if self._has_budget or problem.product:  # These may be better off breaking a symmetry.
            variants += [(frame, False) for frame in choices]
        for frame, symmetric in variants:
            pool = MovePool(frame, self._pairs, symmetric=symmetric, dressed=True)
            for weighting in weightings:
                yield pool, weighting

    def _designs_of_run(self, growth: Growth) -> list[Design]:
        """Return the designs along one run; without a budget, only from circuits good enough."""
        problem = self._problem
        designs: list[Design] = []
        fallback: GrownCircuit | None = None
        for circuit in growth.circuits(lambda: self._max_cx):
            least_excess = problem.excess(least_free_energy(circuit.energies))
            if self._has_budget or least_excess < problem.tolerance or not circuit.num_cx:
                designs = _front(designs + self._designs_for(circuit, circuit.num_cx))
            elif circuit.num_cx + 2**problem.num_qubits <= self._max_cx:  # Any weights will fit.
                fallback = circuit
        if fallback is not None:
            designs += self._designs_for(fallback, fallback.num_cx)
        return _front(designs)

    def _designs_for(self, basis: Eigenbasis, basis_cx: int) -> list[Design]:
        """Return the basis with ever costlier weights, up to the first that is good enough."""
        problem, designs = self._problem, []
        for loading in loadings(basis.energies, () if problem.product else self._pairs):
            num_cx = basis_cx + loading.num_cx
            if num_cx > self._max_cx:
                break
            excess = problem.excess(loading.free_energy)
            designs.append(Design(basis, loading.log_weights, excess, num_cx))
            if excess < problem.tolerance:
                self._max_cx = num_cx - 1
        return designs


def _front(designs: list[Design]) -> list[Design]:
    """Return the designs that have less excess than every cheaper one."""
    front: list[Design] = []
    for design in sorted(designs, key=lambda design: (design.num_cx, design.excess)):
        if not front or design.excess < front[-1].excess:
            front.append(design)
    return front
