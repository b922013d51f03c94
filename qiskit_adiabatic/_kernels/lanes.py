"""Eight floats as one value, so that kernels compile to vector instructions by construction.

Inside a kernel, ``Lanes`` values support ``+ - * /`` with each other and with numbers. LLVM maps
them to the widest registers that the processor has. Loads and stores are not bounds-checked.
A kernel with many live values takes :func:`sources` of the ``NATIVE`` width instead, or they spill.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from . import inline

WIDTH = 8
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
NATIVE = 8 if "+avx512f" in _FEATURES else 4  # Numba keys its cache by the same features.
Lanes: TypeAlias = Any  # in annotations; the values exist only in compiled code


class _LanesType(types.Type):
    def __init__(self, width: int) -> None:
        super().__init__(f"Lanes{width}")
        self.vector = ir.VectorType(ir.DoubleType(), width)


_LANES = _LanesType(WIDTH)
_VECTOR = _LANES.vector
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def aligned_zeros(*shape: int) -> np.ndarray:
    """Return zeros of shape ``(*shape, WIDTH)`` whose rows each fill one cache line."""
    size = math.prod(shape) * WIDTH
    spare = np.zeros(size + WIDTH)
    start = -(spare.ctypes.data // 8) % WIDTH
    return spare[start : start + size].reshape(*shape, WIDTH)


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(order))(order))


def _widen(context: Any, builder: Any, value: Any, kind: Any, vector: Any = _VECTOR) -> Any:
    if isinstance(kind, _LanesType):
        return value
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(vector(None), number, ir.IntType(32)(0))
    return _shuffle(builder, first, [0] * vector.count)


def _address(context: Any, builder: Any, signature: Any, args: Any, vector: Any = _VECTOR) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    row = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [row])


def _define_operator(instruction: str, *operators: Callable[..., Any]) -> None:
    def typer(left: Any, right: Any) -> Any:
        numeric = all(isinstance(t, (_LanesType, types.Number)) for t in (left, right))
        return next((t for t in (left, right) if numeric and isinstance(t, _LanesType)), None)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, typed = signature.return_type.vector, zip(args, signature.args, strict=True)
        pair = (_widen(context, builder, value, kind, vector) for value, kind in typed)
        return getattr(builder, instruction)(*pair, flags=["contract"])

    for function in operators:
        type_callable(function)(lambda context: typer)
        for kinds in [_LanesType] * 2, (_LanesType, types.Number), (types.Number, _LanesType):
            lower_builtin(function, *kinds)(lower)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv, operator.itruediv)


def _elementwise(name: str) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = args[0].type
        kind, symbol = ir.FunctionType(vector, [vector]), f"llvm.{name}.v{vector.count}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), args)

    return intrinsic(lambda typing, lanes: (lanes(lanes), lower))


rint, sqrt = _elementwise("rint"), _elementwise("sqrt")


def _typed(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn a code generator into a function that kernels can call.

    Args:
        result: The type of the function's result. With None, it is that of the first argument.

    Returns:
        A decorator for the generator, which takes Numba's context, builder, signature and values.
    """

    def define(lower: Callable[..., Any]) -> Any:
        def name() -> None: ...

        type_callable(name)(lambda context: lambda a, b=None, c=None: result or a)
        lower_builtin(name, types.VarArg(types.Any))(lower)
        return name

    return define


def sources(width: int) -> tuple[Any, Any]:
    """Return the two functions that make lanes of this width. The others follow their arguments."""
    lanes = _LanesType(width)

    @_typed(lanes)
    def splat(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        """``splat(number)``: the number in every lane."""
        return _widen(context, builder, args[0], signature.args[0], lanes.vector)

    @_typed(lanes)
    def load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        """``load(array, row)``: a row of a contiguous float64 array, seen as ``(-1, width)``."""
        return builder.load(_address(context, builder, signature, args, lanes.vector), align=8)

    return splat, load


splat, load = sources(WIDTH)


@_typed(types.none)
def store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """``store(array, row, lanes)``: the reverse of :func:`load`."""
    builder.store(args[2], _address(context, builder, signature, args, args[2].type), align=8)
    return context.get_dummy_value()


@_typed(None)
def swap(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """``swap(lanes, mask)``: lane ``i`` takes the value of lane ``i ^ mask``."""
    vector, mask = args
    for bit in (1, 2, 4)[: vector.type.count.bit_length() - 1]:
        wanted = builder.icmp_unsigned("!=", builder.and_(mask, mask.type(bit)), mask.type(0))
        swapped = _shuffle(builder, vector, [i ^ bit for i in range(vector.type.count)])
        vector = builder.select(wanted, swapped, vector)
    return vector


@_typed(types.float64)
def lane_sum(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """``lane_sum(lanes)``: their sum."""
    vector, count = args[0], args[0].type.count
    while count := count // 2:
        halves = (_shuffle(builder, vector, [*range(i, i + count)]) for i in (0, count))
        vector = builder.fadd(*halves)
    return builder.extract_element(vector, ir.IntType(32)(0))


@_typed(types.intp)
def parity(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """``parity(integer)``: 1 if an odd number of its bits are set, otherwise 0."""
    bits = context.cast(builder, args[0], signature.args[0], types.intp)
    return builder.and_(builder.ctpop(bits), bits.type(1))


@inline
def first_aligned(array: np.ndarray) -> np.int64:
    """Return the index of a flat array's first entry that starts a cache line."""
    return -(np.int64(array.ctypes.data) >> 3) & (WIDTH - 1)


@_typed(None)
def with_lane(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """``with_lane(lanes, lane, number)``: the lanes with one of them replaced."""
    return builder.insert_element(args[0], args[2], args[1])


_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(10, -1, -1))
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in range(10, -1, -1))
# Three parts of pi, the first two short enough that their multiples are exact.
_PI = (3.141592651605606, 1.9841871479187034e-09, 1.1442377452219664e-17)


@inline
def sincos(angle: Lanes) -> tuple[Lanes, Lanes]:
    """Return the sine and cosine, to a few 1e-16 or the angle's own rounding error."""
    turns = rint(angle * (1 / math.pi))
    rest = angle - turns * _PI[0] - turns * _PI[1] - turns * _PI[2]
    odd = turns - 2.0 * rint(0.5 * turns)
    sign = 1.0 - 2.0 * odd * odd
    square = rest * rest
    sine, cosine = _SINE[0] * square + _SINE[1], _COSINE[0] * square + _COSINE[1]
    for k in range(2, len(_SINE)):
        sine = sine * square + _SINE[k]
        cosine = cosine * square + _COSINE[k]
    return sign * rest * sine, sign * cosine
