# pyright: reportAttributeAccessIssue=false, reportPrivateImportUsage=false
"""A run of float32 values that a Numba kernel holds in vector registers.

Numba's own vectoriser keeps running sums in memory, which doubles the traffic of a delay-and-sum.
LLVM splits this wide type into whatever registers the processor has. Nothing here checks bounds.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model
from numpy.typing import NDArray

Floats = NDArray[np.float32]
LANES = 32
PAIR = 2 * LANES  # real lanes, then imaginary ones
QUADS = LANES // 4
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


def aligned_zeros(shape: tuple[int, ...]) -> Floats:
    """An array that starts on a cache line."""
    spare = np.zeros(math.prod(shape) + 16, np.float32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + math.prod(shape)].reshape(shape)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_LANES = _Lanes()


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _VECTOR.as_pointer())


def _zeros(_: Any) -> Any:
    return _LANES(), lambda *_: ir.Constant(_VECTOR, [0.0] * LANES)


def _load(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=4)

    return _LANES(array, types.intp), emit


def _shuffled(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(
        first, second, ir.Constant(ir.VectorType(cgutils.int32_t, len(order)), order)
    )


def _load_part(context: Any, builder: Any, array_type: Any, array: Any, index: Any, count: int) -> Any:
    address = _address(context, builder, array_type, array, index)
    return builder.load(builder.bitcast(address, ir.VectorType(ir.FloatType(), count).as_pointer()), align=4)


def _load_doubled(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        half = _load_part(context, builder, array, values[0], values[1], LANES // 2)
        return _shuffled(builder, half, half, [lane // 2 for lane in range(LANES)])

    return _LANES(array, types.intp), emit


def _gather_quads(_: Any, array: Any, starts: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        table = builder.gep(context.make_array(starts)(context, builder, values[1]).data, [values[2]])
        parts = []
        for quad in range(QUADS):
            start = builder.zext(builder.load(builder.gep(table, [cgutils.intp_t(quad)])), cgutils.intp_t)
            parts.append(_load_part(context, builder, array, values[0], start, 4))
        while len(parts) > 1:
            joined = list(range(2 * parts[0].type.count))
            parts = [_shuffled(builder, parts[n], parts[n + 1], joined) for n in range(0, len(parts), 2)]
        return parts[0]

    return _LANES(array, starts, types.intp), emit


def _store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=4)

    return types.none(array, types.intp, _LANES), emit


def _add_scaled(_: Any, total: Any, weight: Any, lanes: Any) -> Any:
    def emit(_context: Any, builder: Any, _: Any, values: Any) -> Any:
        first = builder.insert_element(ir.Constant(_VECTOR, None), values[1], cgutils.int32_t(0))
        spread = builder.shuffle_vector(
            first, first, ir.Constant(ir.VectorType(cgutils.int32_t, LANES), None)
        )
        return builder.fadd(
            values[0], builder.fmul(spread, values[2], flags=["contract"]), flags=["contract"]
        )

    return _LANES(_LANES, types.float32, _LANES), emit


def _add_product(_: Any, total: Any, first: Any, second: Any) -> Any:
    def emit(_context: Any, builder: Any, _: Any, values: Any) -> Any:
        product = builder.fmul(values[1], values[2], flags=["contract"])
        return builder.fadd(values[0], product, flags=["contract"])

    return _LANES(_LANES, _LANES, _LANES), emit


def _modulus(_: Any, real: Any, imaginary: Any) -> Any:
    def emit(_context: Any, builder: Any, _: Any, values: Any) -> Any:
        root = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_VECTOR, [_VECTOR]), f"llvm.sqrt.v{LANES}f32"
        )
        return builder.call(root, [builder.fadd(*(builder.fmul(part, part) for part in values))])

    return _LANES(_LANES, _LANES), emit


def _claim(_: Any, counter: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data = context.make_array(counter)(context, builder, values[0]).data
        return builder.atomic_rmw("add", data, context.get_constant(types.int64, 1), "monotonic")

    return types.int64(counter), emit


zeros: Any = intrinsic(_zeros)
load: Any = intrinsic(_load)  # (contiguous float32 array, flat index)
load_doubled: Any = intrinsic(_load_doubled)  # as `load`, of half as many values, each taken twice
gather_quads: Any = intrinsic(_gather_quads)  # (array, uint32 starts, index) -> four values from QUADS starts
store: Any = intrinsic(_store)  # (contiguous float32 array, flat index, lanes)
add_scaled: Any = intrinsic(_add_scaled)  # (total, weight, lanes) -> total + weight * lanes
add_product: Any = intrinsic(_add_product)  # (total, lanes, lanes) -> total + their product
modulus: Any = intrinsic(_modulus)  # (real lanes, imaginary lanes)
claim: Any = intrinsic(_claim)  # (int64 array) -> 0, 1, 2..., each to one thread only
