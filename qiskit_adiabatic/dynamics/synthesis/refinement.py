"""Find a short product formula that meets an accuracy, by simulating ever finer ones."""

import math

import numpy as np
from qiskit import QuantumCircuit

from .product_formula import ProductFormula

# N steps of order p through a conflict of W radians err by about  C W (W / N)^p.  These values of C
# are below those met in sweeps, drives and spin chains, so that the N which follows is too small.
_ERROR_CONSTANTS = {1: 1e-3, 2: 3e-3, 4: 1e-4}
_ASYMPTOTIC_ERROR = 0.5  # below this distance between unit vectors, the error falls as N^-p
_MAX_GROWTH = 4  # of the number of steps, while the error is larger
_MARGIN = 1.05
_REMEDY = "Loosen accuracy, or give num_steps alone for a circuit that is not checked."


def fewest_steps(
    formula: ProductFormula, accuracy: float, orders: list[int], min_steps: int
) -> dict[int, int]:
    """Return a low estimate of the steps that each order needs, and refuse a hopeless job."""
    conflict = formula.conflict()
    steps = {}
    for order in orders:
        steps_per_radian = (_ERROR_CONSTANTS[order] * conflict / accuracy) ** (1 / order)
        steps[order] = max(min_steps, math.ceil(conflict * steps_per_radian))
    _check_some_order_fits(formula, steps)
    return steps


def refine(
    formula: ProductFormula,
    first_steps: dict[int, int],
    start: np.ndarray,
    target: np.ndarray,
    accuracy: float,
    progress: bool,
) -> QuantumCircuit:
    """Return the shortest circuit found that takes ``start`` to within the accuracy of ``target``.

    Args:
        formula: What builds the circuits.
        first_steps: The number of steps to try first, for each order.
        start: The initial state vector.
        target: The true final one.
        accuracy: The distance allowed.
        progress: Whether building a long circuit shows a bar.

    Returns:
        The circuit.
    """
    steps = dict(first_steps)
    while True:
        order = _check_some_order_fits(formula, steps)
        circuit = formula.circuit(formula.weighted_grid(steps[order]), order, progress)
        error = float(np.linalg.norm(_simulate(circuit, start) - target))
        if error <= accuracy:
            return circuit
        growth = _MARGIN * (error / accuracy) ** (1 / order)
        if error > _ASYMPTOTIC_ERROR:
            growth = min(growth, _MAX_GROWTH)
        steps[order] = math.ceil(steps[order] * growth)


def _check_some_order_fits(formula: ProductFormula, steps: dict[int, int]) -> int:
    """Return the order whose circuit is the shortest, if that is not too long."""
    order = min(steps, key=lambda order: steps[order] * formula.gates_per_step(order))
    formula.check_size(steps[order], order, _REMEDY)
    return order


def _simulate(circuit: QuantumCircuit, start: np.ndarray) -> np.ndarray:
    from qiskit_aer import AerSimulator  # slow to import, and needed by few

    run = QuantumCircuit(circuit.num_qubits)
    run.set_statevector(start)
    run.compose(circuit, inplace=True)
    run.save_statevector()
    run.global_phase = 0  # Aer would apply it before it sets the state.
    state = AerSimulator(method="statevector").run(run, shots=1).result().get_statevector()
    return np.exp(1j * float(circuit.global_phase)) * state.data
