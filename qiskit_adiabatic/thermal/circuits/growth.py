"""Grow a circuit by the moves that lower the free energy most for each CX gate.

One backward pass gives the slope of every move at every place in the circuit. The steepest few are
each put in and optimised with all other angles, and the one that gains most for its CX gates stays.
A long circuit takes several moves at a time, so that it grows in proportion to its length.

The angles are optimised for fixed weights. For general weights those are the exact Boltzmann
weights, handed out in the order of the states' energies. The states' own Boltzmann weights would
give a saddle wherever two energies are equal, and would lose a level that starts too high.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import Operator

from ..._cached import cached_property
from ..._kernels.planes import WeightedEnergy
from ..._lbfgs import Stall, lbfgs
from ...circuit.simulator.decompose import rotations_of
from ..weights import entropy_of, log_boltzmann
from .loading import QubitNetwork
from .moves import Move, MovePool
from .problem import GibbsProblem, Rotations, least_free_energy

_NO_PROBES = np.empty(0, int)
_MAX_PROBES = 48  # places at which all moves are tried
_MOVES_PER_ADDITION = 16  # A circuit of this many moves takes one more at each step.
_NEW_ANGLES = 0.02  # their spread, which is enough to leave a saddle
_NEGLIGIBLE_SHARE = 1e-3  # of the tolerance: the weight of the states that the descents leave out
_DESCENT = Stall(patience=3, relative=3e-3)
_MAX_ITERATIONS = 200
_REUSE = 0.25  # the factor on a move's scores once it is chosen, as it does much the same elsewhere
_ROUNDING = 1e-12  # of an excess
# Growth gives up when this many steps leave this share of the excess. Product weights have a floor.
_PATIENCE = 8
_STALLED_SHARE, _STALLED_PRODUCT_SHARE = 0.97, 0.85


class Weighting(NamedTuple):
    """The weights that a circuit is grown for: general ones, or those of independent qubits.

    A ``warmth`` above 1 multiplies the temperature of the latter. The circuit then resolves levels
    that matter only once it is nearly right, and at no temperature is its best form different.
    """

    product: bool
    warmth: float = 1.0


@dataclass(frozen=True)
class GrownCircuit:
    """A sequence of moves from a pool, with an angle for each of their rotations."""

    pool: MovePool
    numbers: tuple[int, ...]
    angles: np.ndarray

    @cached_property
    def axes(self) -> np.ndarray:
        """The kernel's number for each rotation's axis."""
        return np.concatenate([_NO_PROBES, *(self.pool.axis_numbers[n] for n in self.numbers)])

    @cached_property
    def starts(self) -> np.ndarray:
        """How many rotations come before each move, and last how many there are."""
        return np.cumsum([0, *(len(self.pool.axis_numbers[n]) for n in self.numbers)])

    @cached_property
    def num_cx(self) -> int:
        """The CX gates of all the moves."""
        return sum(self.pool.moves[number].num_cx for number in self.numbers)

    @cached_property
    def energies(self) -> np.ndarray:
        """The mean energy of each basis state after the circuit."""
        return self.pool.energies(self.axes, self.angles)

    def with_moves(
        self, additions: list[tuple[int, int]], rng: np.random.Generator
    ) -> "GrownCircuit":
        """Return the circuit with each (place, move) put in, at small random angles."""
        numbers = list(self.numbers)
        angles = self.angles
        for place, number in sorted(additions, reverse=True):
            numbers.insert(place, number)
            new = rng.normal(0, _NEW_ANGLES, len(self.pool.axis_numbers[number]))
            angles = np.insert(angles, self.starts[place], new)
        return GrownCircuit(self.pool, tuple(numbers), angles)

    def _moves(self) -> Iterator[tuple[Move, list[float]]]:
        for place, number in enumerate(self.numbers):
            angles = self.angles[self.starts[place] : self.starts[place + 1]]
            yield self.pool.moves[number], angles.tolist()

    def vectors(self) -> np.ndarray:
        """Return the image of each basis state, as columns."""
        matrix = Operator(self.pool.unitary(self.axes, self.angles))
        for qubit, item in enumerate(self.pool.frame.ending.data):  # one gate on each qubit
            matrix = matrix.compose(item.operation, [qubit])
        return matrix.data

    def circuit(self) -> QuantumCircuit:
        """Return the circuit in CX and one-qubit gates."""
        circuit = self.pool.frame.ending.copy_empty_like()
        for move, angles in self._moves():
            move.append_to(circuit, angles)
        return circuit.compose(self.pool.frame.ending)

    def rotations(self) -> Rotations:
        """Return the circuit as axes, angles and qubits."""
        rotations = [
            (axis, angle, qubits)
            for move, angles in self._moves()
            for (axis, qubits), angle in zip(move.placed_axes(), angles, strict=True)
        ]
        return rotations + rotations_of(self.pool.frame.ending)


class Growth:
    """One run of growth.

    Args:
        problem: The operator and its spectrum.
        pool: The moves.
        weighting: The weights to grow it for.
        num_trials: How many moves are optimised at each step, while the circuit is short.
        rng: The source of the new angles.
        report: Called after each iteration of a descent.
    """

    def __init__(
        self,
        problem: GibbsProblem,
        pool: MovePool,
        weighting: Weighting,
        num_trials: int,
        rng: np.random.Generator,
        report: Callable[[], object],
    ) -> None:
        self._problem, self._pool, self._weighting = problem, pool, weighting
        self._num_trials, self._rng, self._report = num_trials, rng, report
        self._costs = np.array([move.num_cx for move in pool.moves], int)
        self._network: QubitNetwork | None = None

    def circuits(self, max_cx: Callable[[], int]) -> Iterator[GrownCircuit]:
        """Yield ever longer circuits, until they stall or no move fits within ``max_cx()``."""
        free = [(0, number) for number in np.flatnonzero(self._costs == 0).tolist()]
        circuit = GrownCircuit(self._pool, (), np.empty(0)).with_moves(free, self._rng)
        circuit, excess = self._descend(circuit, *self._objective(circuit))
        history = [excess]
        share = _STALLED_PRODUCT_SHARE if self._weighting.product else _STALLED_SHARE
        while True:
            yield circuit
            if len(history) > _PATIENCE and history[-1] >= share * history[-1 - _PATIENCE]:
                return
            energy, offset = self._objective(circuit)
            options = self._options(circuit, energy, max_cx() - circuit.num_cx)
            if not options:
                return
            before = energy(circuit.axes, circuit.angles, _NO_PROBES)[0] + offset
            trials = [
                self._descend(circuit.with_moves(additions, self._rng), energy, offset)
                for additions in options
            ]
            # The gain is a ratio, so that a move which ends the search is worth its higher cost.
            gains = np.log([max(before, _ROUNDING) / max(after, _ROUNDING) for _, after in trials])
            rates = gains / [trial.num_cx - circuit.num_cx for trial, _ in trials]
            circuit, excess = trials[np.argmax(rates)]
            history.append(excess)

    def _objective(self, circuit: GrownCircuit) -> tuple[WeightedEnergy, float]:
        """Choose the weights. Return the mean energy, and what to add to it to get the excess."""
        warmth = self._weighting.warmth
        if self._weighting.product:
            log_weights = self._product_weights(circuit.energies / warmth)
        else:
            log_weights = np.empty_like(circuit.energies)
            ranks = np.lexsort([circuit.energies, self._pool.sectors])
            log_weights[ranks] = log_boltzmann(self._pool.sector_levels, warmth)
        weights = np.exp(log_weights)
        exact = least_free_energy(self._problem.levels / warmth)
        offset = -warmth * (entropy_of(log_weights) + exact)
        left_out = weights < _NEGLIGIBLE_SHARE * self._problem.tolerance / len(weights)
        offset += weights[left_out] @ circuit.energies[left_out]
        return self._pool.weighted_energy(np.where(left_out, 0, weights)), offset

    def _product_weights(self, energies: np.ndarray) -> np.ndarray:
        """Return ln p for independent qubits, improved from that of the last step."""
        if self._network is None:
            self._network = QubitNetwork(energies)
            self._network.parents = dict.fromkeys(range(self._problem.num_qubits), 0)
        self._network.energies = energies
        self._network.relax()
        return self._network.loading().log_weights

    def _descend(
        self, circuit: GrownCircuit, energy: WeightedEnergy, offset: float
    ) -> tuple[GrownCircuit, float]:
        """Return the circuit with its angles optimised, and its excess."""

        def objective(angles: np.ndarray) -> tuple[float, np.ndarray]:
            out = energy(circuit.axes, angles, _NO_PROBES)
            return out[0] + offset, out[1:]

        minimum = lbfgs(
            objective,
            circuit.angles,
            max_iterations=_MAX_ITERATIONS,
            stall=_DESCENT,
            memory=20,
            report=lambda *_: self._report(),
        )
        return replace(circuit, angles=minimum.values), max(minimum.loss, 0.0)

    def _options(
        self, circuit: GrownCircuit, energy: WeightedEnergy, spare_cx: int
    ) -> list[list[tuple[int, int]]]:
        """Return the sets of (place, move) that are worth a trial."""
        affordable = np.flatnonzero((self._costs > 0) & (self._costs <= spare_cx))
        if not len(affordable):
            return []
        length = len(circuit.numbers)
        num_affordable = spare_cx // int(self._costs[affordable].max())
        num_added = min(1 + length // _MOVES_PER_ADDITION, num_affordable)
        num_probes = min(max(_MAX_PROBES, num_added), length + 1)
        places = np.sort(self._rng.choice(length + 1, num_probes, replace=False))
        out = energy(circuit.axes, circuit.angles, circuit.starts[places])
        slopes = out[1 + len(circuit.axes) :].reshape(num_probes, -1)
        firsts = [numbers[0] for numbers in self._pool.axis_numbers]
        scores = np.add.reduceat(slopes**2, firsts, axis=1)[:, affordable] / self._costs[affordable]

        # Each stretch of the circuit offers its best moves, of which each trial takes the next.
        options: list[list[tuple[int, int]]] = []
        for _ in range(min(max(self._num_trials // num_added, 1), len(affordable))):
            additions = []
            for stretch in np.array_split(np.arange(num_probes), num_added):
                probe, column = np.unravel_index(scores[stretch].argmax(), scores[stretch].shape)
                additions.append((int(places[stretch[probe]]), int(affordable[column])))
                scores[:, column] *= _REUSE
            options.append(additions)
        return options
