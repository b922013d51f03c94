"""What Monte Carlo needs of :mod:`.lanes`: random numbers, choices and table look-ups.

Numba's ``Generator`` gives one number at a time, which would take most of a sweep. Here each lane
has its own SplitMix64 stream (Steele, Lea and Flood, "Fast splittable pseudorandom number
generators"), whose published constants are those in :func:`uniform`.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from . import inline
from .lanes import _LANES, _VECTOR, WIDTH, Lanes, _address, _typed, _widen, sincos, splat, sqrt

_BITS = ir.VectorType(ir.IntType(64), WIDTH)
# The layout of a float64: the length of its mantissa, and the bit patterns of 1 and of √½.
_MANTISSA_BITS = 52
_ONE = 0x3FF0000000000000
_ROOT_HALF = 0x3FE6A09E667F3BCD


@_typed(_LANES)
def if_below(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """``if_below(test, a, b)``: ``a`` in the lanes where ``test`` is negative, otherwise ``b``."""
    test, a, b = (_widen(context, builder, *x) for x in zip(args, signature.args, strict=True))
    return builder.select(builder.fcmp_ordered("<", test, _VECTOR(0.0)), a, b)


@_typed(types.UniTuple(_LANES, 2))
def neighbours(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """``neighbours(array, places, shift)``: ``array.flat`` at and just after ``places + shift``."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    data = builder.gep(data, [context.cast(builder, args[2], signature.args[2], types.intp)])
    index = ir.IntType(32)
    places, parts = builder.fptoui(args[1], ir.VectorType(index, WIDTH)), []
    for lane in range(WIDTH):
        place = builder.zext(builder.extract_element(places, index(lane)), ir.IntType(64))
        pair = ir.VectorType(ir.DoubleType(), 2).as_pointer()
        parts.append(builder.load(builder.bitcast(builder.gep(data, [place]), pair), align=8))

    def pick(left: Any, right: Any, order: range) -> Any:
        return builder.shuffle_vector(left, right, ir.VectorType(index, len(order))(list(order)))

    while len(parts) > 2:
        both = range(2 * parts[0].type.count)
        parts = [pick(parts[i], parts[i + 1], both) for i in range(0, len(parts), 2)]
    halves = [pick(parts[0], parts[1], range(i, 2 * WIDTH, 2)) for i in range(2)]
    return context.make_tuple(builder, signature.return_type, halves)


@_typed(_LANES)
def uniform(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """``uniform(states, row)``: numbers in (0, 1) from a row of uint64 SplitMix64 states."""
    address = builder.bitcast(_address(context, builder, signature, args), _BITS.as_pointer())
    bits = builder.add(builder.load(address, align=8), _BITS(0x9E3779B97F4A7C15))
    builder.store(bits, address, align=8)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        bits = builder.mul(builder.xor(bits, builder.lshr(bits, _BITS(shift))), _BITS(factor))
    mantissa = builder.lshr(bits, _BITS(64 - _MANTISSA_BITS))
    one_to_two = builder.or_(mantissa, _BITS(_ONE | 1))  # The last bit keeps the result off zero.
    return builder.fsub(builder.bitcast(one_to_two, _VECTOR), _VECTOR(1.0))


@_typed(types.UniTuple(_LANES, 2))
def _split(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """``_split(x)``: m and e such that x = m 2ᵉ, with m between √½ and √2."""
    bits = builder.bitcast(args[0], _BITS)
    power = builder.ashr(builder.sub(bits, _BITS(_ROOT_HALF)), _BITS(_MANTISSA_BITS))
    mantissa = builder.bitcast(
        builder.sub(bits, builder.shl(power, _BITS(_MANTISSA_BITS))), _VECTOR
    )
    pair = mantissa, builder.sitofp(power, _VECTOR)
    return context.make_tuple(builder, signature.return_type, pair)


@inline
def minus_log(x: Lanes) -> Lanes:
    """Return −log x, with the mantissa's part from the series of 2 artanh((1 − m)/(1 + m))."""
    mantissa, power = _split(x)
    ratio = (1.0 - mantissa) / (1.0 + mantissa)
    series = splat(0.0)
    for k in range(17, 0, -2):  # The ratio is below 0.18, so the next term is below 1e-15.
        series = series * (ratio * ratio) + 2 / k
    return ratio * series - power * math.log(2)


@inline
def exponential(states: np.ndarray) -> Lanes:
    """Return exponential variates of mean one."""
    return minus_log(uniform(states, 0))


@inline
def normals(states: np.ndarray) -> tuple[Lanes, Lanes]:
    """Return two sets of standard normal variates, by Box and Muller's method."""
    radius = sqrt(2.0 * exponential(states))
    sine, cosine = sincos(2 * math.pi * uniform(states, 0))
    return radius * sine, radius * cosine
