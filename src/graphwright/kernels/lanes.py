"""Eight float32 values that numba keeps in one vector register.

The compiler does not vectorise a loop over a node's neighbours by itself, so the kernels say what is a vector.
LLVM splits these generic vectors to fit any processor. Nothing here checks bounds: callers check shapes first.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8

Lanes = Any  # the annotation for values of numba type `_lanes`

# Without reference counting: an atomic increment per array and call would cost more than the arithmetic.
inline = njit(_nrt=False, forceinline=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, front_type: Any) -> None:
        super().__init__(manager, front_type, _FLOATS)


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(_INTEGERS, order))


def _vectors(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """Return the arguments as vectors, with each number repeated in every lane."""
    vectors = []
    for kind, value in zip(signature.args, values, strict=True):
        if kind != _lanes:
            number = context.cast(builder, value, kind, types.float32)
            first = builder.insert_element(ir.Constant(_FLOATS, ir.Undefined), number, ir.IntType(32)(0))
            value = _shuffle(builder, first, [0] * LANES)
        vectors.append(value)
    return vectors


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, values: emit(builder, *_vectors(context, builder, signature, values))


def _define_arithmetic(function: Any, instruction: str) -> None:
    type_callable(function)(lambda _: lambda left, right: _lanes if _lanes in (left, right) else None)
    lower = _lanewise(lambda builder, left, right: getattr(builder, instruction)(left, right, flags=["contract"]))
    for operands in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
        lower_builtin(function, *operands)(lower)


_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.iadd, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.mul, "fmul")
_define_arithmetic(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.args[0]
    assert (kind.dtype, kind.ndim, kind.layout) == (types.float32, 2, "C")
    place = [context.cast(builder, values[k], signature.args[k], types.intp) for k in (1, 2)]
    array = context.make_array(kind)(context, builder, values[0])
    return builder.bitcast(cgutils.get_item_pointer(context, builder, kind, array, place), _FLOATS.as_pointer())


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Return ``matrix[row, column : column + 8]``."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4, typ=_FLOATS)

    return _lanes(matrix, row, column), emit


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """Set ``matrix[row, column : column + 8]``."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[3], _address(context, builder, signature, values), align=4)
        return context.get_dummy_value()

    return types.none(matrix, row, column, _lanes), emit


@intrinsic
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Start fetching ``array.flat[position]`` into the cache. A position past the end is harmless."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.gep(data, [context.cast(builder, values[1], position, types.intp)])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [builder.bitcast(address, cgutils.voidptr_t), *map(cgutils.int32_t, (0, 3, 1))])
        return context.get_dummy_value()

    return types.none(array, position), emit


@intrinsic
def full(_: Any, number: Any) -> Any:
    """Return the number in every lane."""
    return _lanes(number), _lanewise(lambda _, vector: vector)


@intrinsic
def where_greater(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Return ``then`` in the lanes where ``left > right``, and ``otherwise`` in the rest."""

    def emit(builder: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), yes, no)

    return _lanes(left, right, then, otherwise), _lanewise(emit)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """Return the sum of the lanes, in every lane."""

    def emit(builder: Any, summed: Any) -> Any:
        for step in (4, 2, 1):
            summed = builder.fadd(summed, _shuffle(builder, summed, [lane ^ step for lane in range(LANES)]))
        return summed

    return _lanes(vector), _lanewise(emit)


@intrinsic
def _as_exponent(_: Any, vector: Any) -> Any:
    """Return the floats whose exponent fields are the lowest bits of the lanes."""

    def emit(builder: Any, floats: Any) -> Any:
        shifted = builder.shl(builder.bitcast(floats, _INTEGERS), ir.Constant(_INTEGERS, [23] * LANES))
        return builder.bitcast(shifted, _FLOATS)

    return _lanes(vector), _lanewise(emit)


@intrinsic
def _bytes_of(_: Any, bits: Any) -> Any:
    """Return the eight bytes of a 64-bit integer, as numbers from 0 to 255."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        octets = builder.bitcast(values[0], ir.VectorType(ir.IntType(8), LANES))
        return builder.sitofp(builder.zext(octets, _INTEGERS), _FLOATS)

    return _lanes(types.uint64), emit


@inline
def add_to(matrix: np.ndarray, row: int, column: int, value: Lanes) -> None:
    store(matrix, row, column, load(matrix, row, column) + value)


@inline
def exp(x: Lanes) -> Lanes:
    """Return e**x to about seven digits. Clipping x at ±60 keeps slow subnormal numbers out; NaN stays NaN."""
    x = where_greater(-60.0, x, -60.0, x)
    x = where_greater(x, 60.0, 60.0, x)
    # Adding 1.5 * 2**23 rounds to a whole number and leaves it, with the exponent's bias of 127, in the low bits.
    rounded = x * 1.4426950408889634 + 12583039.0
    r = x - (rounded - 12583039.0) * 0.6931471805599453
    series = 1.0 + r * (1.0 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * _as_exponent(rounded)


@inline
def sigmoid(x: Lanes) -> Lanes:
    return 1.0 / (1.0 + exp(0.0 - x))


@inline
def tanh(x: Lanes) -> Lanes:
    return 1.0 - 2.0 / (exp(x + x) + 1.0)


@inline
def scramble(seed: int, row: int, column: int) -> np.uint64:
    """Return 64 random bits that depend on the seed and the place alone (SplitMix64's finaliser)."""
    bits = np.uint64(seed) + (np.uint64(row) << np.uint64(32)) + np.uint64(column)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def dropout_mask(seed: int, row: int, column: int, cut: int) -> Lanes:
    """Return 0 in each lane with probability ``cut / 256``, and otherwise the factor that keeps the mean at 1.

    A backward pass draws the same mask again, so none is ever stored.
    """
    return where_greater(cut, _bytes_of(scramble(seed, row, column)), 0.0, 256.0 / (256 - cut))
