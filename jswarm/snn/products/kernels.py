"""Event-driven products for the CPU: only the non-zero entries of `x` cost a multiplication.

An event is such an entry: a label, which says which row of the other operand it picks, and a value.
Each kernel lists events, and sums the rows that they pick. Every array is float32 and contiguous.
"""

import math
from typing import Any

import numba
import numpy as np
from numba import types

from jswarm.snn.products.simd import LANES, SET_BITS, append_nonzero, copy_row, sum_rows

# The rows that events pick from at one time fit half of a core's own cache.
_BLOCK_FLOATS = 2**16
_MAX_BLOCK_ROWS, _MIN_BLOCK_ROWS = 256, 32

_inline: Any = numba.njit(inline="always")


def _kernel(*ranks: int) -> Any:
    """Compiles a function of two inputs and an output, of these ranks, that frees the GIL."""
    arrays = [types.Array(types.float32, n, "C", readonly=i < 2) for i, n in enumerate(ranks)]
    return numba.njit(types.void(*arrays), nogil=True, cache=True, error_model="numpy")


@_inline
def _block_rows(width: int) -> int:
    return min(max(_BLOCK_FLOATS // width // LANES * LANES, _MIN_BLOCK_ROWS), _MAX_BLOCK_ROWS)


@_inline
def _group_size(image_floats: int, batch: int) -> int:
    """The examples read together: one example's pixels lie too far apart to be read quickly."""
    return min(max(_BLOCK_FLOATS // image_floats, 1), batch)


@_inline
def _lists(size: int) -> tuple[Any, Any]:
    """Room for the labels and values of that many events."""
    return np.empty(size, np.uint32), np.empty(size, np.float32)


@_inline
def _find(labels: Any, values: Any, count: int, x: Any, start: int, length: int, label: int) -> int:
    """Appends an event `(label + i, x[start + i])` for each i < length where that is not zero."""
    whole = length - length % LANES
    for i in range(0, whole, LANES):
        count = append_nonzero(labels, values, count, x, start + i, label + i, SET_BITS)
    for i in range(whole, length):
        labels[count], values[count] = label + i, x[start + i]
        count += x[start + i] != 0
    return count


@_inline
def _by_input(found: Any, count: int, bits: int, lists: Any, ends: Any) -> int:
    """Deals events labelled `row << bits | input` into a list for each input, labelled by row.

    The lists share their room equally. It returns each one's share, and sets where each ends.
    """
    (found_labels, found_values), (labels, values) = found, lists
    room = len(labels) // len(ends)
    for c in range(len(ends)):
        ends[c] = c * room
    for event in range(count):
        own = np.uint32(found_labels[event] & (1 << bits) - 1)
        labels[ends[own]], values[ends[own]] = found_labels[event] >> bits, found_values[event]
        ends[own] += 1
    return room


@_kernel(2, 2, 2)
def matmul(x: Any, weights: Any, out: Any) -> None:
    """`out[M, D] = x[M, C] @ weights[C, D]`."""
    (rows, inputs), width, flat = x.shape, weights.shape[1], x.reshape(-1)
    block = _block_rows(width)
    labels, values = _lists(block)
    for first in range(0, inputs, block):
        length = min(block, inputs - first)
        for row in range(rows):
            count = _find(labels, values, 0, flat, row * inputs + first, length, first)
            events = labels, values, 0, count
            sum_rows(out, row * width, first > 0, weights, (0, width, width), events)


@_kernel(2, 2, 2)
def matmul_weight_gradient(x: Any, cotangent: Any, out: Any) -> None:
    """`out[C, D] = x[M, C].T @ cotangent[M, D]`."""
    (rows, inputs), width, flat = x.shape, cotangent.shape[1], x.reshape(-1)
    block, bits = min(_block_rows(width), rows), math.frexp(inputs)[1]
    # Lists a power of two apart would crowd into a few lines of the cache.
    found, lists = _lists(inputs * block), _lists(inputs * (block | 1))
    ends = np.empty(inputs, np.uint32)
    for first in range(0, rows, block):
        count = 0
        for row in range(min(block, rows - first)):
            count = _find(
                found[0], found[1], count, flat, (first + row) * inputs, inputs, row << bits
            )
        room = _by_input(found, count, bits, lists, ends)
        for c in range(inputs):
            events = lists[0], lists[1], c * room, ends[c]
            sum_rows(out, c * width, first > 0, cotangent, (first * width, width, width), events)


@_kernel(5, 4, 5)
def convolve(x: Any, kernel: Any, out: Any) -> None:
    """`out[T, H, W, B, D]`, from `x[T, H, W, B, C]` and an odd-sized `kernel[h, w, C, D]`.

    The events in w neighbouring pixels of one row reach h pixels of one column. So an image is
    summed column by column, where those h outputs are side by side.
    """
    (steps, height, width, batch, inputs), flat = x.shape, x.reshape(-1)
    tall, wide, _, features = kernel.shape
    span, stride = tall * features, height + tall - 1
    taps = np.empty((wide, inputs, tall, features), np.float32)
    for i, j, c in np.ndindex(tall, wide, inputs):
        at = ((j * inputs + c) * tall + tall - 1 - i) * features
        copy_row(taps, at, kernel, ((i * wide + j) * inputs + c) * features, features)
    pixels, image = height * width, width * stride * features
    group = _group_size(image, batch)
    columns = np.empty(group * image, np.float32)
    labels, values = _lists(group * pixels * inputs)
    starts = np.empty((pixels + 1, group), np.intp)  # where each pixel's events begin
    for b in range(group):
        starts[0, b] = b * pixels * inputs
    for t in range(steps):
        for first in range(0, batch, group):
            examples = min(group, batch - first)
            for row, column in np.ndindex(height, width):
                pixel, label = row * width + column, column * inputs
                start = ((t * pixels + pixel) * batch + first) * inputs
                for b in range(examples):
                    starts[pixel + 1, b] = _find(
                        labels, values, starts[pixel, b], flat, start + b * inputs, inputs, label
                    )
            columns.fill(0)
            for b, row in np.ndindex(examples, height):
                for column in range(width):
                    left = column - wide // 2
                    begin, end = row * width + max(left, 0), row * width + min(left + wide, width)
                    events = labels, values, starts[begin, b], starts[end, b]
                    at = b * image + (column * stride + row) * features
                    sum_rows(columns, at, True, taps, (-left * inputs * span, span, span), events)
            for row, column in np.ndindex(height, width):
                at = (((t * height + row) * width + column) * batch + first) * features
                start = (column * stride + row + tall // 2) * features
                for b in range(examples):
                    copy_row(out, at + b * features, columns, start + b * image, features)


@_kernel(5, 5, 4)
def convolve_weight_gradient(x: Any, cotangent: Any, out: Any) -> None:
    """The gradient `out[h, w, C, D]` of `convolve`'s kernel.

    An event reads w neighbouring pixels, which are side by side, from each of h rows of a padded
    copy of its image's cotangent.
    """
    (steps, height, width, batch, inputs), flat = x.shape, x.reshape(-1)
    tall, wide, _, features = out.shape
    span, stride, pixels = wide * features, width + wide - 1, height * width
    image = (height + tall - 1) * stride * features
    group = _group_size(image, batch)
    padded = np.zeros(group * image, np.float32)
    taps = np.zeros((inputs, tall, wide, features), np.float32)
    # Each example's channels count as inputs of their own, so one image at a time is in the cache.
    ends, bits = np.empty(group * inputs, np.uint32), math.frexp(group * inputs)[1]
    found, lists = _lists(len(ends) * pixels), _lists(len(ends) * (pixels | 1))
    for t in range(steps):
        for first in range(0, batch, group):
            examples, count = min(group, batch - first), 0
            for row, column in np.ndindex(height, width):
                pixel = ((t * height + row) * width + column) * batch + first
                at = ((row + tall // 2) * stride + column + wide // 2) * features
                for b in range(examples):
                    copy_row(padded, b * image + at, cotangent, (pixel + b) * features, features)
                label = (row * stride + column) << bits
                count = _find(
                    found[0], found[1], count, flat, pixel * inputs, examples * inputs, label
                )
            room = _by_input(found, count, bits, lists, ends)
            for b, c, i in np.ndindex(examples, inputs, tall):
                events = lists[0], lists[1], (b * inputs + c) * room, ends[b * inputs + c]
                rows = b * image + i * stride * features, features, span
                sum_rows(taps, (c * tall + i) * span, True, padded, rows, events)
    for i, j, c in np.ndindex(tall, wide, inputs):
        start = ((c * tall + tall - 1 - i) * wide + wide - 1 - j) * features
        copy_row(out, ((i * wide + j) * inputs + c) * features, taps, start, features)
