"""Optimised protocols: an X gate against qutip-qtrl's GRAPE, and Grover search against theory.

The gate acts on the two lowest levels of a three-level transmon with an anharmonicity of
-2π × 0.3 GHz. It lasts 10 ns, and has two drives of 20, 100 or 400 values each, bounded by
2π × 0.1 GHz. Ours are joined by straight lines, and GRAPE's are steps. Both searches start from the
same five random pulses and stop at a process infidelity of 1e-6, which a separate run checks; the
times are for all five. GRAPE's own error is one minus the square root of that fidelity, so it is
asked for 5e-7.

The search is for one of 1,024 items, over a time of 100, from the linear schedule. It is compared
with the schedule of "Quantum Search by Local Adiabatic Evolution" (Roland and Cerf).
"""

import time

import numpy as np
from qiskit.circuit import ParameterVector
from scipy.linalg import expm
from scipy.sparse.linalg import LinearOperator

from qiskit_adiabatic import TimeDependentHamiltonian, evolve, optimize_schedule, propagator

from .harness import best_time, compare, duration

LOWER = np.diag([1, 2**0.5], 1)
DRIFT = np.diag([0, 0, -2 * np.pi * 0.3])
DRIVES = [(LOWER + LOWER.T) / 2, 1j * (LOWER.T - LOWER) / 2]
BOUND, GATE_TIME, INFIDELITY = 2 * np.pi * 0.1, 10, 1e-6
ITEMS, SEARCH_TIME = 2**10, 100


def starts(slots):
    return np.random.default_rng(0).uniform(-BOUND / 2, BOUND / 2, (5, 2, slots))


def gate_infidelity(unitary):
    return 1 - abs(unitary[0, 1] + unitary[1, 0]) ** 2 / 4


def our_gate(slots):
    pulses = [ParameterVector(name, slots) for name in "xy"]
    transmon = TimeDependentHamiltonian([DRIFT, *zip(DRIVES, pulses, strict=True)], GATE_TIME)
    options = {"target": "X", "bounds": (-BOUND, BOUND), "infidelity": INFIDELITY}
    return lambda: [
        optimize_schedule(transmon, initial_values=x.ravel(), **options) for x in starts(slots)
    ]


def grape(start):
    import qutip
    from qutip_qtrl.pulseoptim import create_pulse_optimizer

    # A target without the third level makes GRAPE's figure the overlap within the qubit.
    target = qutip.Qobj(np.array([[0, 1, 0], [1, 0, 0], [0, 0, 0]]) * 1.5)
    optimizer = create_pulse_optimizer(
        qutip.Qobj(DRIFT),
        [qutip.Qobj(drive) for drive in DRIVES],
        qutip.qeye(3),
        target,
        num_tslots=start.shape[1],
        evo_time=GATE_TIME,
        amp_lbound=-BOUND,
        amp_ubound=BOUND,
        fid_err_targ=INFIDELITY / 2,
        dyn_type="UNIT",
        fid_params={"phase_option": "PSU"},
    )
    optimizer.dynamics.initialize_controls(start.T.copy())
    optimizer.dynamics.fid_computer.dimensional_norm = 3.0
    optimizer.dynamics.fid_computer.flag_system_changed()
    return optimizer.run_optimization().final_amps


def of_steps(amplitudes):
    unitary = np.eye(3)
    for row in amplitudes:
        unitary = (
            expm(-1j * GATE_TIME / len(amplitudes) * (DRIFT + np.tensordot(row, DRIVES, 1)))
            @ unitary
        )
    return unitary


def grover(schedule=None):
    marked = np.eye(1, ITEMS)[0]
    operators = [
        LinearOperator((ITEMS, ITEMS), lambda v, u=u: -u * (u @ v.ravel()), dtype=complex)
        for u in (np.full(ITEMS, ITEMS**-0.5), marked)
    ]
    return TimeDependentHamiltonian.annealing(*operators, SEARCH_TIME, schedule)


def roland_cerf(u):
    root = (ITEMS - 1) ** 0.5
    return 0.5 + np.tan((2 * u - 1) * np.arctan(root)) / (2 * root)


def run():
    for slots in 20, 100, 400:
        ours = max(gate_infidelity(propagator(best.system).data) for best in our_gate(slots)())
        theirs = max(gate_infidelity(of_steps(grape(start))) for start in starts(slots))
        peers = {"qutip-qtrl GRAPE": best_time(lambda n=slots: [*map(grape, starts(n))], 0.5)}
        figures = f"{ours:.0e} (peer {theirs:.0e})"
        yield compare(f"X gate, {slots} values", our_gate, (slots,), peers, Infidelity=figures)
    linear, local = (1 - evolve(grover(schedule)).fidelity for schedule in (None, roland_cerf))
    seconds = time.perf_counter()
    found = optimize_schedule(grover(), progress=False)
    seconds = time.perf_counter() - seconds
    best = 1 - evolve(found.system).fidelity
    figures = f"{best:.3f} (Roland and Cerf {local:.3f}; linear {linear:.3f})"
    yield {"Case": "Grover search, 10 qubits", "Ours": duration(seconds), "Infidelity": figures}
