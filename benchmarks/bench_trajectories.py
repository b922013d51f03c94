"""Quantum trajectories against QuTiP's `mcsolve`, both on all cores.

A transverse field is swept linearly into an all-to-all spin glass over a time of 20, while each
qubit decays at the rate 0.01. Both solvers run at their default tolerances and record the final
cost. QuTiP gets the faster of two integrators, and its time leaves out building its matrices. The
last column gives each mean cost with its standard error.
"""

import os
import time

import numpy as np
from qiskit.quantum_info import SparsePauliOp

from qiskit_adiabatic import evolve
from tests.dynamics.plain_davies import spin_glass

from .harness import compare, duration, first_call

DURATION = 20


def decays(n):
    return [
        SparsePauliOp.from_sparse_list([("X", [i], 0.05), ("Y", [i], 0.05j)], n) for i in range(n)
    ]


def ours(n, count):
    sweep, jumps = spin_glass(n, DURATION), decays(n)
    options = {"observables": [sweep.problem], "seed": 0, "progress": False}
    return lambda: evolve(sweep, jump_operators=jumps, num_trajectories=count, **options)


def falling(t):
    return 1 - t / DURATION


def rising(t):
    return t / DURATION


def with_qutip(n, count, method):
    """Return the seconds taken, and the mean cost with its error."""
    import qutip

    operators = [operator.paulis for operator in spin_glass(n, 1).operators] + decays(n)
    driver, problem, *jumps = (qutip.Qobj(op.to_matrix(sparse=True)) for op in operators)
    terms, state = [[driver, falling], [problem, rising]], qutip.Qobj(np.full(2**n, 2 ** (-n / 2)))
    options = {"method": method, "nsteps": 10**6, "progress_bar": "", "store_states": False}
    options |= {"map": "parallel", "num_cpus": os.cpu_count()}
    start = time.perf_counter()
    run = qutip.mcsolve(
        terms, state, [0, DURATION], jumps, e_ops=[problem], ntraj=count, seeds=0, options=options
    )
    return time.perf_counter() - start, run.expect[0][-1], run.std_expect[0][-1] / count**0.5


def run():
    for n, count in (4, 500), (10, 100):
        seconds, mean, error = min(with_qutip(n, count, method) for method in ("adams", "vern7"))
        result = ours(n, count)()
        own, own_error = result.expectation_values.item(), result.errors.expectation_values.item()
        yield compare(
            f"{n} qubits, {count:,} trajectories",
            ours,
            (n, count),
            {"mcsolve": seconds},
            Cost=f"ours {own:.2f} ± {own_error:.2f}, QuTiP {mean.real:.2f} ± {error.real:.2f}",
        )
    seconds, peak, added = first_call(ours, 18, 8)
    memory = f"{peak:.0f} MB (+{added:.0f})"
    yield {
        "Case": "18 qubits, 8 trajectories",
        "First call": duration(seconds),
        "Peak memory": memory,
    }
