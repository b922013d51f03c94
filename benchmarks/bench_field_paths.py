"""Paths of force fields: beside NumPyro's NUTS, and against exact levels.

Both samplers draw the trapezoid action of φ⁴ with m² = 1 and λ = 6, at β = 8 with 64 slices. They
are timed for the same number of effective samples of the slowest of φ, φ² and the squared gradient,
each averaged over the lattice. Ours is a whole call on all cores, with its warm-up and estimators.
NUTS is compiled and adapted beforehand, and works in single precision. It runs one chain, whose
rate per processor second is multiplied by the number of cores; its time is extrapolated from 1,000
draws. NumPyro's estimate of the effective sample size serves for both.
"""

import os
import time

import numpy as np

from qiskit_adiabatic.thermal import ForceField, fit_lattice_gap, fit_qvi, sample_paths
from qiskit_adiabatic.thermal.paths.moves.hybrid import HybridMoves
from qiskit_adiabatic.thermal.paths.sampler import warm_chains
from tests.thermal.fields.molecules import acetonitrile

from .harness import compare, duration

BETA, SLICES, COUPLING = 8, 64, 6
OBSERVABLES = [
    lambda *phi: sum(phi),
    lambda *phi: sum(each * each for each in phi),
    lambda *phi: sum((phi[site] - phi[site - 1]) ** 2 for site in range(len(phi))),
]


def rings(field, temperature, count, **options):
    options |= {"periodic": True, "seed": 0, "progress": False}
    return sample_paths(field, temperature, num_paths=count, **options)


def sampling(sites, count):
    field = ForceField.phi4(sites, 1, COUPLING)
    return lambda: rings(field, 1 / BETA, count, num_slices=SLICES)


def slowest_share(paths):
    """Return the effective samples per draw, given paths by site, slice, draw and chain."""
    from numpyro.diagnostics import effective_sample_size

    series = [each(*paths).mean(axis=0).T for each in OBSERVABLES]
    return min(map(effective_sample_size, series)) / series[0].size


def our_share(sites):
    moves = HybridMoves(ForceField.phi4(sites, 1, COUPLING), 1 / BETA, periodic=True)
    chains = warm_chains(moves, 80, 1, SLICES, np.random.default_rng(0), progress=False)
    batches = chains.groups[0].batches(moves, range(250), chains.num_sweeps)
    return slowest_share(np.concatenate([batch[:, :-1] for batch, *_ in batches], axis=2))


def nuts(sites):
    """Return NUTS's effective samples per second."""
    import jax
    import jax.numpy as jnp
    from numpyro.infer import MCMC, NUTS

    a = BETA / SLICES

    def action(phi):
        kinetic = (phi - jnp.roll(phi, 1, 0)) ** 2 / (2 * a)
        gradient = (phi - jnp.roll(phi, 1, 1)) ** 2 / 2
        return jnp.sum(kinetic + a * (gradient + phi**2 / 2 + COUPLING * phi**4 / 24))

    chain = MCMC(NUTS(potential_fn=action), num_warmup=300, num_samples=1000, progress_bar=False)
    chain.warmup(jax.random.key(0), init_params=jnp.zeros((SLICES, sites)))
    adapted = chain.post_warmup_state
    step = jax.jit(lambda state: chain.sampler.sample(state, (), {}))
    state, draws = jax.block_until_ready(step(adapted)), []
    start = time.process_time()
    for _ in range(1000):
        state = step(state)
        draws.append(np.asarray(state.z))
    seconds = (time.process_time() - start) / os.cpu_count()
    return len(draws) * slowest_share(np.transpose(draws)[..., None]) / seconds


def timed(case, call):
    start = time.perf_counter()
    result = call()
    return {"Case": case, "Ours": duration(time.perf_counter() - start), "Result": result}


def molecule():
    paths = rings(acetonitrile(), 208.51, 10**5)
    energy, heat = paths.energy, paths.heat_capacity
    return (
        f"E = {energy.value:.2f} ± {energy.error:.2f} cm⁻¹, C = {heat.value:.4f} ± {heat.error:.4f}"
    )


def dispersion():
    paths = rings(ForceField.phi4(64, 1, 0), 1 / BETA, 10**5)
    fits = [fit_lattice_gap(paths, momentum=n) for n in range(33)]
    errors = [fit.gap / np.sqrt(1 + 4 * np.sin(fit.momentum[0] / 2) ** 2) - 1 for fit in fits]
    return f"33 momenta within {np.abs(errors).max():.2%}"


def run():
    for sites, count in (16, 10**5), (64, 4 * 10**4):
        size = count * our_share(sites)
        peers = {"NumPyro NUTS (extrapolated)": size / nuts(sites)}
        result = f"{size:.2g} effective samples"
        yield compare(f"φ⁴ on {sites} sites", sampling, (sites, count), peers, Result=result)

    yield timed("Acetonitrile at 300 K, 100,000 paths", molecule)
    yield timed("A free field on 64 sites, 100,000 paths", dispersion)
    field = ForceField.phi4(6, 1, COUPLING)
    exact = fit_qvi(field, 0, num_states=2, tolerance=1e-4, progress=False).gaps[0]

    def mass():
        fit = fit_lattice_gap(rings(field, 1 / BETA, 2 * 10**5))
        return f"{fit.gap:.4f} ± {fit.error:.4f}; `fit_qvi` gives {exact:.4f}"

    yield timed("The mass of φ⁴ on 6 sites, 200,000 paths", mass)
