"""A SIMD vector type for compiled code: as many floats as several of the processor's registers hold.

Numba vectorises one loop at a time, and passes values between loops through memory. In lanes, a kernel value stays in
registers from its first product to its last. LLVM maps them onto whatever registers the processor has.
"""

from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.extending import intrinsic, models, register_model

LANE_BYTES = 512 if "+avx512f" in (config.CPU_FEATURES or binding.get_host_cpu_features().flatten()) else 256
"""Eight registers on x86: enough independent operations to hide their latency. No lane's result depends on this."""


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, 8 * LANE_BYTES // lanes.dtype.bitwidth))


def _load(_: Any, array: Any, row: Any) -> Any:
    """A row of a C-contiguous array whose rows take `LANE_BYTES`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=array.dtype.bitwidth // 8)

    return Lanes(array.dtype)(array, types.intp), emit


def _store(_: Any, array: Any, row: Any, lanes: Any) -> Any:
    """The reverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=array.dtype.bitwidth // 8)

    return types.void(array, types.intp, Lanes(array.dtype)), emit


def _multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, where `a` is lanes. Here and below, a number stands for lanes that all hold it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b, c = _broadcast(context, builder, signature, values)
        return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])

    return a(a, b, c), emit


def _clip(_: Any, x: Any, low: Any, high: Any) -> Any:
    """NaN becomes `low`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        x, low, high = _broadcast(context, builder, signature, values)
        x = builder.select(builder.fcmp_ordered(">", x, low), x, low)
        return builder.select(builder.fcmp_ordered("<", x, high), x, high)

    return x(x, low, high), emit


def _shift_left(_: Any, x: Any, places: Any) -> Any:
    """Shift each float's bits, as if it were an integer."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats = values[0].type
        integers = ir.VectorType(ir.IntType(x.dtype.bitwidth), floats.count)
        count = _repeated(builder, builder.trunc(values[1], integers.element), integers)
        return builder.bitcast(builder.shl(builder.bitcast(values[0], integers), count), floats)

    return x(x, types.int64), emit


def _address(context: Any, builder: Any, array: Any, value: Any, row: Any) -> Any:
    first = context.make_array(array)(context, builder, value).data
    return builder.gep(builder.bitcast(first, context.get_value_type(Lanes(array.dtype)).as_pointer()), [row])


def _broadcast(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    lanes = signature.return_type
    return [
        value if kind == lanes else _repeated(builder, context.cast(builder, value, kind, lanes.dtype), values[0].type)
        for kind, value in zip(signature.args, values, strict=True)
    ]


def _repeated(builder: Any, number: Any, vector: Any) -> Any:
    first = builder.insert_element(vector(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.count)(None))


load, store, multiply_add, clip, shift_left = map(intrinsic, (_load, _store, _multiply_add, _clip, _shift_left))
