"""How often twice the errors of `thermodynamics` cover the truth, over 40 seeds.

The truth is that of free fermions, at 20 temperatures from 0.3 to 10. The observable is the first
qubit's X for the Ising chain, and the first bond's XX for the XY chain. Neither commutes with H.
"""

import numpy as np
from qiskit.quantum_info import SparsePauliOp

from qiskit_adiabatic.thermal import thermodynamics

from .spin_chains import free_chain, free_curves

TEMPERATURES = np.geomspace(0.3, 10, 20)
NAMES = "free_energy", "energy", "entropy", "heat_capacity", "expectations"


def first_term(model, n):
    """Return an observable and its exact means, which are a derivative of the free energy."""

    def free_energy(change):
        if model == "XY":  # XX and YY have equal means
            hops = np.diag(2 + change * np.eye(n - 1)[0], 1)
            modes = np.linalg.eigvalsh(hops + hops.T)
        else:
            couplings = np.diag(1 + change * np.eye(n)[0]) + np.eye(n, k=1)
            modes = 2 * np.linalg.svd(couplings, compute_uv=False)
        return free_curves(modes, TEMPERATURES)[0]

    label = "XX" if model == "XY" else "X"
    return SparsePauliOp(label.rjust(n, "I")), (free_energy(1e-4) - free_energy(-1e-4)) / 2e-4


def run():
    for model, n, tolerance in (
        ("XY", 16, None),
        ("XY", 16, 0.03),
        ("Ising", 14, None),
        ("Ising", 14, 0.03),
    ):
        operator, modes = free_chain(model, n)
        observable, means = first_term(model, n)
        exact = dict(zip(NAMES, [*free_curves(modes, TEMPERATURES), means], strict=True))
        options = {"observables": [observable], "tolerance": tolerance, "progress": False}
        curves = [thermodynamics(operator, TEMPERATURES, seed=s, **options) for s in range(40)]
        row = {"Case": f"{model} chain, {n} sites", "Tolerance": tolerance or "default"}
        for name, title in zip(NAMES, ["F", "E", "S", "C", "Observable"], strict=True):
            covers = [
                abs(getattr(c, name) - exact[name]) < 2 * getattr(c.errors, name) for c in curves
            ]
            row[title] = f"{np.mean(covers):.0%}"
        yield row
