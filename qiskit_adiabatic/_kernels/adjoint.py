"""Run a compiled circuit forwards, and backwards for gradients by the adjoint method.

A state is one array: rows ``2i`` and ``2i + 1`` hold the real and imaginary parts of the i-th four
entries, or eight with AVX-512. The lanes are samples when the circuit is narrow, and three or two
qubits of one sample otherwise. All masks are bits of that flat index, so the code is the same for
both. The adjoint state λ = Oψ follows ψ in the same array, and the slope for a rotation about G is
Im ⟨λ|G|ψ⟩. :mod:`.adjoint_tables` describes the three operations, and builds their tables.

An operation visits only its *reach*: the rows that the flips so far can have filled. Beyond it ψ is
zero, so λ adds nothing to a slope there.

The *columns* of a sample are its own values, the shared ones, a constant 1, and a cotangent for
each output. Each has a slope, and the outputs stand in place of the cotangents' slopes.
"""

import math
from typing import NamedTuple

import numpy as np

from . import bare_kernel, inline
from .lanes import (
    NATIVE,
    WIDTH,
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
ABOUT_P, ABOUT_R, ABOUT_Q = range(3)
Complex = tuple[Lanes, Lanes]
splat, load = sources(NATIVE)
LANE_MASK = NATIVE - 1
LANE_BITS = LANE_MASK.bit_length()
# Row m holds the signs of Z^m across the lanes, and row NATIVE + m their negatives.
_SIGNS = (-1.0) ** np.bitwise_count(np.c_[: 2 * NATIVE] & np.r_[NATIVE : 2 * NATIVE])
_SHORT_RUN = 6  # rotations whose phases are multiplied faster than the sine of their sum is taken
_LARGEST_FAST_ANGLE = 1e6  # Beyond it, `sincos` and sums of angles would lose more than 1e-10.


class Program(NamedTuple):
    """A circuit and what is measured after it. :mod:`.adjoint_tables` explains each record."""

    operations: np.ndarray
    rotations: np.ndarray
    angles: np.ndarray
    members: np.ndarray
    matrices: np.ndarray  # the entries of U − 1, for each dense operation
    terms: np.ndarray
    tables: np.ndarray  # a coefficient for each entry, in place of a term's weight and signs
    outcomes: np.ndarray  # the output that gains each entry's probability; empty if terms are used
    size: int  # pairs of rows in a state
    samples: int  # in a block: one, or one in each lane
    largest_matrix: int


class _Work(NamedTuple):
    """The parts of a thread's memory."""

    values: np.ndarray  # a row for each column
    slopes: np.ndarray  # likewise
    halves: np.ndarray  # a row for each half angle
    turns: np.ndarray  # its cosine and sine, as a complex number
    quaternions: np.ndarray  # two complex numbers for each operation
    vector: np.ndarray  # the entries that a dense operation mixes
    state: np.ndarray  # ψ and then λ, or one tile of each
    size: int  # pairs of rows in that ψ


def memory_size(program: Program, num_columns: int, state_size: int) -> int:
    """Return how many floats a thread needs, with this many pairs of rows for ψ and λ together."""
    fixed_rows = 3 * len(program.angles) + 4 * len(program.operations) + 2 * program.largest_matrix
    return NATIVE * (2 * num_columns + fixed_rows + 2 * state_size) + WIDTH


@inline
def _divide(program: Program, memory: np.ndarray, num_columns: int, size: int) -> _Work:
    """Cut up the memory that :func:`memory_size` counted."""
    values = memory[first_aligned(memory) :]
    slopes = values[NATIVE * num_columns :]
    halves = slopes[NATIVE * num_columns :]
    turns = halves[NATIVE * len(program.angles) :]
    quaternions = turns[NATIVE * 2 * len(program.angles) :]
    vector = quaternions[NATIVE * 4 * len(program.operations) :]
    state = vector[NATIVE * 2 * program.largest_matrix :]
    return _Work(values, slopes, halves, turns, quaternions, vector, state, size)


@inline
def _sign(mask: int, i: int) -> Lanes:
    """The eigenvalues of Z^mask on the entries of row pair i."""
    return load(_SIGNS, (mask & LANE_MASK) + NATIVE * parity(i & (mask >> LANE_BITS)))


@inline
def _get(state: np.ndarray, i: int, x: int) -> Complex:
    """The entries ``f ^ x``, for ``f`` in row pair i."""
    row = 2 * (i ^ (x >> LANE_BITS))
    re, im = load(state, row), load(state, row + 1)
    if x & LANE_MASK:
        re, im = swap(re, x), swap(im, x)
    return re, im


@inline
def _put(state: np.ndarray, i: int, x: int, value: Complex) -> None:
    """Store the entries that :func:`_get` loads."""
    row = 2 * (i ^ (x >> LANE_BITS))
    re, im = value
    if x & LANE_MASK:
        re, im = swap(re, x), swap(im, x)
    store(state, row, re)
    store(state, row + 1, im)


@inline
def _add(table: np.ndarray, row: int, value: Lanes) -> None:
    store(table, row, load(table, row) + value)


@inline
def _times(a: Complex, b: Complex) -> Complex:
    return a[0] * b[0] - a[1] * b[1], a[1] * b[0] + a[0] * b[1]


@inline
def _dot(a: Complex, b: Complex) -> Lanes:
    """Re(a* b)."""
    return a[0] * b[0] + a[1] * b[1]


@inline
def _add_cross(total: Lanes, a: Complex, b: Complex) -> Lanes:
    """The total plus Im(a* b), in two fused steps."""
    return total + a[0] * b[1] - a[1] * b[0]


@inline
def _cross(a: Complex, b: Complex) -> Lanes:
    """Im(a* b)."""
    return a[0] * b[1] - a[1] * b[0]


@inline
def _mix(state: np.ndarray, i: int, x: int, a: Complex, b: Complex, u: tuple) -> None:
    """Store the product of [[α, β], [-β*, α*]] and (a, b), where u = (Re α, Im α, Re β, Im β)."""
    (ar, ai), (br, bi), (c, d, e, f) = a, b, u
    _put(state, i, x, (c * br + d * bi - e * ar - f * ai, c * bi - d * br - e * ai + f * ar))
    _put(state, i, 0, (c * ar - d * ai + e * br - f * bi, c * ai + d * ar + e * bi + f * br))


@inline
def _skipped_bit(x: int) -> int:
    """The bit of the row number to hold at 0, so as to visit each two rows that x mixes once."""
    # The highest leaves the longest stretches of memory whole. If x is all lanes there is none:
    # rows then mix with themselves, and sums over them come out doubled.
    bit = x >> LANE_BITS
    while bit & (bit - 1):
        bit &= bit - 1
    return bit


@inline
def _set_angle(program: Program, number: int, work: _Work) -> None:
    """Find half of one angle, and its cosine and sine, from its column."""
    angle = program.angles[number]
    half = 0.5 * angle.scale * load(work.values, angle.column)
    store(work.halves, number, half)
    if lane_sum(half * half) > _LARGEST_FAST_ANGLE**2:
        for entry in range(NATIVE * number, NATIVE * (number + 1)):
            large = work.halves[entry]
            work.halves[entry] = math.atan2(math.sin(large), math.cos(large))
        half = load(work.halves, number)
    sine, cosine = sincos(half)
    _put(work.turns, number, 0, (cosine, sine))


@inline
def _fuse(program: Program, k: int, work: _Work) -> None:
    """Multiply the rotations of a pair operation into one unit quaternion."""
    operation = program.operations[k]
    q0, q1, q2, q3 = splat(1), splat(0), splat(0), splat(0)
    for r in range(operation.first, operation.end):
        rotation = program.rotations[r]
        turn = _get(work.turns, rotation.angle, 0)
        if rotation.axis == ABOUT_P:
            (q0, q1), (q2, q3) = _times(turn, (q0, q1)), _times(turn, (q2, q3))
        elif rotation.axis == ABOUT_R:
            (q0, q2), (q3, q1) = _times(turn, (q0, q2)), _times(turn, (q3, q1))
        else:
            (q0, q3), (q1, q2) = _times(turn, (q0, q3)), _times(turn, (q1, q2))
    _put(work.quaternions, 2 * k, 0, (q0, q1))
    _put(work.quaternions, 2 * k + 1, 0, (q2, q3))


@inline
def _pair(program: Program, k: int, back: bool, origin: int, work: _Work) -> None:
    """Apply a pair operation to ψ, or undo it on ψ and λ and add up its slopes."""
    operation, state = program.operations[k], work.state
    x, p, q = operation.x, operation.p, operation.q
    q0, q1 = _get(work.quaternions, 2 * k, 0)
    q2, q3 = _get(work.quaternions, 2 * k + 1, 0)
    if not back:
        q1, q2, q3 = 0 - q1, 0 - q2, 0 - q3
    skip = _skipped_bit(x)
    about_p = about_r = about_q = splat(0)
    for visit in range(operation.reach // 2 if skip else operation.reach):
        i = visit + (visit & -skip)  # a zero put in at the skipped bit
        sign_p, sign_q = _sign(p, origin + i), _sign(q, origin + i)
        sign_r = _sign(p ^ q, origin + i)
        u = q0, sign_q * q3, sign_r * q2, sign_p * q1
        a, b = _get(state, i, 0), _get(state, i, x)
        _mix(state, i, x, a, b, u)
        if back:
            c, d = _get(state, i + work.size, 0), _get(state, i + work.size, x)
            _mix(state, i + work.size, x, c, d, u)
            about_p += sign_p * _add_cross(_cross(c, b), d, a)
            about_r += sign_r * (_dot(d, a) - c[0] * b[0] - c[1] * b[1])
            about_q += sign_q * _add_cross(_cross(c, a), b, d)
    if back:
        share = 1.0 if skip else 0.5
        _unwind(program, k, (share * about_p, share * about_r, share * about_q), work)


@inline
def _unwind(program: Program, k: int, slopes: tuple, work: _Work) -> None:
    """Turn the slopes about P, R and Q back through a pair operation, giving each angle its own."""
    about_p, about_r, about_q = slopes
    operation = program.operations[k]
    for r in range(operation.end - 1, operation.first - 1, -1):
        rotation = program.rotations[r]
        cosine, sine = _get(work.turns, rotation.angle, 0)
        turn = 1 - 2 * sine * sine, -2 * sine * cosine  # by minus the whole angle
        if rotation.axis == ABOUT_P:
            slope = about_p
            about_r, about_q = _times(turn, (about_r, about_q))
        elif rotation.axis == ABOUT_R:
            slope = about_r
            about_q, about_p = _times(turn, (about_q, about_p))
        else:
            slope = about_q
            about_p, about_r = _times(turn, (about_p, about_r))
        _add(work.slopes, rotation.column, rotation.scale * slope)


@inline
def _joint_turn(program: Program, k: int, row: int, work: _Work) -> Complex:
    """The cosine and sine of the half angle by which a commuting operation turns one row."""
    operation = program.operations[k]
    if operation.end - operation.first <= _SHORT_RUN:
        cosine, sine = splat(1), splat(0)
        for r in range(operation.first, operation.end):
            rotation = program.rotations[r]
            re, im = _get(work.turns, rotation.angle, 0)
            cosine, sine = _times((re, _sign(rotation.axis, row) * im), (cosine, sine))
    else:
        half = splat(0)
        for r in range(operation.first, operation.end):
            rotation = program.rotations[r]
            half += _sign(rotation.axis, row) * load(work.halves, rotation.angle)
        sine, cosine = sincos(half)
    return cosine, sine


@inline
def _turn_row(i: int, x: int, odd: int, turn: Complex, back: bool, work: _Work) -> Lanes:
    """Turn one row about X^x, or iX^x with signs if odd. Going back, return its slope."""
    state, adjoint = work.state, i + work.size
    slope = zero = splat(0)
    a = _get(state, i, 0)
    if x:
        u = (turn[0], zero, turn[1], zero) if odd else (turn[0], zero, zero, turn[1])
        b = _get(state, i, x)
        _mix(state, i, x, a, b, u)
        if back:
            c, d = _get(state, adjoint, 0), _get(state, adjoint, x)
            _mix(state, adjoint, x, c, d, u)
            slope = _dot(d, a) - _dot(c, b) if odd else _add_cross(_cross(c, b), d, a)
    else:
        _put(state, i, 0, _times(turn, a))
        if back:
            c = _get(state, adjoint, 0)
            _put(state, adjoint, 0, _times(turn, c))
            slope = _cross(c, a)
    return slope


@inline
def _commuting(program: Program, k: int, back: bool, origin: int, work: _Work) -> None:
    """Apply a commuting operation to ψ, or undo it on ψ and λ and add up its slopes."""
    operation = program.operations[k]
    x, odd = operation.x, operation.odd
    skip = _skipped_bit(x)
    share = 0.5 if x and not skip else 1.0
    # The bits that change the angle run in the outer loop; (n - bits) & bits counts in just those.
    free = (operation.reach - 1) & ~skip
    slow = free & (operation.signs >> LANE_BITS)
    fast = free & ~slow
    outer = 0
    while True:
        cosine, sine = _joint_turn(program, k, origin + outer, work)
        turn = cosine, sine if back else 0 - sine
        slope, inner = splat(0), 0
        while True:
            slope += _turn_row(outer + inner, x, odd, turn, back, work)
            inner = (inner - fast) & fast
            if not inner:
                break
        if back:
            for r in range(operation.first, operation.end):
                rotation = program.rotations[r]
                sign = _sign(rotation.axis, origin + outer)
                _add(work.slopes, rotation.column, share * rotation.scale * sign * slope)
        outer = (outer - slow) & slow
        if not outer:
            break


@inline
def _dense(program: Program, k: int, back: bool, origin: int, work: _Work) -> None:
    """Apply a fixed matrix to ψ, or its adjoint to ψ and λ."""
    operation, members = program.operations[k], program.members
    first, dim = operation.first, operation.dim
    down, across, conjugate = (1, dim, -1.0) if back else (dim, 1, 1.0)
    for visit in range(2 * operation.reach if back else operation.reach):
        i = visit & (operation.reach - 1)
        place = i if visit == i else i + work.size
        # Work from the entries in which all the gate's qubits are 0.
        chosen, wanted = splat(1), True
        for r in range(first + dim, operation.end):
            z = members[r].z
            chosen *= 0.5 + 0.5 * _sign(z, origin + i)
            wanted &= z & LANE_MASK != 0 or parity((origin + i) & (z >> LANE_BITS)) == 0
        if not wanted:
            continue
        for m in range(dim):
            re, im = _get(work.state, place, members[first + m].x)
            sign = chosen * _sign(members[first + m].z, origin + i)
            _put(work.vector, m, 0, (sign * re, sign * im))
        for m in range(dim):
            re = im = splat(0)
            for n in range(dim):
                entry = program.matrices[operation.start + m * down + n * across]
                a = _get(work.vector, n, 0)
                re = re + entry.real * a[0] - conjugate * entry.imag * a[1]
                im = im + entry.real * a[1] + conjugate * entry.imag * a[0]
            x, sign = members[first + m].x, _sign(members[first + m].z, origin + i)
            a = _get(work.state, place, x)
            _put(work.state, place, x, (a[0] + sign * re, a[1] + sign * im))


@inline
def _apply(program: Program, k: int, back: bool, origin: int, work: _Work) -> None:
    """Apply or undo operation k, on rows whose numbers in the whole state start at ``origin``."""
    kind = program.operations[k].kind
    if kind == PAIR:
        _pair(program, k, back, origin, work)
    elif kind == COMMUTING:
        _commuting(program, k, back, origin, work)
    else:
        _dense(program, k, back, origin, work)


@inline
def _measure(program: Program, i: int, first_output: int, back: bool, work: _Work) -> None:
    """Add row pair i's part of each output. Going back, also set λ there from the cotangents."""
    a = _get(work.state, i, 0)
    re = im = splat(0)
    for t in range(len(program.terms)):
        term = program.terms[t]
        column = first_output + term.output
        weight = term.weight * _sign(term.z, i)
        if term.table >= 0:
            weight = load(program.tables, term.table * program.size + i)
        b = _get(work.state, i, term.x)
        if parity(term.x & term.z):
            b = 0 - b[1], b[0]
        _add(work.slopes, column, weight * _dot(a, b))
        weight *= load(work.values, column)
        re, im = re + weight * b[0], im + weight * b[1]
    if len(program.outcomes):
        weight = _count_outcomes(program, i, first_output, _dot(a, a), work)
        re, im = weight * a[0], weight * a[1]
    if back:
        _put(work.state, i + work.size, 0, (re, im))


@inline
def _count_outcomes(
    program: Program, i: int, first_output: int, probabilities: Lanes, work: _Work
) -> Lanes:
    """Add each entry's probability to its output, and return those outputs' cotangents."""
    store(work.vector, 0, probabilities)
    cotangents = splat(0)
    for lane in range(NATIVE):
        entry = NATIVE * (first_output + program.outcomes[NATIVE * i + lane]) + lane
        work.slopes[entry] += work.vector[lane]
        cotangents = with_lane(cotangents, lane, work.values[entry])
    return cotangents


@inline
def _gather(table: np.ndarray, row: int, column: int, count: int) -> Lanes:
    """A block's entries down a column. The table's last row stands in for those past it."""
    result = splat(0)
    for lane in range(NATIVE):
        entry = table[min(row + (lane & (count - 1)), len(table) - 1), column]
        result = with_lane(result, lane, entry)
    return result


@bare_kernel
def run_blocks(
    program: Program,
    varying: np.ndarray,
    shared: np.ndarray,
    cotangents: np.ndarray,
    out: np.ndarray,
    memory: np.ndarray,
    first_block: int,
    end_block: int,
) -> None:
    """Run whole circuits. ``out[:, sample]`` gets all slopes, or if shorter just the outputs."""
    num_varying, num_operations = varying.shape[1], len(program.operations)
    first_output = num_varying + len(shared) + 1
    num_columns = first_output + cotangents.shape[1]
    first_wanted = num_columns - len(out)
    wants_slopes = first_wanted == 0
    work = _divide(program, memory, num_columns, program.size)
    for column in range(len(shared)):
        store(work.values, num_varying + column, splat(shared[column]))
    store(work.values, first_output - 1, splat(1))

    for block in range(first_block, end_block):
        row = block * program.samples
        for column in range(num_varying):
            store(work.values, column, _gather(varying, row, column, program.samples))
        if block == first_block or len(cotangents) > 1:
            for output in range(cotangents.shape[1]):
                cotangent = _gather(cotangents, row, output, program.samples)
                store(work.values, first_output + output, cotangent)
        for number in range(len(program.angles)):
            if program.angles[number].column >= num_varying and block > first_block:
                break  # The rest are shared, and as in the last block.
            _set_angle(program, number, work)
        for column in range(first_wanted, num_columns):
            store(work.slopes, column, splat(0))
        for i in range(program.size):
            _put(work.state, i, 0, (splat(0), splat(0)))
        store(work.state, 0, splat(1) if program.samples > 1 else with_lane(splat(0), 0, 1.0))

        for k in range(num_operations):
            if program.operations[k].kind == PAIR:
                _fuse(program, k, work)
            _apply(program, k, False, 0, work)
        for i in range(program.size):
            _measure(program, i, first_output, wants_slopes, work)
        if wants_slopes:
            for k in range(num_operations - 1, -1, -1):
                _apply(program, k, True, 0, work)

        for column in range(first_wanted, num_columns):
            if program.samples > 1:
                store(out[column - first_wanted], block, load(work.slopes, column))
            else:
                out[column - first_wanted, block] = lane_sum(load(work.slopes, column))


@inline
def _set_values(values: np.ndarray, work: _Work) -> None:
    for column in range(len(values)):
        store(work.values, column, splat(values[column]))
        store(work.slopes, column, splat(0))


@inline
def _hand_over(slopes: np.ndarray, work: _Work) -> None:
    """Add the slopes found so far to one share's, and start again from zero."""
    for column in range(len(slopes)):
        slopes[column] += lane_sum(load(work.slopes, column))
        store(work.slopes, column, splat(0))


@bare_kernel
def run_stage(
    program: Program,
    stage: tuple,
    back: bool,
    values: np.ndarray,
    state: np.ndarray,
    slopes: np.ndarray,
    memory: np.ndarray,
    first_share: int,
    end_share: int,
) -> None:
    """Apply or undo one stage of one sample's circuit, a tile at a time, on shares of its tiles."""
    first, end, offsets, bases = stage
    tile_size, num_shares = len(offsets), min(len(slopes), len(bases))
    work = _divide(program, memory, len(values), tile_size)
    _set_values(values, work)
    for k in range(first, end):
        operation = program.operations[k]
        if operation.kind != DENSE:
            for r in range(operation.first, operation.end):
                _set_angle(program, program.rotations[r].angle, work)
        if operation.kind == PAIR:
            _fuse(program, k, work)

    tiles_per_share = len(bases) // num_shares
    for share in range(first_share, end_share):
        for tile in range(share * tiles_per_share, (share + 1) * tiles_per_share):
            for which in range(2 if back else 1):  # ψ, then λ
                base = bases[tile] + which * program.size
                for i in range(tile_size):
                    _put(work.state, which * tile_size + i, 0, _get(state, base ^ offsets[i], 0))
            if back:
                for k in range(end - 1, first - 1, -1):
                    _apply(program, k, True, tile * tile_size, work)
            else:
                for k in range(first, end):
                    _apply(program, k, False, tile * tile_size, work)
            for which in range(2 if back else 1):
                base = bases[tile] + which * program.size
                for i in range(tile_size):
                    _put(state, base ^ offsets[i], 0, _get(work.state, which * tile_size + i, 0))
        if back:
            _hand_over(slopes[share], work)


@bare_kernel
def measure_shares(
    program: Program,
    first_output: int,
    back: bool,
    values: np.ndarray,
    state: np.ndarray,
    slopes: np.ndarray,
    memory: np.ndarray,
    first_share: int,
    end_share: int,
) -> None:
    """Measure shares of one sample's state, and going back set λ there."""
    own = _divide(program, memory, len(values), 0)
    work = _Work(
        own.values,
        own.slopes,
        own.halves,
        own.turns,
        own.quaternions,
        own.vector,
        state,
        program.size,
    )
    _set_values(values, work)
    rows_per_share = program.size // len(slopes)
    for share in range(first_share, end_share):
        for i in range(share * rows_per_share, (share + 1) * rows_per_share):
            _measure(program, i, first_output, back, work)
        _hand_over(slopes[share], work)
