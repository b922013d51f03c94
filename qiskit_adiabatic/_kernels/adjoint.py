"""Run a compiled circuit forwards, and backwards for gradients by the adjoint method.

A block of the batch is one array of amplitudes: rows ``2i`` and ``2i + 1`` hold the real and
imaginary parts of the eight entries ``8i .. 8i + 7``. The lanes are eight samples when the circuit
is narrow, and the lowest three qubits of one sample otherwise. All masks are bits of that flat
index, so the code is the same for both. The adjoint state λ = Oψ follows ψ in the same array.

There are three operations:

- ``PAIR``: a run of rotations about P = Z^p X^x, R = iPQ and Q = Z^q, which multiply like X, Y
  and Z. It is fused into one unit quaternion that mixes entries ``f`` and ``f ^ x``.
- ``COMMUTING``: a run of rotations about commuting strings Z^z X^x that share x, fused into one
  angle for each entry. With x = 0 it is a run of diagonal gates.
- ``DENSE``: a fixed matrix.
"""

from typing import NamedTuple

import numpy as np

from . import inline, kernel
from .lanes import WIDTH, Lanes, load, parity, sincos, splat, store, swap

PAIR, COMMUTING, DENSE = range(3)
Complex = tuple[Lanes, Lanes]
_SIGNS = np.array(
    [[(-1.0) ** (row & (lane | 8)).bit_count() for lane in range(8)] for row in range(16)]
)


class Program(NamedTuple):
    """A circuit and its observables, as tables."""

    operations: np.ndarray  # kind, first row, end row; x, p, q, or x, odd, all z, or start, size
    rotations: np.ndarray  # axis (0, 1, 2 for P, R, Q) or Z mask; the column that holds the angle
    scales: np.ndarray  # what each rotation multiplies its column by
    members: np.ndarray  # for DENSE, x and z of each X string on its qubits, then of each Z
    matrices: np.ndarray  # for DENSE, the entries of U - 1
    terms: np.ndarray  # of the observables: x, z, output; the term is Z^z X^x, times i if odd
    weights: np.ndarray  # the terms' coefficients
    size: int  # pairs of rows in a state
    samples: int  # per block: 8 or 1


@inline
def _sign(mask: int, i: int) -> Lanes:
    """The eigenvalues of Z^mask on the entries of row pair i."""
    return load(_SIGNS, (mask & 7) + 8 * parity(i & (mask >> 3)))


@inline
def _get(state: np.ndarray, i: int, x: int) -> Complex:
    """The entries ``f ^ x``, for ``f`` in row pair i."""
    row = 2 * (i ^ (x >> 3))
    if x & 7:
        return swap(load(state, row), x), swap(load(state, row + 1), x)
    return load(state, row), load(state, row + 1)


@inline
def _put(state: np.ndarray, i: int, x: int, re: Lanes, im: Lanes) -> None:
    if x & 7:
        re, im = swap(re, x), swap(im, x)
    store(state, 2 * (i ^ (x >> 3)), re)
    store(state, 2 * (i ^ (x >> 3)) + 1, im)


@inline
def _add(table: np.ndarray, row: int, value: Lanes) -> None:
    store(table, row, load(table, row) + value)


@inline
def _turn(table: np.ndarray, a: int, b: int, cosine: Lanes, sine: Lanes) -> None:
    u, v = load(table, a), load(table, b)
    store(table, a, cosine * u - sine * v)
    store(table, b, sine * u + cosine * v)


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
def _pairs(x: int, size: int, parts: int) -> tuple[int, int]:
    """The bit to skip to visit each pair of rows once, and the visits per share.

    If x is all lanes there is no such bit: rows pair with themselves, and sums come out doubled.
    """
    skip = (x >> 3) & -(x >> 3)
    return skip, (size // 2 if skip else size) // parts


@inline
def _pair(program: Program, k: int, back: bool, part: int, parts: int, work: tuple) -> None:
    state, memo, values, slopes, local = work
    ops, rotations, scales, size = program[0], program[1], program[2], program.size
    first, end, x, p, q = ops[k, 1], ops[k, 2], ops[k, 3], ops[k, 4], ops[k, 5]
    saved = 2 * len(scales) + 4 * k  # memo holds each rotation's sine and cosine, then quaternions
    if not back:
        for row in range(4):
            store(local, row, splat(row == 0))
        for r in range(first, end):
            axis = rotations[r, 0]
            sine, cosine = sincos(0.5 * scales[r] * load(values, rotations[r, 1]))
            store(memo, 2 * r, sine)
            store(memo, 2 * r + 1, cosine)
            _turn(local, 0, 1 + axis, cosine, sine)
            _turn(local, 1 + (axis + 1) % 3, 1 + (axis + 2) % 3, cosine, sine)
        for row in range(4):
            store(memo, saved + row, load(local, row))
    sense = 1.0 if back else -1.0
    q0, q1 = load(memo, saved), sense * load(memo, saved + 1)
    q2, q3 = sense * load(memo, saved + 2), sense * load(memo, saved + 3)
    skip, count = _pairs(x, size, parts)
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
    if back:
        store(local, 0, about_p)
        store(local, 1, about_r)
        store(local, 2, about_q)
        for r in range(end - 1, first - 1, -1):
            axis, sine, cosine = rotations[r, 0], load(memo, 2 * r), load(memo, 2 * r + 1)
            _add(slopes, rotations[r, 1], scales[r] * (1.0 if skip else 0.5) * load(local, axis))
            _turn(local, (axis + 2) % 3, (axis + 1) % 3, 1 - 2 * sine * sine, 2 * sine * cosine)


@inline
def _commuting(program: Program, k: int, back: bool, part: int, parts: int, work: tuple) -> None:
    state, _, values, slopes, _ = work
    ops, rotations, scales, size = program[0], program[1], program[2], program.size
    first, end, x, odd, signs = ops[k, 1], ops[k, 2], ops[k, 3], ops[k, 4], ops[k, 5] >> 3
    skip, count = _pairs(x, size, parts)
    start, free = part * count + (part * count & -skip), count - 1 + (count - 1 & -skip)
    # The bits that change the angle run in the outer loop; (n - bits) & bits counts in just those.
    slow, fast, outer, zero = free & signs, free & ~signs, 0, splat(0)
    while True:
        angle, slope, inner = zero, zero, 0
        for r in range(first, end):
            sign = _sign(rotations[r, 0], start + outer)
            angle += scales[r] * sign * load(values, rotations[r, 1])
        sine, cosine = sincos((0.5 if back else -0.5) * angle)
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
                if back:
                    slope += _cross(_get(state, i + size, 0), _get(state, i, 0))
                    _turn(state, 2 * (i + size), 2 * (i + size) + 1, cosine, sine)
                _turn(state, 2 * i, 2 * i + 1, cosine, sine)
            inner = (inner - fast) & fast
            if not inner:
                break
        slope *= 0.5 if x and not skip else 1.0
        for r in range(first, end if back else first):
            _add(slopes, rotations[r, 1], scales[r] * _sign(rotations[r, 0], start + outer) * slope)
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
            wanted &= z & 7 != 0 or parity(i & (z >> 3)) == 0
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
    for i in range(part * size // parts, (part + 1) * size // parts):
        a = _get(state, i, 0)
        re = im = splat(0)
        for t in range(len(terms)):
            x, z, row = terms[t, 0], terms[t, 1], offset + terms[t, 2]
            b, weight = _get(state, i, x), weights[t] * _sign(z, i)
            if parity(x & z):
                b = 0 - b[1], b[0]
            _add(slopes, row, weight * _dot(a, b))
            weight *= load(values, row)
            re, im = re + weight * b[0], im + weight * b[1]
        if back:
            _put(state, i + size, 0, re, im)


@kernel
def execute(
    program: Program,
    data: tuple[np.ndarray, np.ndarray, np.ndarray],
    out: np.ndarray,
    buffers: tuple[np.ndarray, np.ndarray, np.ndarray],
    blocks: tuple[int, int],
    steps: tuple[int, int],
    shares: tuple[int, int],
) -> None:
    """Run a range of steps on a range of blocks, over a range of equal shares of the state.

    Step 0 prepares the state, one step follows for each operation, then one that measures, then
    the operations in reverse. ``data`` holds the columns that vary by sample, the shared columns,
    and each sample's cotangents. ``out[share, sample]`` gains the slope for every column and then
    the expectations; it is only as wide as the expectations if there is no backward pass.
    """
    (varying, shared, cotangents), (state, memo, scratch) = data, buffers
    count, parts, inputs = len(program.operations), len(out), varying.shape[1]
    offset = inputs + len(shared)
    width = offset + cotangents.shape[1]
    values, slopes, local = scratch[:width], scratch[width : 2 * width], scratch[2 * width :]
    work = state, memo, values, slopes, local
    hidden = width - out.shape[2]
    for column in range(len(shared)):
        store(values, inputs + column, splat(shared[column]))
    for block in range(*blocks):
        base, lanes = block * program.samples, program.samples - 1
        for lane in range(WIDTH):
            sample = min(base + (lane & lanes), len(varying) - 1)
            for column in range(inputs):
                values[column, lane] = varying[sample, column]
            for column in range(cotangents.shape[1]):
                values[offset + column, lane] = cotangents[sample % len(cotangents), column]
        for part in range(*shares):
            for column in range(width):
                store(slopes, column, splat(0))
            for step in range(*steps):
                back = step > count + 1
                k = 2 * count + 1 - step if back else step - 1
                if step == 0:
                    for i in range(
                        part * program.size // parts, (part + 1) * program.size // parts
                    ):
                        _put(state, i, 0, splat(0), splat(0))
                    for lane in range(program.samples * (part == 0)):
                        state[0, lane] = 1
                elif step == count + 1:
                    _measure(program, offset, hidden == 0, part, parts, work)
                elif program.operations[k, 0] == PAIR:
                    _pair(program, k, back, part, parts, work)
                elif program.operations[k, 0] == COMMUTING:
                    _commuting(program, k, back, part, parts, work)
                elif part == 0:  # Its lanes straddle the shares, so one thread does it all.
                    _dense(program, k, back, work)
            for lane in range(WIDTH):
                for column in range(hidden, width):
                    out[part, base + (lane & lanes), column - hidden] += slopes[column, lane]
