"""The benchmark of ``bench_levels`` on 20 qubits, where the peers take minutes."""

from .bench_levels import rows


def run():
    return rows(20)
