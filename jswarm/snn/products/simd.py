"""The inner loops of the event-driven kernels, as vector instructions for Numba.

Numba's own vectoriser keeps no row of sums in registers, and cannot compress a vector. LLVM maps
these vectors onto whichever registers the CPU has. Nothing here checks a bound.

Numba's cache watches only `kernels.py`: after an edit here, delete the `.nbi` files.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 8
"""The entries that `append_nonzero` tests at once."""

# Row m lists the bits that are set in m, and then the others.
SET_BITS = np.argsort(
    1 - (np.arange(2**LANES)[:, None] >> np.arange(LANES) & 1), kind="stable"
).astype(np.uint8)

# A row is summed in strips. The widest leaves four of AVX2's sixteen registers free.
_STRIPS = 96, 64, 48, 32, 24, 16, 8, 4, 1
_VECTOR = 16
_FUSED = ("contract",)  # A product and its sum may be one instruction.

intrinsic: Any = extending.intrinsic  # Its own annotations count `typing` among the arguments.


class _Array:
    """A contiguous Numba array, read and written flat, in generated code."""

    def __init__(self, context: Any, builder: ir.IRBuilder, kind: Any, array: Any) -> None:
        self.builder, self.item = builder, context.get_data_type(kind.dtype)
        self.data = context.make_array(kind)(context, builder, array).data

    def load(self, index: ir.Value, lanes: int = 0) -> ir.Value:
        """The entry at `index`, or a vector of `lanes` that starts there."""
        kind = ir.VectorType(self.item, lanes) if lanes else self.item
        return self.builder.load(self._pointer(index, kind), align=1)

    def store(self, index: ir.Value, value: ir.Value) -> None:
        self.builder.store(value, self._pointer(index, value.type), align=1)

    def _pointer(self, index: ir.Value, kind: ir.Type) -> ir.Value:
        return self.builder.bitcast(self.builder.gep(self.data, [index]), kind.as_pointer())


def _unpack(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> list[Any]:
    return [
        _Array(context, builder, kind, value) if isinstance(kind, types.Array) else value
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


def _broadcast(builder: ir.IRBuilder, value: ir.Value, lanes: int) -> ir.Value:
    empty, lane = ir.VectorType(value.type, lanes)(None), ir.IntType(32)
    first = builder.insert_element(empty, value, lane(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(lane, lanes)(None))


def _strips(
    builder: ir.IRBuilder, width: ir.Value, sizes: tuple[int, ...]
) -> Iterator[tuple[ir.Value, int]]:
    """Generates a loop for each size, which together cover `width`. Yields inside each body."""
    done = width.type(0)
    for size in sizes:
        step = width.type(size)
        stop = builder.sub(width, builder.urem(builder.sub(width, done), step))
        with cgutils.for_range_slice(builder, done, stop, step) as (column, _):
            yield column, size
        done = stop


@intrinsic
def append_nonzero(
    typing: Any, labels: Any, values: Any, count: Any, x: Any, start: Any, label: Any, set_bits: Any
) -> Any:
    """Appends an event `(label + i, x[start + i])` for each i < LANES where that is not zero.

    The lists hold `count` events, and it returns the new count. It takes no branch, and so
    overwrites LANES entries.
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        labels, values, count, x, start, label, set_bits = _unpack(
            context, builder, signature, arguments
        )
        entries = packed = x.load(start, LANES)
        nonzero = builder.fcmp_unordered("!=", entries, entries.type(None))
        mask = builder.zext(builder.bitcast(nonzero, ir.IntType(LANES)), count.type)
        first = _broadcast(builder, builder.trunc(label, labels.item), LANES)
        lanes = builder.zext(set_bits.load(builder.mul(mask, mask.type(LANES)), LANES), first.type)
        for i in map(labels.item, range(LANES)):  # LLVM makes one permutation of this.
            entry = builder.extract_element(entries, builder.extract_element(lanes, i))
            packed = builder.insert_element(packed, entry, i)
        labels.store(count, builder.add(first, lanes))
        values.store(count, packed)
        return builder.add(count, builder.ctpop(mask))

    return types.intp(labels, values, types.intp, x, types.intp, types.intp, set_bits), generate


@intrinsic
def copy_row(typing: Any, out: Any, at: Any, source: Any, start: Any, width: Any) -> Any:
    """`out[at : at + width] = source[start : start + width]`, with no call and no check."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        out, at, source, start, width = _unpack(context, builder, signature, arguments)
        for column, size in _strips(builder, width, (32, 8, 1)):
            out.store(builder.add(at, column), source.load(builder.add(start, column), size))

    return types.void(out, types.intp, source, types.intp, types.intp), generate


@intrinsic
def sum_rows(typing: Any, out: Any, at: Any, add: Any, table: Any, rows: Any, events: Any) -> Any:
    """Sums rows of `table`, each scaled by an event's value, into `out[at : at + width]`.

    `rows` is `(origin, stride, width)`, and `events` is `(labels, values, begin, end)`. Event e
    reads `width` entries from `origin + stride * labels[e]`. If `add`, the sum joins what `out`
    holds. Events are summed in their order.
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        out, at, add, table, rows, events = _unpack(context, builder, signature, arguments)
        origin, stride, width = cgutils.unpack_tuple(builder, rows)
        *lists, begin, end = cgutils.unpack_tuple(builder, events)
        labels, values = (
            _Array(context, builder, *pair) for pair in zip(signature.args[-1], lists, strict=False)
        )

        for column, size in _strips(builder, width, _STRIPS):
            lanes = math.gcd(size, _VECTOR)
            places = [builder.add(column, column.type(i)) for i in range(0, size, lanes)]
            held = [out.load(builder.add(at, place), lanes) for place in places]
            totals = [
                cgutils.alloca_once_value(builder, builder.select(add, x, x.type(None)))
                for x in held
            ]
            with cgutils.for_range(builder, end, begin) as event:
                label = builder.zext(labels.load(event.index), stride.type)
                row = builder.add(origin, builder.mul(stride, label))
                value = _broadcast(builder, values.load(event.index), lanes)
                for place, total in zip(places, totals, strict=True):
                    picked = table.load(builder.add(row, place), lanes)
                    term = builder.fmul(value, picked, flags=_FUSED)
                    builder.store(builder.fadd(builder.load(total), term, flags=_FUSED), total)
            for place, total in zip(places, totals, strict=True):
                out.store(builder.add(at, place), builder.load(total))

    rows = types.UniTuple(types.intp, 3)
    events = types.Tuple([*events[:2], types.intp, types.intp])
    return types.void(out, types.intp, types.boolean, table, rows, events), generate
