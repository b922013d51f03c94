"""Batches of three-level STIRAP runs with Gaussian pulses, against dynamiqs under `vmap`.

The pump and Stokes pulses are `20 exp(-(t - 5 ∓ delay / 2)²)` over a time of 10, and the delay runs
from -2 to 2 across the batch. Each solver gets the loosest tolerance at which every final state is
within 1e-7 of a tight run. dynamiqs is jitted and warm. Our times include assigning the parameters
and fitting every sample's pulses. dynamiqs' time for 100,000 runs is extrapolated from 5,000.
"""

from functools import partial

import numpy as np
from qiskit.circuit import Parameter

from qiskit_adiabatic import TimeDependentHamiltonian, evolve

from .bench_gradients import tuned
from .harness import best_time, compare

PUMP = np.array([[0, 1, 0], [1, 0, 0], [0, 0, 0]]) + 0j
STOKES = np.array([[0, 0, 0], [0, 0, 1], [0, 1, 0]]) + 0j
MOST_FOR_PEER = 5000


def ours(size, tolerance):
    t, delay = Parameter("t"), Parameter("delay")
    pump, stokes = (20 * (-((t - 5 - sign * delay / 2) ** 2)).exp() for sign in (1, -1))
    sweep = TimeDependentHamiltonian([(PUMP, pump), (STOKES, stokes)], 10, time=t)

    def call():
        batch = sweep.assign_parameters({delay: np.linspace(-2, 2, size)})
        return evolve(batch, initial_state=0, tolerance=tolerance).final_state

    return call


def with_dynamiqs(size, tolerance):
    import dynamiqs as dq
    import jax
    import jax.numpy as jnp

    dq.set_precision("double")

    def final_state(delay):
        terms = dq.modulated(lambda t: 20 * jnp.exp(-((t - 5 - delay / 2) ** 2)), PUMP)
        terms += dq.modulated(lambda t: 20 * jnp.exp(-((t - 5 + delay / 2) ** 2)), STOKES)
        method = dq.method.Dopri8(rtol=tolerance, atol=tolerance / 100)
        ends = jnp.array([0, 10.0])
        result = dq.sesolve(terms, dq.basis(3, 0), ends, method=method, progress_meter=False)
        return result.final_state.to_jax()[:, 0]

    jitted = jax.jit(jax.vmap(final_state))
    return lambda: np.asarray(jitted(jnp.linspace(-2, 2, size)))


def run():
    exact = ours(1000, 1e-12)()
    tolerance, _, error = tuned(partial(ours, 1000), exact, 1e-4)
    peer_tolerance, _, peer_error = tuned(partial(with_dynamiqs, 1000), exact, 1e-7)
    for size in 10, 1000, 100_000:
        timed = min(size, MOST_FOR_PEER)
        name = "dynamiqs Dopri8" if timed == size else "dynamiqs Dopri8 (extrapolated)"
        peers = {name: best_time(with_dynamiqs(timed, peer_tolerance)) * size / timed}
        errors = f"{error:.0e} (peer {peer_error:.0e})"
        yield compare(f"{size:,} runs", ours, (size, tolerance), peers, Error=errors)
