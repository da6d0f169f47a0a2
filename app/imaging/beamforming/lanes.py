# pyright: reportAttributeAccessIssue=false, reportPrivateImportUsage=false
"""A run of float32 values that a Numba kernel holds in vector registers.

Numba's own vectoriser keeps running sums in memory, which doubles the traffic of a delay-and-sum.
LLVM splits this wide type into whatever registers the processor has. Nothing here checks bounds.

Lanes take + - * / with lanes or with a number. Arrays are contiguous, and an index into one is flat.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

Floats = NDArray[np.float32]
LANES = 32
HALF = LANES // 2  # for a loop whose running sums would not all fit in registers at full width
PAIR = 2 * LANES  # real lanes, then imaginary ones
QUAD = 4
OCTET = 8


def aligned_zeros(shape: tuple[int, ...]) -> Floats:
    """An array that starts on a cache line."""
    spare = np.zeros(math.prod(shape) + 16, np.float32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + math.prod(shape)].reshape(shape)


class _Lanes(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Lanes{count}")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Any) -> None:
        super().__init__(manager, lanes, ir.VectorType(ir.FloatType(), lanes.count))


class _Emitter:
    """Writes LLVM instructions. Arrays reach it as pointers to their first value."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def _address(self, array: Any, index: Any, count: int) -> Any:
        vector = ir.VectorType(array.type.pointee, count)
        return self.builder.bitcast(self.builder.gep(array, [index]), vector.as_pointer())

    def load(self, array: Any, index: Any, count: int) -> Any:
        return self.builder.load(self._address(array, index, count), align=4)

    def store(self, array: Any, index: Any, values: Any) -> None:
        self.builder.store(values, self._address(array, index, values.type.count), align=4)

    def plus(self, index: Any, number: int) -> Any:
        return self.builder.add(index, cgutils.intp_t(number))

    def starts(self, array: Any, index: Any, count: int) -> list[Any]:
        """Successive uint32 values, as indices. Loads are scarce, so each fetches two, little end first."""
        wide, found = ir.IntType(64), []
        for n in range(0, count, 2):
            address = self.builder.bitcast(self.builder.gep(array, [self.plus(index, n)]), wide.as_pointer())
            both = self.builder.load(address, align=4)
            found += [self.builder.and_(both, wide(2**32 - 1)), self.builder.lshr(both, wide(32))]
        return found

    def shuffled(self, first: Any, second: Any, order: Sequence[int]) -> Any:
        mask = ir.Constant(ir.VectorType(cgutils.int32_t, len(order)), list(order))
        return self.builder.shuffle_vector(first, second, mask)

    def joined(self, parts: list[Any]) -> Any:
        while len(parts) > 1:
            order = range(2 * parts[0].type.count)
            parts = [self.shuffled(parts[n], parts[n + 1], order) for n in range(0, len(parts), 2)]
        return parts[0]

    def spread(self, value: Any, count: int = LANES) -> Any:
        """A number in every lane. Lanes stay as they are."""
        if isinstance(value.type, ir.VectorType):
            return value
        empty = ir.Constant(ir.VectorType(value.type, count), None)
        first = self.builder.insert_element(empty, value, cgutils.int32_t(0))
        return self.shuffled(first, first, [0] * count)

    def call(self, name: str, lanes: Any) -> Any:
        kind = ir.FunctionType(lanes.type, [lanes.type])
        name = f"llvm.{name}.v{lanes.type.count}f32"
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), [lanes])


_FULL = _Lanes(LANES)
_HALF = _Lanes(HALF)
_INDEX = types.intp


def _typed(result: Any, arguments: Sequence[Any], emit: Callable[..., Any]) -> Any:
    """What `intrinsic` wants back, for a function of an `_Emitter` and the arguments."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        plain = [
            context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
            for kind, value in zip(arguments, values, strict=True)
        ]
        return emit(_Emitter(builder), *plain)

    return result(*arguments), generate


def _operand(kind: Any) -> Any:
    return kind if isinstance(kind, _Lanes) else types.float32


def _define(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def _(_context: Any) -> Any:
        return lambda first, second: next(
            (kind for kind in (first, second) if isinstance(kind, _Lanes)), None
        )

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [
            _Emitter(builder).spread(
                context.cast(builder, value, kind, _operand(kind)), signature.return_type.count
            )
            for kind, value in zip(signature.args, values, strict=True)
        ]
        return getattr(builder, instruction)(*operands, flags=["contract"])

    for kinds in (_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes):
        lower_builtin(operation, *kinds)(generate)


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.isub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _zeros(_: Any) -> Any:
    return _typed(_FULL, [], lambda code: code.spread(ir.FloatType()(0)))


def _half_zeros(_: Any) -> Any:
    return _typed(_HALF, [], lambda code: code.spread(ir.FloatType()(0), HALF))


def _load(_: Any, array: Any, index: Any) -> Any:
    return _typed(_FULL, [array, _INDEX], lambda code, array, index: code.load(array, index, LANES))


def _load_half(_: Any, array: Any, index: Any) -> Any:
    return _typed(_HALF, [array, _INDEX], lambda code, array, index: code.load(array, index, HALF))


def _load_repeated(_: Any, array: Any, index: Any) -> Any:
    def emit(code: _Emitter, array: Any, index: Any) -> Any:
        return code.joined([code.load(array, index, QUAD)] * (LANES // QUAD))

    return _typed(_FULL, [array, _INDEX], emit)


def _store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    return _typed(types.none, [array, _INDEX, lanes], _Emitter.store)


def _sqrt(_: Any, lanes: Any) -> Any:
    return _typed(lanes, [lanes], lambda code, lanes: code.call("sqrt", lanes))


def _floor(_: Any, lanes: Any) -> Any:
    return _typed(lanes, [lanes], lambda code, lanes: code.call("floor", lanes))


def _at_least(_: Any, lanes: Any, limit: Any) -> Any:
    def emit(code: _Emitter, lanes: Any, limit: Any) -> Any:
        limit = code.spread(limit)
        return code.builder.select(code.builder.fcmp_ordered(">", lanes, limit), lanes, limit)

    return _typed(_FULL, [_FULL, types.float32], emit)


def _where_within(_: Any, position: Any, end: Any, value: Any) -> Any:
    def emit(code: _Emitter, position: Any, end: Any, value: Any) -> Any:
        zero = ir.Constant(position.type, None)
        begun = code.builder.fcmp_ordered(">=", position, zero)
        unfinished = code.builder.fcmp_ordered("<", position, code.spread(end))
        return code.builder.select(code.builder.and_(begun, unfinished), code.spread(value), zero)

    return _typed(_FULL, [_FULL, types.float32, _operand(value)], emit)


def _store_starts(_: Any, starts: Any, index: Any, lanes: Any, origin: Any) -> Any:
    def emit(code: _Emitter, starts: Any, index: Any, lanes: Any, origin: Any) -> None:
        whole = code.builder.fptosi(lanes, ir.VectorType(cgutils.int32_t, LANES))
        code.store(starts, index, code.builder.add(whole, code.spread(origin)))

    return _typed(types.none, [starts, _INDEX, _FULL, types.int32], emit)


def _store_alternating(_: Any, array: Any, index: Any, first: Any, second: Any) -> Any:
    def emit(code: _Emitter, array: Any, index: Any, first: Any, second: Any) -> None:
        order = np.arange(PAIR).reshape(2, -1, QUAD).swapaxes(0, 1)
        code.store(array, index, code.shuffled(first, second, order.ravel().tolist()))

    return _typed(types.none, [array, _INDEX, _FULL, _FULL], emit)


def _load_octet_weights(_: Any, array: Any, index: Any) -> Any:
    def emit(code: _Emitter, array: Any, index: Any) -> Any:
        both = code.load(array, index, OCTET)
        return code.joined([code.shuffled(both, both, [n] * QUAD + [QUAD + n] * QUAD) for n in range(QUAD)])

    return _typed(_FULL, [array, _INDEX], emit)


def _gather_octets(_: Any, array: Any, starts: Any, index: Any) -> Any:
    def emit(code: _Emitter, array: Any, starts: Any, index: Any) -> Any:
        found = code.starts(starts, index, LANES // OCTET)
        return code.joined([code.load(array, start, OCTET) for start in found])

    return _typed(_FULL, [array, starts, _INDEX], emit)


def _scatter_quads(_: Any, array: Any, index: Any, stride: Any, first: Any, second: Any) -> Any:
    def emit(code: _Emitter, array: Any, index: Any, stride: Any, first: Any, second: Any) -> None:
        for lane in range(0, LANES, 2):
            quad = code.shuffled(first, second, [lane, lane + 1, LANES + lane, LANES + lane + 1])
            code.store(array, index, quad)
            index = code.builder.add(index, stride)

    return _typed(types.none, [array, _INDEX, _INDEX, _FULL, _FULL], emit)


def _transpose(_: Any, source: Any, starts: Any, shift: Any, target: Any, index: Any) -> Any:
    def emit(code: _Emitter, source: Any, starts: Any, shift: Any, target: Any, index: Any) -> None:
        source = code.builder.gep(source, [shift])
        quads = [code.load(source, start, QUAD) for start in code.starts(starts, cgutils.intp_t(0), OCTET)]
        rows = [code.joined([quads[n], quads[QUAD + n]]) for n in range(QUAD)]
        # Shuffles that stay within each half of a register are the quick ones.
        for time, zipped in (
            (0, np.array([0, 8, 1, 9, 4, 12, 5, 13])),
            (2, np.array([2, 10, 3, 11, 6, 14, 7, 15])),
        ):
            upper = code.shuffled(rows[0], rows[1], zipped.tolist())
            lower = code.shuffled(rows[2], rows[3], zipped.tolist())
            for later, order in enumerate([[0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]]):
                code.store(
                    target, code.plus(index, (time + later) * LANES), code.shuffled(upper, lower, order)
                )

    return _typed(types.none, [source, starts, _INDEX, target, _INDEX], emit)


def _hold_back_loads(_: Any) -> Any:
    def emit(code: _Emitter) -> None:
        code.builder.fence("acquire", "singlethread")

    return _typed(types.none, [], emit)


def _claim(_: Any, counter: Any) -> Any:
    def emit(code: _Emitter, counter: Any) -> Any:
        return code.builder.atomic_rmw("add", counter, ir.IntType(64)(1), "monotonic")

    return _typed(types.int64, [counter], emit)


zeros: Any = intrinsic(_zeros)
half_zeros: Any = intrinsic(_half_zeros)
load: Any = intrinsic(_load)  # (array, index)
load_half: Any = intrinsic(_load_half)
load_repeated: Any = intrinsic(_load_repeated)  # one quad, over and over
store: Any = intrinsic(_store)  # (array, index, lanes)
sqrt: Any = intrinsic(_sqrt)
floor: Any = intrinsic(_floor)
at_least: Any = intrinsic(_at_least)  # (lanes, number)
# (position, end, value) -> the value where 0 <= position < end, and 0 elsewhere
where_within: Any = intrinsic(_where_within)
# (uint32 array, index, lanes, origin) stores origin + lanes, as whole numbers
store_starts: Any = intrinsic(_store_starts)
# (array, index, first, second) stores a quad of the first lanes, then a quad of the second, and so on
store_alternating: Any = intrinsic(_store_alternating)
# (array, index) -> from two such quads, four octets. Octet n holds value n of each quad, four times over
load_octet_weights: Any = intrinsic(_load_octet_weights)
# (array, uint32 starts, index) -> the octets that begin at four successive starts
gather_octets: Any = intrinsic(_gather_octets)
# (array, index, stride, first, second) stores two lanes of each as a quad, and the next such quad a stride on
scatter_quads: Any = intrinsic(_scatter_quads)
# (source, uint32 starts, shift, target, index) takes a quad from `shift` past each of the first OCTET starts.
# They become neighbouring lanes in four rows of the target, which is LANES wide
transpose: Any = intrinsic(_transpose)
hold_back_loads: Any = intrinsic(_hold_back_loads)  # keeps LLVM from moving later loads before this line
claim: Any = intrinsic(_claim)  # (int64 array) -> 0, 1, 2..., each to one thread only
