"""Protective readings of duration 200 and pointer width 0.05, against QuTiP.

The system is an Ising ring −ΣZZ − 1.5 ΣX, or a dense random Hamiltonian with levels from −8 to 8,
and the observable is X on one qubit. Dephasing is Z on each qubit at the rate 0.001. QuTiP gets
our own split by pointer momentum, sparse operators where they are, the ground energy moved to
zero, and vern9 at our tolerance of 1e-8. It is timed on the run in the middle of the grid and
extrapolated to all of them: 72 for a closed system, and 2,628 blocks of the joint state for an open
one. "Difference" compares that run with ours, relative to its norm.
"""

import math
import time

import numpy as np
from qiskit.quantum_info import SparsePauliOp, random_hermitian

from qiskit_adiabatic import protective_measurement

from .harness import compare

DURATION, WIDTH, RATE = 200.0, 0.05, 1e-3
CASES = [(1, "ring"), (6, "ring"), (6, "dense"), (10, "ring"), (1, "dephasing"), (3, "dephasing")]


def system(num_qubits, kind):
    """Return the Hamiltonian, the observable and the jump operators."""

    def paulis(*terms):
        return SparsePauliOp.from_sparse_list(terms, num_qubits)

    qubits = range(num_qubits)
    bonds = (
        [("ZZ", [q, (q + 1) % num_qubits], -1) for q in qubits]
        if num_qubits > 1
        else [("Z", [0], -1)]
    )
    hamiltonian = paulis(*bonds, *[("X", [q], -1.5) for q in qubits])
    if kind == "dense":
        matrix = random_hermitian(2**num_qubits, seed=0).data
        hamiltonian = 8 * matrix / np.linalg.norm(matrix, 2)
    jumps = [paulis(("Z", [q], RATE**0.5)) for q in qubits] if kind == "dephasing" else []
    return hamiltonian, paulis(("X", [0], 1)), jumps


def ours(num_qubits, kind):
    hamiltonian, observable, jumps = system(num_qubits, kind)
    options = {"jump_operators": jumps, "progress": False}
    return lambda: protective_measurement(hamiltonian, observable, DURATION, WIDTH, **options)


def with_qutip(num_qubits, kind, joint):
    """Return the seconds for all the runs, and the difference from ours in one of them."""
    import qutip

    def convert(operator):
        is_dense = isinstance(operator, np.ndarray)
        return qutip.Qobj(operator if is_dense else operator.to_matrix(sparse=True))

    def envelope(t):
        return (1 - math.cos(2 * math.pi * t / DURATION)) / DURATION

    hamiltonian, observable, jumps = system(num_qubits, kind)
    hamiltonian, observable = convert(hamiltonian), convert(observable)
    count, middle = len(joint.momenta), len(joint.momenta) // 2
    energies, basis = np.linalg.eigh(hamiltonian.full())
    hamiltonian, ground = hamiltonian - energies[0], qutip.Qobj(basis[:, :1])
    options = {"method": "vern9", "rtol": 1e-8, "atol": 1e-8, "nsteps": 10**7}
    terms = [hamiltonian, [joint.momenta[middle] * observable, envelope]]
    start = time.perf_counter()
    if jumps:
        qutip.mesolve(terms, ground, [0, DURATION], list(map(convert, jumps)), options=options)
        return (time.perf_counter() - start) * count * (count + 1) / 2, ""
    theirs = qutip.sesolve(terms, ground, [0, DURATION], options=options).final_state.full()
    seconds = (time.perf_counter() - start) * count
    own = joint.terms[0, middle] / np.linalg.norm(joint.terms[0, middle])
    overlap = np.vdot(theirs, own)
    return seconds, f"{np.linalg.norm(own - theirs * overlap / abs(overlap)):.0e}"


def run():
    for case in CASES:
        seconds, difference = with_qutip(*case, ours(*case)()._joint)
        name = f"{case[0]} qubit{'s' if case[0] > 1 else ''}, {case[1]}"
        yield compare(name, ours, case, {"QuTiP (extrapolated)": seconds}, Difference=difference)
