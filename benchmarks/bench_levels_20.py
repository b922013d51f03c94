"""The same on 20 qubits, against `eigsh` on one BLAS thread."""

from .bench_levels import rows


def run():
    return rows(20, ["Ising", "Heisenberg"], [("eigsh", 1)])
