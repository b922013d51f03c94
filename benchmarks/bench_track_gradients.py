"""The loss of a batch of finite-time tracks and its gradient, against JAX and dynamiqs.

A model is six rotations about random unit axes at `ConstantSpeed(g=3)`. The loss is the squared
error of one output plus three times the infidelity, and it is differentiated by every sample's
angles and by the Gell-Mann vectors of the axes. Ours is the array-level run that the estimators
train through, with the loss and the conversion of the axes in NumPy.

The peers are jitted, batched and in float64, and their times leave out compiling. On one qubit,
JAX has the same closed form as we do, written out in components and scanned over the
rotations; unrolled, it did not compile in minutes. On more levels it diagonalises
each rotation's generator. dynamiqs integrates the laboratory's H(t)
with Dopri8, at the loosest tolerance that puts its gradient within 1e-6 of ours. "Difference" is
the largest in any entry of the gradient, relative to the largest entry.
"""

from functools import cache, partial

import numpy as np

from qiskit_adiabatic import ConstantSpeed
from qiskit_adiabatic.algebra import gell_mann_basis
from qiskit_adiabatic.dynamics.methods.track_gradients import TrackSimulator

from .harness import best_time, compare

G, NUM_ROTATIONS, PENALTY, DEPHASING = 3.0, 6, 3.0, 0.01
CASES = [(2, 200, False), (2, 20_000, False), (4, 200, False), (4, 20_000, False)]
CASES += [(8, 200, False), (2, 200, True)]
FEW = 200  # on more levels, the peer is timed on this many samples


@cache
def problem(dim, size):
    """Return the levels, the output's diagonal, the axes' vectors, the angles and the targets."""
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(NUM_ROTATIONS, dim**2 - 1))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    angles, targets = rng.uniform(-2, 2, (size, NUM_ROTATIONS)), rng.choice([-1.0, 1.0], size)
    return np.linspace(-1, 1, dim), (-1.0) ** np.arange(dim), vectors, angles.T.copy(), targets


def ours(dim, size, is_open):
    levels, output, vectors, angles, targets = problem(dim, size)
    basis = gell_mann_basis(dim).reshape(-1, dim**2)
    dual = basis.conj().T.copy()
    jumps = [DEPHASING**0.5 * np.diag(output)] if is_open else []
    simulator = TrackSimulator(
        np.diag(levels), ConstantSpeed(G), [np.diag(output)], jumps, tolerance=1e-7
    )

    def loss_and_gradient():
        run = simulator.run((vectors @ basis).reshape(1, -1, dim, dim), angles[None])
        errors = run.expectations - targets
        loss = np.vdot(errors, errors) / size + PENALTY * (1 - run.fidelity.sum() / size)
        slopes = run.gradients(errors * (2 / size), -PENALTY / size)
        return loss, (slopes.axes.reshape(-1, dim**2) @ dual).real, slopes.angles[0]

    return loss_and_gradient


def closed_form(jnp, dim):
    import jax

    def cross(a, b):
        return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]

    def rotation(vector):
        angle = jnp.sqrt(sum(v * v for v in vector))
        axis, sine, versine = [v / angle for v in vector], jnp.sin(angle), 1 - jnp.cos(angle)

        def apply(x):
            across = cross(axis, x)
            parts = zip(x, across, cross(axis, across), strict=True)
            return [own + sine * a + versine * b for own, a, b in parts]

        return apply

    def rotate(carry, one):
        (state, field), (vector, angle) = carry, one
        whole = [angle * v for v in vector]
        state = rotation([G * abs(angle) * e - w for e, w in zip(field, whole, strict=True)])(state)
        turn = rotation(whole)
        return (turn(state), turn(field)), None

    def outputs(vectors, angles):
        zero = jnp.zeros(angles.shape[1])
        start = [zero, zero, zero + 1], [zero, zero, zero - 2]
        state, field = jax.lax.scan(rotate, start, (vectors, angles))[0]
        return state[2], 0.5 - sum(r * e for r, e in zip(state, field, strict=True)) / 4

    return outputs


def diagonalising(jnp, dim):
    import jax

    levels, output, *_ = problem(dim, 1)

    def rotate(carry, rotation):
        (frames, amplitudes), (axis, angle) = carry, rotation
        angle = angle[:, None, None]
        seen = frames.conj().mT @ axis @ frames
        values, basis = jnp.linalg.eigh(G * abs(angle) * np.diag(levels) - angle / 2 * seen)
        amplitudes = basis @ (jnp.exp(-1j * values)[..., None] * (basis.conj().mT @ amplitudes))
        values, basis = jnp.linalg.eigh(axis)
        frames = basis * jnp.exp(-0.5j * angle * values) @ (basis.conj().T @ frames)
        return (frames, amplitudes), None

    def outputs(vectors, angles):
        frames = jnp.tile(jnp.eye(dim, dtype=complex), (angles.shape[1], 1, 1))
        axes = jnp.tensordot(vectors, gell_mann_basis(dim), 1)
        frames, amplitudes = jax.lax.scan(rotate, (frames, frames[..., :1]), (axes, angles))[0]
        return abs(frames @ amplitudes)[..., 0] ** 2 @ output, abs(amplitudes[:, 0, 0]) ** 2

    return outputs


def integrating(is_open, jnp, dim, tolerance):
    import dynamiqs as dq
    import jax

    paulis = gell_mann_basis(2)
    options = {"method": dq.method.Dopri8(rtol=tolerance, atol=tolerance), "progress_meter": False}

    def rotate(carry, rotation):
        (field, state), (vector, angle) = carry, rotation
        length = jnp.linalg.norm(vector)
        across = jnp.cross(vector / length, field)
        inward = jnp.cross(vector / length, across)
        duration = G * abs(angle)

        def at(s):
            return (
                field
                + jnp.sin(length * angle * s) * across
                + (1 - jnp.cos(length * angle * s)) * inward
            )

        drive = dq.timecallable(lambda s: dq.asqarray(duration * jnp.tensordot(at(s), paulis, 1)))
        if is_open:
            jumps = [dq.asqarray(jnp.sqrt(duration * DEPHASING) * paulis[2])]
            run = dq.mesolve(drive, jumps, state, jnp.ones(1), t0=0.0, **options)
        else:
            run = dq.sesolve(drive, state, jnp.ones(1), t0=0.0, **options)
        return (at(1.0), run.final_state.to_jax()), None

    def outputs(vectors, angles):
        ket = jnp.eye(2, 1, dtype=complex)
        start = jnp.array([0.0, 0, -1]), ket @ ket.T if is_open else ket
        field, state = jax.lax.scan(rotate, start, (vectors, angles))[0]
        bloch = jnp.einsum("aij,ji->a", paulis, state if is_open else state @ state.conj().T).real
        return bloch[2], (1 - bloch @ field) / 2

    return jax.vmap(outputs, (None, 1))


def with_jax(make_outputs, dim, size):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    vectors, angles, targets = map(jnp.asarray, problem(dim, size)[2:])

    def loss(vectors, angles, *settings):
        means, fidelities = make_outputs(jnp, dim, *settings)(vectors, angles)
        return jnp.mean((means - targets) ** 2) + PENALTY * (1 - fidelities.mean())

    compiled = jax.jit(jax.value_and_grad(loss, (0, 1)))
    return lambda *settings: jax.block_until_ready(compiled(vectors, angles, *settings))


def difference(peer, exact):
    pairs = zip(peer()[1], exact[1:], strict=True)
    return max(abs(np.asarray(theirs) - own).max() / abs(own).max() for theirs, own in pairs)


def run():
    import dynamiqs as dq

    dq.set_precision("double")
    for dim, size, is_open in CASES:
        few = size if dim == 2 else min(size, FEW)
        exact, trials = ours(dim, few, is_open)(), {}
        if not is_open:
            trials["JAX"] = with_jax(closed_form if dim == 2 else diagonalising, dim, few)
        if (dim, size) == (2, 200):
            solve = with_jax(partial(integrating, is_open), dim, size)
            for tolerance in 1e-6, 3e-7, 1e-7, 3e-8, 1e-8:
                trials["dynamiqs"] = partial(solve, tolerance)
                if difference(trials["dynamiqs"], exact) < 1e-6:
                    break
        errors = {name: difference(peer, exact) for name, peer in trials.items()}
        assert max(errors.values()) < 1e-6, errors
        note = " (extrapolated)" if few < size else ""
        peers = {name + note: best_time(peer, 0.3) * size / few for name, peer in trials.items()}
        name = f"{size:,} tracks, D = {dim}{', dephasing' if is_open else ''}"
        listed = "; ".join(f"{peer} {error:.0e}" for peer, error in errors.items())
        yield compare(name, ours, (dim, size, is_open), peers, Difference=listed)
