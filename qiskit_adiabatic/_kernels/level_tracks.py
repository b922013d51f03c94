"""Closed tracks on a few levels and their gradients, with one sample in each vector lane.

Each rotation is taken in the eigenbasis of its axis, where the axis is a diagonal Λ and the
Hamiltonian a matrix h. A rotation by θ that lasts T is cut into equal times τ, and step j applies
``exp(-i K)`` with ``K = τ h - shares[j] θ Λ / 2``, as a Chebyshev series. Afterwards the state
and h are both turned by the phases ``exp(-i θ Λ / 2)``.

The way back carries a costate λ, such that a loss changes by ``2 Re ⟨λ|δψ⟩``, and a torque Y, such
that it changes by ``Tr(Y δ)`` when ``exp(-i δ)`` turns the state and the Hamiltonian together. The
run is undone on the way, so nothing is stored.

A block's vectors are stored one after the other, and its matrices by rows.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from . import bare_kernel, inline
from .blocks import (
    add_conjugate_product,
    add_product,
    copy_of_blocks,
    count_blocks,
    filled_blocks,
    from_blocks,
    load_complex,
    store_complex,
    to_blocks,
)
from .lanes import WIDTH, aligned_zeros, lane_sum, load, sincos, splat, store
from .threads import spread
from .tracks import chebyshev_terms

_MAX_RADIUS = 40.0  # longer steps are split, which bounds the terms that are stored
_MIN_RADIUS = 0.05  # keeps the series of a step of length zero differentiable
_MAX_TERMS = 84  # above chebyshev_terms(_MAX_RADIUS)
_PRODUCT_SECONDS = 1.2e-9  # measured, for one complex product in all lanes of a block
_MAX_DIM = 128  # beyond this a block's matrices outgrow the caches
_MAX_BLOCK_SECONDS = 0.1  # the way back takes four times as long


@bare_kernel
def _series(radius: float, accuracy: float, weights: np.ndarray) -> int:
    """Write the weights J_0, 2 J_1, 2 J_2, ... by Miller's recurrence; return how many matter."""
    count = chebyshev_terms(radius) + 1
    bessel, above, total, inverse = 1.0, 0.0, 0.0, 2 / radius
    for k in range(count - 1, -1, -1):
        weights[k] = 2 * bessel if k else bessel
        if k % 2 == 0:
            total += weights[k]
        bessel, above = k * inverse * bessel - above, bessel
    for k in range(count):
        weights[k] *= 1 / total
    while count > radius + 3 and abs(weights[count - 1]) < accuracy:
        count -= 1
    return count


@bare_kernel
def _change_basis(change: np.ndarray, vectors: np.ndarray, spare: np.ndarray) -> None:
    """Multiply each of a block's vectors by one matrix."""
    dim, zero = len(change), splat(0.0)
    for first in range(0, len(vectors) // 2, dim):
        for i in range(dim):
            total = zero, zero
            for j in range(dim):
                entry = change[i, j].real, change[i, j].imag
                total = add_product(total, entry, load_complex(vectors, first + j))
            store_complex(spare, i, total)
        for i in range(dim):
            store_complex(vectors, first + i, load_complex(spare, i))


@bare_kernel
def _change_matrix_basis(change: np.ndarray, matrix: np.ndarray, spare: np.ndarray) -> None:
    """Replace a Hermitian matrix A by ``C A C†``."""
    dim, zero = len(change), splat(0.0)
    for i in range(dim):
        for j in range(dim):
            total = zero, zero
            for k in range(dim):
                entry = change[i, k].real, change[i, k].imag
                total = add_product(total, entry, load_complex(matrix, k * dim + j))
            store_complex(spare, i * dim + j, total)
    for i in range(dim):
        for j in range(i + 1):
            total = zero, zero
            for k in range(dim):
                entry = change[j, k].real, change[j, k].imag
                total = add_conjugate_product(total, entry, load_complex(spare, i * dim + k))
            store_complex(matrix, j * dim + i, (total[0], zero - total[1]))
            store_complex(matrix, i * dim + j, total)


@bare_kernel
def _find_phases(levels: np.ndarray, angles: np.ndarray, sense: float, phases: np.ndarray) -> None:
    """Write ``exp(-i sense θ Λ / 2)``."""
    for i in range(len(levels)):
        sine, cosine = sincos(-0.5 * sense * levels[i] * load(angles, 0))
        store_complex(phases, i, (cosine, sine))


@bare_kernel
def _turn_vectors(phases: np.ndarray, vectors: np.ndarray) -> None:
    dim, zero = len(phases) // 2, splat(0.0)
    for first in range(0, len(vectors) // 2, dim):
        for i in range(dim):
            entry = load_complex(vectors, first + i)
            store_complex(
                vectors, first + i, add_product((zero, zero), load_complex(phases, i), entry)
            )


@bare_kernel
def _turn_matrix(phases: np.ndarray, matrix: np.ndarray) -> None:
    dim, zero = len(phases) // 2, (splat(0.0), splat(0.0))
    for i in range(dim):
        for j in range(dim):
            phase = add_conjugate_product(zero, load_complex(phases, j), load_complex(phases, i))
            entry = add_product(zero, phase, load_complex(matrix, i * dim + j))
            store_complex(matrix, i * dim + j, entry)


@bare_kernel
def _prepare_step(
    hamiltonian: np.ndarray,
    levels: np.ndarray,
    half_width: float,
    angles: np.ndarray,
    durations: np.ndarray,
    time_share: float,
    angle_share: float,
    generator: np.ndarray,
) -> tuple[float, int]:
    """Write ``2 K / ‖K‖`` for a bound on all lanes; return the bound of a part, and the parts."""
    dim, bound = len(levels), _MIN_RADIUS
    for lane in range(WIDTH):
        turning = abs(angle_share * angles[lane]) * levels[-1] / 2
        bound = max(bound, time_share * durations[lane] * half_width + turning)
    time = 2 * time_share / bound * load(durations, 0)
    angle = angle_share / bound * load(angles, 0)
    for row in range(2 * dim * dim):
        store(generator, row, time * load(hamiltonian, row))
    for i in range(dim):
        row = 2 * (i * dim + i)
        store(generator, row, load(generator, row) - levels[i] * angle)
    num_parts = 1 + int(bound / _MAX_RADIUS)
    return bound / num_parts, num_parts


@inline
def _next_term(
    generator: np.ndarray, factor: float, vector: np.ndarray, added: np.ndarray, out: np.ndarray
) -> None:
    """Write ``added - i factor generator vector``."""
    dim, zero = len(vector) // 2, splat(0.0)
    for i in range(dim):
        real = imaginary = real_cross = imaginary_cross = zero  # four sums run side by side
        for j in range(dim):
            a, b = load_complex(generator, i * dim + j), load_complex(vector, j)
            real, real_cross = real + a[0] * b[0], real_cross + a[1] * b[1]
            imaginary, imaginary_cross = imaginary + a[0] * b[1], imaginary_cross + a[1] * b[0]
        old = load_complex(added, i)
        new = old[0] + factor * (imaginary + imaginary_cross), old[1] - factor * (real - real_cross)
        store_complex(out, i, new)


@bare_kernel
def _exponentiate(
    generator: np.ndarray, sense: float, weights: np.ndarray, vector: np.ndarray, terms: np.ndarray
) -> None:
    """Apply ``exp(-i sense K)``, and leave the terms ``(-i sense)^k T_k(K / ‖K‖) vector``."""
    for row in range(len(vector)):
        store(terms[0], row, load(vector, row))
        store(terms[1], row, splat(0.0))
    for k in range(1, len(weights)):
        factor, before = (sense, k - 2) if k > 1 else (0.5 * sense, 1)
        _next_term(generator, factor, terms[k - 1], terms[before], terms[k])
    for row in range(len(vector)):
        total = splat(0.0)
        for k in range(len(weights)):
            total += weights[k] * load(terms, k * len(vector) + row)
        store(vector, row, total)


@bare_kernel
def _pull_costate(
    generator: np.ndarray,
    weights: np.ndarray,
    terms: np.ndarray,
    costate: np.ndarray,
    sums: np.ndarray,
    outer: np.ndarray,
) -> None:
    """Take a costate back through a series by Clenshaw's sums, and add to ``outer``.

    The loss changes by ``2 Re Tr(-i outer δK) / ‖K‖``.
    """
    count, size, zero = len(weights), len(costate), splat(0.0)
    dim = size // 2
    for row in range(size):
        store(sums[count], row, zero)
        store(sums[count - 1], row, weights[count - 1] * load(costate, row))
    for k in range(count - 2, -1, -1):
        for row in range(size):
            store(sums[k], row, weights[k] * load(costate, row) + load(sums[k + 2], row))
        _next_term(generator, -1.0 if k else -0.5, sums[k + 1], sums[k], sums[k])
    for row in range(size):
        store(costate, row, load(sums[0], row))
        store(terms[0], row, 0.5 * load(terms[0], row))  # the first term enters with half weight
    for i in range(dim):
        for j in range(dim):
            real = imaginary = real_cross = imaginary_cross = zero
            for k in range(count - 1):
                a, b = load_complex(terms, k * dim + i), load_complex(sums, (k + 1) * dim + j)
                real, real_cross = real + a[0] * b[0], real_cross + a[1] * b[1]
                imaginary, imaginary_cross = imaginary + a[1] * b[0], imaginary_cross + a[0] * b[1]
            old = load_complex(outer, i * dim + j)
            new = old[0] + 2 * (real + real_cross), old[1] + 2 * (imaginary - imaginary_cross)
            store_complex(outer, i * dim + j, new)


@bare_kernel
def _forward(
    changes: np.ndarray,
    all_levels: np.ndarray,
    half_width: float,
    accuracy: float,
    shares: np.ndarray,
    angles: np.ndarray,
    durations: np.ndarray,
    hamiltonians: np.ndarray,
    states: np.ndarray,
    grounds: np.ndarray,
    k: int,
    first_step: int,
    stop_step: int,
    matrices: np.ndarray,
    vectors: np.ndarray,
    weights: np.ndarray,
    first: int,
    stop: int,
) -> None:
    """Take blocks through some steps of rotation k. The first also enters the axis's basis."""
    size = 2 * changes.shape[-1]
    generator, terms, phases = matrices[0], vectors[0], vectors[0, 0]
    for block in range(first, stop):
        model = block // (len(states) // len(changes))
        change, levels, hamiltonian = changes[model, k], all_levels[model, k], hamiltonians[block]
        angle, duration, state = angles[block, k], durations[block, k], states[block]
        if first_step == 0:
            _change_matrix_basis(change, hamiltonian, generator)
            _change_basis(change, state, generator)
            _change_basis(change, grounds[block], generator)
        for share in shares[first_step:stop_step]:
            radius, num_parts = _prepare_step(
                hamiltonian, levels, half_width, angle, duration, 1 / len(shares), share, generator
            )
            series = weights[: _series(radius, accuracy / num_parts, weights)]
            for row in range(0, len(state), size):
                for _ in range(num_parts):
                    _exponentiate(generator, 1.0, series, state[row : row + size], terms)
        if stop_step == len(shares):
            _find_phases(levels, angle, 1.0, phases)
            _turn_matrix(phases, hamiltonian)
            _turn_vectors(phases, state)
            _turn_vectors(phases, grounds[block])


@bare_kernel
def _collect_step(
    outer: np.ndarray, hamiltonian: np.ndarray, dim: int, scale: float, share: float,
    weighted: np.ndarray, by_duration: np.ndarray,
) -> None:  # fmt: skip
    """Add ``share X`` and ``Tr(h X)``, where X is the slope of the loss by a step's K."""
    trace = splat(0.0)
    for i in range(dim):
        for j in range(dim):
            a, b = load_complex(outer, i * dim + j), load_complex(outer, j * dim + i)
            real, imaginary = scale * (a[1] + b[1]), scale * (b[0] - a[0])
            old, entry = load_complex(weighted, i * dim + j), load_complex(hamiltonian, i * dim + j)
            store_complex(
                weighted, i * dim + j, (old[0] + share * real, old[1] + share * imaginary)
            )
            trace += entry[0] * real + entry[1] * imaginary
    store(by_duration, 0, load(by_duration, 0) + trace)


@bare_kernel
def _collect_rotation(
    levels: np.ndarray,
    angles: np.ndarray,
    weighted: np.ndarray,
    torque: np.ndarray,
    by_angle: np.ndarray,
    by_axis: np.ndarray,
) -> None:
    """Write the slopes by the angle and, unless it is empty, the axis; then update the torque.

    The torque is the one at the end of the rotation, already turned back.
    """
    dim, angle, zero = len(levels), load(angles, 0), splat(0.0)
    slope = zero
    for i in range(dim):
        slope += (
            0.5 * levels[i] * (load(torque, 2 * (dim + 1) * i) - load(weighted, 2 * (dim + 1) * i))
        )
        for j in range(i + 1):
            phase = 0.5 * (levels[i] - levels[j]) * angle
            old, step = load_complex(torque, i * dim + j), load_complex(weighted, i * dim + j)
            if len(by_axis):
                # The mean of exp(-i u phase) over u from 0 to 1.
                half = 0.5 * phase + 1e-300
                sine, cosine = sincos(half)
                mean = cosine * sine / half, sine * sine / half
                total = add_conjugate_product((zero - step[0], zero - step[1]), mean, old)
                entry = complex(lane_sum(angle * total[0]), lane_sum(angle * total[1])) / 2
                by_axis[j, i] = entry.conjugate()
                by_axis[i, j] = entry
            new = old[0] + phase * step[1], old[1] - phase * step[0]
            store_complex(torque, j * dim + i, (new[0], zero - new[1]))
            store_complex(torque, i * dim + j, new)
    store(by_angle, 0, slope)


@bare_kernel
def _backward(
    returns: np.ndarray,
    all_levels: np.ndarray,
    half_width: float,
    accuracy: float,
    shares: np.ndarray,
    angles: np.ndarray,
    durations: np.ndarray,
    hamiltonians: np.ndarray,
    states: np.ndarray,
    costates: np.ndarray,
    torques: np.ndarray,
    all_weighted: np.ndarray,
    by_angles: np.ndarray,
    by_durations: np.ndarray,
    by_axes: np.ndarray,
    k: int,
    first_step: int,
    stop_step: int,
    matrices: np.ndarray,
    vectors: np.ndarray,
    weights: np.ndarray,
    first: int,
    stop: int,
) -> None:
    """Undo :func:`_forward`. ``by_durations`` starts at zero and gets sums over the steps."""
    dim = returns.shape[-1]
    generator, outer = matrices[0], matrices[1]
    terms, sums, phases = vectors[0], vectors[1], vectors[0, 0]
    for block in range(first, stop):
        model = block // (len(states) // len(returns))
        change, levels, hamiltonian = returns[model, k], all_levels[model, k], hamiltonians[block]
        angle, duration = angles[block, k], durations[block, k]
        state, costate, torque = states[block], costates[block], torques[block]
        weighted = all_weighted[block]
        if stop_step == len(shares):
            _find_phases(levels, angle, -1.0, phases)
            _turn_matrix(phases, hamiltonian)
            _turn_matrix(phases, torque)
            _turn_vectors(phases, state)
            _turn_vectors(phases, costate)
            for row in range(len(weighted)):
                store(weighted, row, splat(0.0))
        for j in range(stop_step - 1, first_step - 1, -1):
            share = shares[j]
            radius, num_parts = _prepare_step(
                hamiltonian, levels, half_width, angle, duration, 1 / len(shares), share, generator
            )
            series = weights[: _series(radius, accuracy / num_parts, weights)]
            for row in range(len(outer)):
                store(outer, row, splat(0.0))
            for row in range(0, len(state), 2 * dim):
                column, spare = state[row : row + 2 * dim], sums[0]
                for _ in range(num_parts):
                    _exponentiate(generator, -1.0, series, column, terms)
                    for i in range(2 * dim):
                        store(spare, i, load(column, i))
                    _exponentiate(generator, 1.0, series, spare, terms)
                    _pull_costate(
                        generator, series, terms, costate[row : row + 2 * dim], sums, outer
                    )
            scale = 1 / (radius * num_parts)
            _collect_step(outer, hamiltonian, dim, scale, share, weighted, by_durations[block, k])
        if first_step > 0:
            continue
        _collect_rotation(levels, angle, weighted, torque, by_angles[block, k], by_axes[block])
        if k > 0:
            _change_matrix_basis(change, hamiltonian, generator)
            _change_matrix_basis(change, torque, generator)
            _change_basis(change, state, generator)
            _change_basis(change, costate, generator)


def lanes_seconds(
    num_models: int, num_samples: int, dim: int, num_columns: int, radius: float, num_steps: int
) -> float:
    """Estimate the time of one rotation; infinite if one step would keep Ctrl-C waiting."""
    num_terms = 1.5 * radius + 10 * num_steps
    block = _PRODUCT_SECONDS * (1.5 * dim**3 + num_terms * num_columns * (dim + 2) * dim)
    if block > num_steps * _MAX_BLOCK_SECONDS or dim > _MAX_DIM:
        return np.inf
    return num_models * count_blocks(num_samples) * block


class LevelTracks:
    """A batch of runs, kept so that it can be retraced.

    Args:
        hamiltonian: The first Hamiltonian, with its spectrum centred on zero.
        half_width: Its largest eigenvalue.
        initial: The first states, as rows.
        ground: The first ground states, as rows. They are only turned.
        changes: ``(models, rotations, D, D)``: from the basis before each axis's into its own.
        levels: ``(models, rotations, D)``: each axis's ascending eigenvalues, centred on zero.
        angles: ``(models, rotations, samples)``.
        durations: The same shape.
        shares: The part of each angle that each step covers.
        tolerance: The error allowed in a whole run.
        report: Is told of each fraction of a rotation that has been done, both ways.

    Attributes:
        states: The last states in the last basis, as ``(models, rows, D, samples)``.
        grounds: Likewise, the last ground states.
    """

    def __init__(
        self,
        hamiltonian: np.ndarray,
        half_width: float,
        initial: np.ndarray,
        ground: np.ndarray,
        changes: np.ndarray,
        levels: np.ndarray,
        angles: np.ndarray,
        durations: np.ndarray,
        shares: np.ndarray,
        tolerance: float,
        report: Callable[[float], object],
    ) -> None:
        self._report = report
        self._num_models, self._num_rotations, self._num_samples = angles.shape
        self._dim = len(hamiltonian)
        self._num_blocks = len(angles) * count_blocks(self._num_samples)
        self._changes = changes
        accuracy = tolerance / (100 * len(shares) * max(self._num_rotations, 1))
        self._inputs = levels, half_width, accuracy, shares, to_blocks(angles), to_blocks(durations)
        job = self._dim, len(initial), half_width * durations.max(initial=0), len(shares)
        block_seconds = min(lanes_seconds(1, 1, *job), len(shares) * _MAX_BLOCK_SECONDS)
        num_calls = min(math.ceil(block_seconds / _MAX_BLOCK_SECONDS), len(shares))
        self._calls = list(pairwise(len(shares) * i // num_calls for i in range(num_calls + 1)))
        self._seconds = self._num_blocks * block_seconds / num_calls

        self._hamiltonians = filled_blocks(hamiltonian, self._num_blocks)
        self._states = filled_blocks(initial, self._num_blocks)
        grounds = filled_blocks(ground, self._num_blocks)
        arrays = changes, *self._inputs, self._hamiltonians, self._states, grounds
        spare: list = []
        for k in range(self._num_rotations):
            for steps in self._calls:
                task = partial(self._call, _forward, spare, (*arrays, k, *steps))
                spread(task, self._num_blocks, self._seconds)
                report(1 / len(self._calls))
        self.states, self.grounds = self._unpack(self._states), self._unpack(grounds)

    def _call(
        self, function: Callable, spare: list, arguments: tuple, first: int, stop: int
    ) -> None:
        """Run a kernel with work arrays that no other thread holds."""
        try:
            work = spare.pop()
        except IndexError:
            matrices = aligned_zeros(2, 2 * self._dim**2)
            work = matrices, aligned_zeros(2, _MAX_TERMS, 2 * self._dim), np.empty(_MAX_TERMS)
        function(*arguments, *work, first, stop)
        spare.append(work)

    def _unpack(self, blocks: np.ndarray) -> np.ndarray:
        rows = from_blocks(blocks, self._num_samples, is_complex=True)
        return rows.reshape(self._num_models, -1, self._dim, self._num_samples)

    def retrace(
        self, costates: np.ndarray, torques: np.ndarray, wants_axes: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a loss's slopes by the angles, the durations and each axis in its eigenbasis.

        Args:
            costates: The last λ, in the shape of ``states``.
            torques: The last Y, as ``(models, D, D, samples)``.
            wants_axes: If false, the slopes by the axes are left at zero.
        """
        dim, rows = self._dim, (self._num_models, -1, self._num_samples)
        by_angles, by_durations = np.zeros((2, self._num_blocks, self._num_rotations, WIDTH))
        by_axes = np.zeros(self._changes.shape, complex)
        by_axis = np.zeros((self._num_blocks, dim if wants_axes else 0, dim), complex)
        returns = np.ascontiguousarray(self._changes.conj().swapaxes(2, 3))
        carried = copy_of_blocks(self._hamiltonians), copy_of_blocks(self._states)
        slopes = to_blocks(costates.reshape(rows)), to_blocks(torques.reshape(rows))
        outputs = aligned_zeros(self._num_blocks, 2 * dim**2), by_angles, by_durations, by_axis
        arrays = returns, *self._inputs, *carried, *slopes, *outputs
        spare: list = []
        for k in reversed(range(self._num_rotations)):
            for steps in reversed(self._calls):
                task = partial(self._call, _backward, spare, (*arrays, k, *steps))
                spread(task, self._num_blocks, 4 * self._seconds)
                self._report(1 / len(self._calls))
            if wants_axes:
                by_axes[:, k] = by_axis.reshape(self._num_models, -1, dim, dim).sum(axis=1)
        num_steps = len(self._inputs[3])
        by_durations = from_blocks(by_durations, self._num_samples) / num_steps
        return from_blocks(by_angles, self._num_samples), by_durations, by_axes
