"""`fit_qml` on simulated counts from Gibbs states of chains, with every one-site and neighbour term
drawn with a spread of 0.3 T. The peer is maximum-likelihood tomography over all states, by the RρR
iteration in plain NumPy, run until ln L gains under 0.01 in a step. The last rows count how often
two errors cover a true coefficient, in 200 random chains of 2 to 4 qubits with 2,000 to 100,000
shots in each basis, half of them with readout errors, and in 200 with a spread of 0.8 T.
"""

import warnings
from functools import partial

import numpy as np
from qiskit.quantum_info import state_fidelity

from qiskit_adiabatic import SamplingWarning
from qiskit_adiabatic.thermal import fit_qml
from tests.thermal.counts import experiments

from .harness import best_time, compare


def experiment(num_qubits, is_complete, shots, spread=0.3, seed=0):
    rng = np.random.default_rng(seed)
    terms = experiments.chain_terms(num_qubits)
    coefficients = rng.normal(0, spread, len(terms))
    rho = experiments.gibbs(terms, coefficients)
    bases = experiments.all_bases(num_qubits) if is_complete else experiments.bases_for(terms)
    return terms, coefficients, experiments.measure(rho, bases, shots, rng)


def prepare(*case):
    terms, _, data = experiment(*case)
    return partial(fit_qml, data, terms=terms, progress=False)


def tomography(data):
    turns = np.vstack([experiments.turn(basis) for basis in data.bases])
    counts = data.counts.ravel()
    rho, best = np.eye(turns.shape[1]) / turns.shape[1], -np.inf
    while True:
        chances = np.vecdot(turns, turns @ rho).real
        if (value := counts @ np.log(chances)) < best + 0.01:
            return rho
        pull = turns.conj().T * (counts / chances) @ turns
        rho, best = pull @ rho @ pull, value
        rho /= rho.trace()


def coverage(case, chains):
    deviations = []
    for terms, coefficients, data in chains:
        with warnings.catch_warnings(action="ignore", category=SamplingWarning):
            state = fit_qml(data, terms=terms)
        is_bounded = np.isfinite(state.coefficient_errors)
        deviations += list(
            (abs(state.coefficients - coefficients) / state.coefficient_errors)[is_bounded]
        )
    return {
        "Case": case,
        "Within 2σ": f"{np.mean(np.less(deviations, 2)):.1%} of {len(deviations):,}",
    }


def run():
    for case in (3, True, 400), (5, True, 400), (8, False, 4000):
        terms, coefficients, data = experiment(*case)
        rho = experiments.gibbs(terms, coefficients)
        loss = 1 - state_fidelity(prepare(*case)().density_matrix(), rho, validate=False)
        columns, peers = {"Infidelity": f"{loss:.1e}"}, {}
        if case[1]:
            theirs = 1 - state_fidelity(tomography(data), rho, validate=False)
            columns["Peer's infidelity"] = f"{theirs:.1e} ({theirs / loss:.0f}×)"
            peers = {"tomography": best_time(partial(tomography, data), 0.3)}
        name = f"{case[0]} qubits, {len(data.bases)} bases, {case[2]:,} shots each"
        yield compare(name, prepare, case, peers, **columns)
    yield coverage("Random chains", map(experiments.random_chain, range(100, 300)))
    yield coverage("Cold chains", (experiment(3, False, 4000, 0.8, seed) for seed in range(200)))
