"""Run a compiled circuit forwards, and backwards for gradients by the adjoint method.

A block of the batch is one array of amplitudes: rows ``2i`` and ``2i + 1`` hold the real and
imaginary parts of the i-th four entries, or eight with AVX-512. The lanes are samples when the
circuit is narrow, and the lowest qubits of one sample otherwise. All masks are bits of that flat
index, so the code is the same for both. The adjoint state λ = Oψ follows ψ in the same array.

There are three operations:

- ``PAIR``: a run of rotations about P = Z^p X^x, R = iPQ and Q = Z^q, which multiply like X, Y
  and Z. It is fused into one unit quaternion that mixes entries ``f`` and ``f ^ x``.
- ``COMMUTING``: a run of rotations about commuting strings Z^z X^x that share x, fused into one
  angle for each entry. With x = 0 it is a run of diagonal gates.
- ``DENSE``: a fixed matrix.

The first two visit only their *reach*: the rows that the flips so far can have filled. Beyond it ψ
is zero, so λ adds nothing to a slope there.
"""

from typing import NamedTuple

import numpy as np

from . import bare_kernel, inline
from .lanes import (
    NATIVE,
    Lanes,
    first_aligned,
    lane_sum,
    parity,
    sincos,
    sources,
    store,
    swap,
    with_lane,
)

PAIR, COMMUTING, DENSE = range(3)
Complex = tuple[Lanes, Lanes]
splat, load = sources(NATIVE)
_LANE = NATIVE - 1
LANE_BITS = _LANE.bit_length()
_SIGNS = (-1.0) ** np.bitwise_count(np.c_[: 2 * NATIVE] & np.r_[NATIVE : 2 * NATIVE])
_STARTS = np.array([np.eye(NATIVE)[0], np.ones(NATIVE)])  # the first row of one |0>, and of many
_SHORT_RUN = 6  # rotations whose phases are multiplied faster than the sine of their sum is taken


class Program(NamedTuple):
    """A circuit and its observables, as tables."""

    operations: np.ndarray  # kind, first row, end row; x, p, q or x, odd, z or start, size; reach
    rotations: np.ndarray  # axis (0, 1, 2 for P, R, Q) or Z mask; its angle's column, and number
    columns: np.ndarray  # of the distinct angles, ascending
    scales: np.ndarray  # what each of those multiplies its column by
    members: np.ndarray  # for DENSE, x and z of each X string on its qubits, then of each Z
    matrices: np.ndarray  # for DENSE, the entries of U - 1
    terms: np.ndarray  # of the observables: x, z, output, table or -1, for Z^z X^x, times i if odd
    weights: np.ndarray  # the terms' coefficients
    tables: np.ndarray  # a coefficient for each entry, in place of a term's weight and signs
    size: int  # pairs of rows in a state
    samples: int  # per block: one, or one in each lane


@inline
def _sign(mask: int, i: int) -> Lanes:
    """The eigenvalues of Z^mask on the entries of row pair i."""
    return load(_SIGNS, (mask & _LANE) + NATIVE * parity(i & (mask >> LANE_BITS)))


@inline
def _get(state: np.ndarray, i: int, x: int) -> Complex:
    """The entries ``f ^ x``, for ``f`` in row pair i."""
    row = 2 * (i ^ (x >> LANE_BITS))
    if x & _LANE:
        return swap(load(state, row), x), swap(load(state, row + 1), x)
    return load(state, row), load(state, row + 1)


@inline
def _put(state: np.ndarray, i: int, x: int, re: Lanes, im: Lanes) -> None:
    if x & _LANE:
        re, im = swap(re, x), swap(im, x)
    store(state, 2 * (i ^ (x >> LANE_BITS)), re)
    store(state, 2 * (i ^ (x >> LANE_BITS)) + 1, im)


@inline
def _gather(table: np.ndarray, row: int, column: int, count: int) -> Lanes:
    """A block's entries down a column. The table's last row stands in for those past it."""
    result = splat(0)
    for lane in range(NATIVE):
        entry = table[min(row + (lane & (count - 1)), len(table) - 1), column]
        result = with_lane(result, lane, entry)
    return result


@inline
def _add(table: np.ndarray, row: int, value: Lanes) -> None:
    store(table, row, load(table, row) + value)


@inline
def _times(turn: Complex, re: Lanes, im: Lanes) -> Complex:
    return turn[0] * re - turn[1] * im, turn[1] * re + turn[0] * im


@inline
def _mix(state: np.ndarray, i: int, x: int, a: Complex, b: Complex, u: tuple) -> None:
    """Store the product of [[α, β], [-β*, α*]] and (a, b), where u = (Re α, Im α, Re β, Im β)."""
    (ar, ai), (br, bi), (c, d, e, f) = a, b, u
    _put(state, i, x, c * br + d * bi - e * ar - f * ai, c * bi - d * br - e * ai + f * ar)
    _put(state, i, 0, c * ar - d * ai + e * br - f * bi, c * ai + d * ar + e * bi + f * br)


@inline
def _cross(a: Complex, b: Complex) -> Lanes:
    """Im(a* b). The slope for an axis G is Im <λ|G|ψ>."""
    return a[0] * b[1] - a[1] * b[0]


@inline
def _dot(a: Complex, b: Complex) -> Lanes:
    """Re(a* b)."""
    return a[0] * b[0] + a[1] * b[1]


@inline
def _pairs(x: int, reach: int, parts: int) -> tuple[int, int]:
    """The bit to skip to visit each pair of rows once, and the visits per share.

    If x is all lanes there is no such bit: rows pair with themselves, and sums come out doubled.
    """
    skip = x >> LANE_BITS
    while skip & (skip - 1):  # The highest bit leaves the longest stretches of memory whole.
        skip &= skip - 1
    return skip, max(reach, 2 << parts) >> (parts + (skip > 0))


@inline
def _pair(program: Program, k: int, back: bool, part: int, parts: int, work: tuple) -> None:
    state, memo, _, slopes, _ = work
    ops, rotations, scales, size = program[0], program[1], program.scales, program.size
    first, end, x, p, q = ops[k, 1], ops[k, 2], ops[k, 3], ops[k, 4], ops[k, 5]
    saved = len(scales) + 2 * k  # memo holds each half angle's cosine and sine, then quaternions
    if not back:
        q0, q1, q2, q3 = splat(1), splat(0), splat(0), splat(0)
        for r in range(first, end):
            axis, turn = rotations[r, 0], _get(memo, rotations[r, 2], 0)
            if axis == 0:
                (q0, q1), (q2, q3) = _times(turn, q0, q1), _times(turn, q2, q3)
            elif axis == 1:
                (q0, q2), (q3, q1) = _times(turn, q0, q2), _times(turn, q3, q1)
            else:
                (q0, q3), (q1, q2) = _times(turn, q0, q3), _times(turn, q1, q2)
        _put(memo, saved, 0, q0, q1)
        _put(memo, saved + 1, 0, q2, q3)
    (q0, q1), (q2, q3) = _get(memo, saved, 0), _get(memo, saved + 1, 0)
    if not back:
        q1, q2, q3 = 0 - q1, 0 - q2, 0 - q3
    skip, count = _pairs(x, ops[k, 6], parts)
    about_p = about_r = about_q = splat(0)
    for t in range(part * count, (part + 1) * count):
        i = t + (t & -skip)
        sp, sq = _sign(p, i), _sign(q, i)
        u = q0, sq * q3, sp * sq * q2, sp * q1
        a, b = _get(state, i, 0), _get(state, i, x)
        _mix(state, i, x, a, b, u)
        if back:
            c, d = _get(state, i + size, 0), _get(state, i + size, x)
            _mix(state, i + size, x, c, d, u)
            about_p += sp * (_cross(c, b) + _cross(d, a))
            about_r += sp * sq * (_dot(d, a) - _dot(c, b))
            about_q += sq * (_cross(c, a) - _cross(d, b))
    for r in range(end - 1, first - 1 if back else end, -1):
        axis, (cosine, sine) = rotations[r, 0], _get(memo, rotations[r, 2], 0)
        turn = 1 - 2 * sine * sine, -2 * sine * cosine
        if axis == 0:
            slope, (about_r, about_q) = about_p, _times(turn, about_r, about_q)
        elif axis == 1:
            slope, (about_q, about_p) = about_r, _times(turn, about_q, about_p)
        else:
            slope, (about_p, about_r) = about_q, _times(turn, about_p, about_r)
        _add(slopes, rotations[r, 1], scales[rotations[r, 2]] * (1.0 if skip else 0.5) * slope)


@inline
def _commuting(program: Program, k: int, back: bool, part: int, parts: int, work: tuple) -> None:
    state, memo, values, slopes, _ = work
    ops, rotations, scales, size = program[0], program[1], program.scales, program.size
    first, end, x, odd, signs = ops[k, 1], ops[k, 2], ops[k, 3], ops[k, 4], ops[k, 5] >> LANE_BITS
    skip, count = _pairs(x, ops[k, 6], parts)
    start, free = part * count + (part * count & -skip), count - 1 + (count - 1 & -skip)
    # The bits that change the angle run in the outer loop; (n - bits) & bits counts in just those.
    slow, fast, outer, zero = free & signs, free & ~signs, 0, splat(0)
    while True:
        angle, slope, inner, cosine, sine = zero, zero, 0, splat(1), zero
        for r in range(first, end):
            sign = _sign(rotations[r, 0], start + outer)
            if end - first > _SHORT_RUN:
                angle += scales[rotations[r, 2]] * sign * load(values, rotations[r, 1])
            else:
                re, im = _get(memo, rotations[r, 2], 0)
                cosine, sine = _times((re, sign * im), cosine, sine)
        if end - first > _SHORT_RUN:
            sine, cosine = sincos(0.5 * angle)
        sine *= 1.0 if back else -1.0
        u = (cosine, zero, sine, zero) if odd else (cosine, zero, zero, sine)
        while True:
            i = start + outer + inner
            if x:
                a, b = _get(state, i, 0), _get(state, i, x)
                _mix(state, i, x, a, b, u)
                if back:
                    c, d = _get(state, i + size, 0), _get(state, i + size, x)
                    _mix(state, i + size, x, c, d, u)
                    slope += _dot(d, a) - _dot(c, b) if odd else _cross(c, b) + _cross(d, a)
            else:
                a = _get(state, i, 0)
                _put(state, i, 0, *_times((cosine, sine), *a))
                if back:
                    c = _get(state, i + size, 0)
                    _put(state, i + size, 0, *_times((cosine, sine), *c))
                    slope += _cross(c, a)
            inner = (inner - fast) & fast
            if not inner:
                break
        slope *= 0.5 if x and not skip else 1.0
        for r in range(first, end if back else first):
            sign = _sign(rotations[r, 0], start + outer)
            _add(slopes, rotations[r, 1], scales[rotations[r, 2]] * sign * slope)
        outer = (outer - slow) & slow
        if not outer:
            break


@inline
def _dense(program: Program, k: int, back: bool, work: tuple) -> None:
    state, _, _, _, local = work
    ops, members, matrices = program.operations, program.members, program.matrices
    first, end, start, dim = ops[k, 1], ops[k, 2], ops[k, 3], ops[k, 4]
    down, across, conjugate = (1, dim, -1.0) if back else (dim, 1, 1.0)
    for i in range(program.size * (1 + back)):
        # Work from the entries in which all the gate's qubits are 0.
        chosen, wanted = splat(1), True
        for r in range(first + dim, end):
            z = members[r, 1]
            chosen *= 0.5 + 0.5 * _sign(z, i)
            wanted &= z & _LANE != 0 or parity(i & (z >> LANE_BITS)) == 0
        if not wanted:
            continue
        for m in range(dim):
            re, im = _get(state, i, members[first + m, 0])
            sign = chosen * _sign(members[first + m, 1], i)
            _put(local, m, 0, sign * re, sign * im)
        for m in range(dim):
            re = im = splat(0)
            for n in range(dim):
                entry, a = matrices[start + m * down + n * across], _get(local, n, 0)
                re = re + entry.real * a[0] - conjugate * entry.imag * a[1]
                im = im + entry.real * a[1] + conjugate * entry.imag * a[0]
            x, sign = members[first + m, 0], _sign(members[first + m, 1], i)
            a = _get(state, i, x)
            _put(state, i, x, a[0] + sign * re, a[1] + sign * im)


@inline
def _measure(program: Program, offset: int, back: bool, part: int, parts: int, work: tuple) -> None:
    """Add expectations to the rows of ``slopes`` from ``offset`` on; set λ from the cotangents."""
    state, _, values, slopes, _ = work
    terms, weights, size = program.terms, program.weights, program.size
    for i in range(part * size >> parts, (part + 1) * size >> parts):
        a = _get(state, i, 0)
        re = im = splat(0)
        for t in range(len(terms)):
            x, z, row = terms[t, 0], terms[t, 1], offset + terms[t, 2]
            b, weight = _get(state, i, x), weights[t] * _sign(z, i)
            if terms[t, 3] >= 0:
                weight = load(program.tables, terms[t, 3] * size + i)
            if parity(x & z):
                b = 0 - b[1], b[0]
            _add(slopes, row, weight * _dot(a, b))
            weight *= load(values, row)
            re, im = re + weight * b[0], im + weight * b[1]
        if back:
            _put(state, i + size, 0, re, im)


@bare_kernel
def execute(
    program: Program,
    varying: np.ndarray,
    shared: np.ndarray,
    cotangents: np.ndarray,
    out: np.ndarray,
    memory: np.ndarray,
    scratch: np.ndarray,
    ranges: tuple[int, ...],
) -> None:
    """Run ranges of blocks, of steps, and of the ``2**parts`` equal shares of the state.

    Step 0 prepares the state, one step follows for each operation, then one that measures, then
    the operations in reverse. The columns are those that vary by sample, the shared ones, a
    constant 1, and the cotangents. ``out[share, :, sample]`` gains the slope for every column, with
    the expectations in place of the cotangents; without a backward pass it has only those.
    """
    first_block, end_block, first_step, end_step, first_part, end_part, parts = ranges
    count, inputs, size = len(program.operations), varying.shape[1], program.size
    offset = inputs + len(shared) + 1
    width = offset + cotangents.shape[1]
    hidden = width - out.shape[1]
    memory, scratch = memory[first_aligned(memory) :], scratch[first_aligned(scratch) :]
    state, memo = memory, memory[(2 if hidden else 4) * size * NATIVE :]
    values, slopes = scratch, scratch[width * NATIVE :]
    work = state, memo, values, slopes, scratch[2 * width * NATIVE :]
    for column in range(len(shared) + 1):
        store(values, inputs + column, splat(shared[column] if column < len(shared) else 1.0))
    for block in range(first_block, end_block):
        row = block * program.samples
        for column in range(inputs):
            store(values, column, _gather(varying, row, column, program.samples))
        for column in range(cotangents.shape[1]):
            store(values, offset + column, _gather(cotangents, row, column, program.samples))
        for a in range(len(program.scales) if first_step == first_part == 0 else 0):
            if program.columns[a] >= inputs and block > first_block:
                break  # Shared angles are as in the last block.
            sine, cosine = sincos(0.5 * program.scales[a] * load(values, program.columns[a]))
            _put(memo, a, 0, cosine, sine)
        for part in range(first_part, end_part):
            for column in range(hidden, width):
                store(slopes, column, splat(0))
            for step in range(first_step, end_step):
                back = step > count + 1
                k = 2 * count + 1 - step if back else step - 1
                if step == 0:
                    for i in range(part * size >> parts, (part + 1) * size >> parts):
                        _put(state, i, 0, splat(0), splat(0))
                    if part == 0:
                        store(state, 0, load(_STARTS, program.samples > 1))
                elif step == count + 1:
                    _measure(program, offset, hidden == 0, part, parts, work)
                elif program.operations[k, 0] == PAIR:
                    _pair(program, k, back, part, parts, work)
                elif program.operations[k, 0] == COMMUTING:
                    _commuting(program, k, back, part, parts, work)
                elif part == 0:  # Its lanes straddle the shares, so one thread does it all.
                    _dense(program, k, back, work)
            for column in range(hidden, width):
                if program.samples > 1:
                    _add(out[part, column - hidden], block, load(slopes, column))
                else:
                    out[part, column - hidden, block] += lane_sum(load(slopes, column))
