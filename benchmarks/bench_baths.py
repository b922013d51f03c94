"""The adiabatic master equation against QuTiP's `brmesolve`.

A transverse field is swept linearly into an all-to-all spin glass over a time of 60. Each qubit
couples through Z to its own Ohmic bath, with η = 0.001, a cutoff of 8 and a temperature of 0.5.
There is no Lamb shift, since `brmesolve` has none. QuTiP runs with `sec_cutoff=1e-4`, and gets the
spectrum as a table, which is its fastest form. We run at the default tolerance, and again at one
that matches QuTiP's error. Errors are the largest entry's distance from our run at 1e-9.
"""

import time

import numpy as np

from qiskit_adiabatic import OhmicBath, evolve
from tests.dynamics.plain_davies import spin_glass, z_on_each

from .harness import compare

DURATION = 60
BATH = OhmicBath(1e-3, 8, 0.5, lamb_shift=False)


def ours(n, tolerance):
    options = {"bath": BATH, "tolerance": tolerance, "progress": False}
    return lambda: evolve(spin_glass(n, DURATION), **options).states[-1]


def with_qutip(n):
    """Return the final state and the seconds taken."""
    import qutip

    driver, problem = (qutip.Qobj(operator.matrix) for operator in spin_glass(n, 1).operators)
    terms = [[driver, lambda t: 1 - t / DURATION], [problem, lambda t: t / DURATION]]
    frequencies = np.linspace(-20, 20, 4001)
    spectrum = qutip.coefficient(BATH.rate(frequencies), tlist=frequencies)
    baths = [(qutip.Qobj(z), spectrum) for z in z_on_each(n)]
    state, options = qutip.Qobj(np.full(2**n, 2 ** (-n / 2))), {"nsteps": 10**6}
    start = time.perf_counter()
    run = qutip.brmesolve(terms, state, [0, DURATION], baths, sec_cutoff=1e-4, options=options)
    return run.states[-1].full(), time.perf_counter() - start


def run():
    for n in 4, 5:
        exact = ours(n, 1e-9)()
        state, seconds = with_qutip(n)
        theirs = abs(state - exact).max()
        errors = {tolerance: abs(ours(n, tolerance)() - exact).max() for tolerance in (1e-4, 1e-5)}
        matching = max(tolerance for tolerance, error in errors.items() if error <= theirs)
        for tolerance in None, matching:
            yield compare(
                f"{n} qubits, tolerance {tolerance or 'by default'}",
                ours,
                (n, tolerance),
                {"brmesolve": seconds},
                Errors=f"ours {abs(ours(n, tolerance)() - exact).max():.0e}, QuTiP {theirs:.0e}",
            )
