"""Batches of tracks at g = 20, against dynamiqs and QuTiP.

The one-qubit batch is the published circle model on 2,000 points. The others have ten rotations
by random angles about random axes. The axes have eigenvalues ±1, so that the peers get the
laboratory's H(t) in its cheapest form, A + B cos φ + C sin φ, and they restart at every corner.
dynamiqs is jitted and batched in float64; QuTiP is timed on four tracks and scaled up. Each peer
gets the loosest tolerance at which its states are within 1e-7, and the method that won a trial.
Our error is measured against a tight QuTiP run. Our times include building the `Track`.
"""

import math
from functools import cache, partial

import numpy as np
from scipy.stats import unitary_group

from qiskit_adiabatic import ConstantSpeed, SmoothRamp, Track, evolve
from tests.published import circle_data, circle_track

from .harness import best_time, compare

ACCURACY, FEW = 1e-7, 4


@cache
def problem(dim, size):
    """Return a diagonal Hamiltonian, whose ground state is the first level, and the rotations."""
    if dim == 2:
        track = circle_track(circle_data(size)[0])
        return track.hamiltonian.matrix, [(r.axis.matrix, r.angle) for r in track.rotations]
    rng = np.random.default_rng(0)
    bases = unitary_group.rvs(dim, size=10, random_state=rng)
    axes = bases * (-1) ** np.arange(dim) @ bases.conj().swapaxes(1, 2)
    return np.diag(np.linspace(-1, 1, dim) + 0j), [(m, rng.uniform(-2, 2, size)) for m in axes]


def ours(dim, size, timing):
    track = partial(Track, *problem(dim, size))
    return lambda: evolve(track(), timing, tolerance=ACCURACY).final_state


def split(hamiltonian, axis):
    """Return A, B and C."""
    mirrored = axis @ hamiltonian @ axis
    commutator = axis @ hamiltonian - hamiltonian @ axis
    return (hamiltonian + mirrored) / 2, (hamiltonian - mirrored) / 2, -0.5j * commutator


def progress(timing, sin):
    if isinstance(timing, SmoothRamp):
        return lambda s: s - sin(2 * math.pi * s) / (2 * math.pi)
    return lambda s: s


def with_qutip(dim, size, timing, method):
    import qutip

    first, rotations = problem(dim, size)
    durations, shape = timing.durations(Track(first, rotations)), progress(timing, math.sin)

    def solve(n, tolerance):
        options = {"method": method, "rtol": tolerance, "atol": tolerance, "nsteps": 10**7}
        hamiltonian, state = first, qutip.basis(dim)
        for (axis, angles), duration in zip(rotations, durations[:, n], strict=True):
            a, b, c = split(hamiltonian, axis)
            angle = float(angles[n])
            terms = [
                qutip.Qobj(duration * a),
                [qutip.Qobj(duration * b), wave(math.cos, angle)],
                [qutip.Qobj(duration * c), wave(math.sin, angle)],
            ]
            state = qutip.sesolve(terms, state, [0, 1], options=options).final_state
            hamiltonian = a + b * math.cos(angle) + c * math.sin(angle)
        return state.full().ravel()

    def wave(function, angle):
        return lambda s: function(angle * shape(s))

    return lambda tolerance: np.array([solve(n, tolerance) for n in range(FEW)])


def with_dynamiqs(dim, size, timing, method):
    import dynamiqs as dq
    import jax
    import jax.numpy as jnp

    dq.set_precision("double")
    first, rotations = problem(dim, size)
    axes, angles = map(np.array, zip(*rotations, strict=True))
    durations, shape = timing.durations(Track(first, rotations)), progress(timing, jnp.sin)

    def solve(tolerance, angles, durations):
        def rotate(carry, rotation):
            (hamiltonian, state), (axis, angle, duration) = carry, rotation
            a, b, c = split(hamiltonian, axis)

            def at(s):
                return a + b * jnp.cos(angle * shape(s)) + c * jnp.sin(angle * shape(s))

            solver = getattr(dq.method, method)(rtol=tolerance, atol=tolerance)
            field = dq.timecallable(lambda s: dq.asqarray(duration * at(s)))
            run = dq.sesolve(field, state, jnp.ones(1), method=solver, t0=0.0, progress_meter=False)
            return (at(1.0), run.final_state.to_jax()), None

        start = jnp.asarray(first), jnp.eye(dim, 1, dtype=complex)
        return jax.lax.scan(rotate, start, (axes, angles, durations))[0][1][:, 0]

    batched = jax.jit(jax.vmap(solve, (None, 1, 1)))
    return lambda tolerance: np.asarray(batched(tolerance, angles, durations))


def distance(states, exact):
    size = min(len(states), len(exact))
    return np.linalg.norm(states[:size] - exact[:size], axis=1).max()


def tuned(solve, exact):
    """Return the seconds per track and the error at the loosest tolerance that is good enough."""
    tolerance = ACCURACY / 10
    while (error := distance(states := solve(tolerance), exact)) > ACCURACY:
        tolerance *= 0.8 * ACCURACY / error
    return best_time(partial(solve, tolerance), 0.05) / len(states), error


CASES = [
    (2, 2000, ConstantSpeed(20)),
    (3, 500, ConstantSpeed(20)),
    (4, 500, ConstantSpeed(20)),
    (16, 100, ConstantSpeed(20)),
    (2, 500, SmoothRamp(20)),
    (4, 100, SmoothRamp(20)),
    (16, 20, SmoothRamp(20)),
]


def run():
    for case in CASES:
        dim, size, timing = case
        exact = evolve(Track(*problem(dim, size)), timing, tolerance=1e-10).final_state
        trials = {
            "dynamiqs Dopri8": tuned(with_dynamiqs(*case, "Dopri8"), exact),
            "QuTiP vern9 (extrapolated)": tuned(with_qutip(*case, "vern9"), exact),
        }
        peers = {name: seconds * size for name, (seconds, _) in trials.items()}
        error = distance(ours(*case)(), with_qutip(*case, "vern9")(1e-14))
        accuracy = f"{error:.0e} (peer {min(trials.values())[1]:.0e})"
        name = f"{size:,} tracks, D = {dim}, {type(timing).__name__}"
        yield compare(name, ours, case, peers, Error=accuracy)
