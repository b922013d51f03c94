"""The other calls of the dynamics and thermal parts, timed as in the table above.

Tracks are the published circle model's at g = 20, sweeps are Ising chains, and the particle is the
paper's well. Where a peer can do the job, it gets its matrices ready-made.
"""

import warnings
from functools import cache, partial

import numpy as np
from qiskit.quantum_info import DensityMatrix, SparsePauliOp, partial_trace, random_density_matrix

from qiskit_adiabatic import (
    ConstantSpeed,
    Counterdiabatic,
    Resonant,
    SmoothRamp,
    TimeDependentHamiltonian,
    Track,
    control_fields,
    evolve,
    finite_time_circuit,
    minimum_gap,
    protective_circuit,
    protective_measurement,
    required_g,
    thermal,
)

from .bench_interfaces import paper_model
from .bench_qvi import chain, well
from .harness import growth_rows

SPEED = ConstantSpeed(g=20)


def tracks(count):
    return paper_model().track(np.random.default_rng(1).uniform(-1, 1, (count, 2)))


def long_track(length):
    angles = np.random.default_rng(1).uniform(-3, 3, length)
    return Track(None, [("XYZ"[k % 3], angle) for k, angle in enumerate(angles)])


def sweep(n, duration=10):
    field = SparsePauliOp.from_sparse_list([("X", [q], -1) for q in range(n)], n)
    return TimeDependentHamiltonian.annealing(field, chain("Ising", n), duration)


def track_trace(points, timing=SPEED):
    track = tracks(1)[0]
    return lambda: evolve(track, timing, num_points=points).fidelities


def sweep_trace(n, points):
    return lambda: evolve(sweep(n), num_points=points).fidelities


def qutip_trace(n, points):
    import qutip

    a, b = (qutip.Qobj(op.data.to_matrix(sparse=True).real) for op in sweep(n).operators)
    hamiltonian = qutip.QobjEvo([a, [b - a, lambda t: t / 10]])
    options = {"method": "vern9", "atol": 1e-11, "rtol": 1e-9}

    def ground(t):
        return hamiltonian(t).eigenstates(sparse=n > 6, eigvals=1)[1][0]

    def fidelity(t, state):
        return abs(ground(t).overlap(state)) ** 2

    times = np.linspace(0, 10, points)
    return lambda: qutip.sesolve(hamiltonian, ground(0), times, e_ops=fidelity, options=options)


def on_result(method, points):
    return partial(getattr(evolve(sweep(10), num_points=points), method), chain("Ising", 10))


@cache
def spins(n):
    return thermal.fit_qvi(chain("Ising", n), 0.3, num_states=16)


@cache
def particle():
    return thermal.fit_qvi(thermal.Particle(well), 3)


@cache
def paths(count, periodic):
    options = {"num_paths": count, "periodic": periodic, "seed": 0, "progress": False}
    return thermal.sample_paths(thermal.Particle(well), 0.1 if periodic else 3, **options)


def entropy(dim, peer=False):
    rho, sigma = (random_density_matrix(dim, seed=seed) for seed in range(2))
    if not peer:
        return partial(thermal.relative_entropy, rho, sigma)
    import qutip

    return partial(qutip.entropy_relative, qutip.Qobj(rho.data), qutip.Qobj(sigma.data))


def cases():
    for timing in SPEED, SmoothRamp(20):
        name = f"Fidelity trace of a track, {type(timing).__name__}, points"
        yield name, partial(track_trace, timing=timing), (200, 2000), None
    for timing in Resonant(0.99), Counterdiabatic(1):
        name = f"`evolve`, {type(timing).__name__}, tracks"
        yield name, lambda n, t=timing: partial(evolve, tracks(n), t), (2000, 20_000), None
    ode = partial(evolve, timing=SPEED, method="ode")
    yield "`evolve` by ODE, rotations", lambda n: partial(ode, long_track(n)), (15, 150), None
    yield "`required_g`, tracks", lambda n: partial(required_g, tracks(n), 0.99), (200, 2000), None
    for call in control_fields, finite_time_circuit:
        name = f"`{call.__name__}`, rotations"
        yield name, lambda n, f=call: partial(f, long_track(n), SPEED), (15, 150), None
    name = "`Track.from_circuit`, rotations"
    yield name, lambda n: partial(Track.from_circuit, long_track(n).to_circuit()), (100, 1000), None
    for n in 4, 8, 12:
        name, peer = f"Fidelity trace of a sweep on {n} qubits, points", partial(qutip_trace, n)
        yield name, partial(sweep_trace, n), (20, 200), ("QuTiP", peer)
    yield "`minimum_gap`, qubits", lambda n: partial(minimum_gap, sweep(n)), (9, 12), None
    yield "`expectations` on 10 qubits, points", partial(on_result, "expectations"), (50, 500), None
    name = "`finite_time_circuit` of a sweep on 4 qubits, duration"
    yield name, lambda t: partial(finite_time_circuit, sweep(4, t)), (10, 100), None
    for call in protective_measurement, protective_circuit:
        name = f"`{call.__name__}`, duration"
        yield name, lambda t, f=call: partial(f, [-0.8, 0, -0.6], "Z", t, 0.05), (200, 2000), None
    one_reading = partial(paper_model().verify, pointer_width=0.05)
    name = "`verify` with one reading, rows"
    yield name, lambda n: partial(one_reading, np.linspace([-1, 0], [1, 1], n)), (200, 2000), None

    def dense(n):
        return DensityMatrix(spins(n).density_matrix())

    peer = "DensityMatrix", lambda n: partial(dense(n).expectation_value, chain("Ising", n))
    name = "`expectation` in 16 states, qubits"
    yield name, lambda n: partial(spins(n).expectation, chain("Ising", n)), (11, 14), peer
    peer = "partial_trace", lambda n: partial(partial_trace, dense(n), range(2, n))
    yield (
        "`reduced` to 2 qubits, qubits",
        lambda n: partial(spins(n).reduced, [0, 1]),
        (11, 14),
        peer,
    )
    yield "`density_matrix`, qubits", lambda n: spins(n).density_matrix, (8, 10), None
    name = "`wavefunctions`, points"
    yield (
        name,
        lambda n: partial(particle().wavefunctions, np.linspace(-6, 6, n)),
        (500, 5000),
        None,
    )
    name = "`expectation` of cos kx, k"
    yield name, lambda k: partial(particle().expectation, lambda x: np.cos(k * x)), (1, 10), None
    peer = "QuTiP", partial(entropy, peer=True)
    yield "`relative_entropy`, levels (10× the entries)", entropy, (64, 202), peer
    for periodic, fit in enumerate([thermal.fit_qml, thermal.fit_lattice_gap]):
        name, sizes = f"`{fit.__name__}`, paths", (10**5, 10**6)
        yield name, lambda n, f=fit, p=bool(periodic): partial(f, paths(n, p)), sizes, None


def run():
    warnings.simplefilter("ignore")
    return growth_rows(cases())
