"""float32 matrix products for small ReLU networks, compiled by Numba.

They beat BLAS here by skipping zeros. Neighbouring rows with similar inputs switch on nearly the same units, so rows
are taken five at a time, and a column that is zero in all five costs nothing.

Each output is one chain of multiply-adds in column order. It therefore has the same bits whatever else is in the
batch, which is what lets a cache be refilled in any order without changing a result.

The vector type and the passes of a whole MLP stay in this file because
 Numba's cache only notices edits to a compiled function's own file.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, register_model

_HAS_AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]
STRIP = 64 if _HAS_AVX512 else 16
"""Columns computed at once: as many as leave five rows of sums in registers. Widths are padded to it."""
BLOCK = 16 if _HAS_AVX512 else 8
"""The side of the squares that are transposed in registers."""

_MANY_ROWS = 32
"""From here on, `transposed_product` gains by reading its first matrix along the rows."""

_FLOAT, _INDEX = ir.FloatType(), ir.IntType(32)
_STRIP = ir.VectorType(_FLOAT, STRIP)


def padded(width: int, multiple: int = STRIP) -> int:
    """The width rounded up to a multiple."""
    return -(-width // multiple) * multiple


@njit(cache=True)
def aligned_empty(rows: int, columns: int) -> np.ndarray:
    """An unfilled matrix that starts on a cache line, so that no vector load straddles two."""
    memory = np.empty(rows * columns + 16, np.float32)
    start = -np.intp(memory.ctypes.data) % 64 // 4
    return memory[start : start + rows * columns].reshape(rows, columns)


def aligned_zeros(rows: int, columns: int) -> np.ndarray:
    """A matrix of zeros that starts on a cache line."""
    matrix = aligned_empty(rows, columns)
    matrix.fill(0)
    return matrix


def widened(matrix: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """The matrix padded with zeros to (rows, columns), or the matrix itself if it has that shape."""
    if matrix.shape == (rows, columns):
        return matrix
    out = aligned_zeros(rows, columns)
    out[: matrix.shape[0], : matrix.shape[1]] = matrix
    return out


class _StripType(types.Type):
    """STRIP floats held in vector registers."""


_strip = _StripType("Strip")


@register_model(_StripType)
class _StripModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _STRIP)


def _address(context: Any, builder: Any, matrix_type: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    array = context.make_array(matrix_type)(context, builder, matrix)
    element = cgutils.get_item_pointer(context, builder, matrix_type, array, [row, column])
    return builder.bitcast(element, vector.as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INDEX, len(lanes)), lanes))


@intrinsic
def _load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, matrix, args[0], args[1], args[2], _STRIP), align=4, typ=_STRIP)

    return _strip(matrix, types.intp, types.intp), generate


@intrinsic
def _store(_: Any, matrix: Any, row: Any, column: Any, strip: Any, least: Any) -> Any:
    """Stores max(strip, least), keeping NaN so that a divergence shows."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values, floor = args[3], _broadcast(builder, args[4])
        kept = builder.select(builder.fcmp_ordered("<", values, floor), floor, values)
        builder.store(kept, _address(context, builder, matrix, args[0], args[1], args[2], _STRIP), align=4)

    return types.void(matrix, types.intp, types.intp, _strip, types.float32), generate


def _broadcast(builder: Any, scalar: Any) -> Any:
    single = builder.insert_element(ir.Constant(_STRIP, ir.Undefined), scalar, _INDEX(0))
    return _shuffle(builder, single, single, [0] * STRIP)


@intrinsic
def _multiply_add(_: Any, scalar: Any, strip: Any, total: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        fused_type = ir.FunctionType(_STRIP, [_STRIP] * 3)
        fused = cgutils.get_or_insert_function(builder.module, fused_type, f"llvm.fmuladd.v{STRIP}f32")
        return builder.call(fused, [_broadcast(builder, args[0]), args[1], args[2]])

    return _strip(types.float32, _strip, _strip), generate


@intrinsic
def _transpose_block(_: Any, source: Any, out: Any, row: Any, column: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        line, half = ir.VectorType(_FLOAT, BLOCK), BLOCK // 2

        def at(matrix: int, first: Any, offset: int, second: Any) -> Any:
            moved = builder.add(first, first.type(offset))
            return _address(context, builder, signature.args[matrix], args[matrix], moved, second, line)

        lines = [builder.load(at(0, args[2], i, args[3]), align=4, typ=line) for i in range(BLOCK)]
        # Interleaving the top half of the lines with the bottom half log2(BLOCK) times transposes them.
        weaves = [[start + lane // 2 + BLOCK * (lane % 2) for lane in range(BLOCK)] for start in (0, half)]
        for _ in range(half.bit_length()):
            lines = [_shuffle(builder, lines[i], lines[half + i], weave) for i in range(half) for weave in weaves]
        for i, values in enumerate(lines):
            builder.store(values, at(1, args[3], i, args[2]), align=4)

    return types.void(source, out, types.intp, types.intp), generate


@njit(cache=True)
def transpose(source: np.ndarray, out: np.ndarray) -> None:
    """out = source.T wherever both have the entry."""
    rows, columns = min(source.shape[0], out.shape[1]), min(source.shape[1], out.shape[0])
    if rows < BLOCK or columns < BLOCK:
        for column in range(columns):
            for row in range(rows):
                out[column, row] = source[row, column]
        return
    for row in range(0, rows, BLOCK):
        for column in range(0, columns, BLOCK):
            # At an edge, the square moves back to overlap its neighbour.
            _transpose_block(source, out, min(row, rows - BLOCK), min(column, columns - BLOCK))


@njit(cache=True)
def transposed(source: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """source.T as a new (rows, columns) matrix, cut to fit."""
    out = aligned_empty(rows, columns)
    transpose(source, out)
    return out


@njit(cache=True, inline="always")
def _five_rows(first: int, rows: int) -> tuple[int, int, int, int, int]:
    """Five row numbers from `first` on. Past the end, the last row stands in."""
    last = rows - 1
    return first, min(first + 1, last), min(first + 2, last), min(first + 3, last), min(first + 4, last)


@njit(cache=True)
def _live_columns(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each group of five rows, the columns that are not zero in all five, and how many they are."""
    rows, depth = a.shape
    groups = -(-rows // 5)
    columns, counts = np.empty((groups, depth), np.uint32), np.empty(groups, np.uint64)
    for group in range(groups):
        r0, r1, r2, r3, r4 = _five_rows(5 * group, rows)
        a0, a1, a2, a3, a4, live = a[r0], a[r1], a[r2], a[r3], a[r4], columns[group]
        for k in range(depth):
            live[k] = (a0[k] != 0) | (a1[k] != 0) | (a2[k] != 0) | (a3[k] != 0) | (a4[k] != 0)
        count = np.uint64(0)
        for k in range(depth):
            is_live = live[k]
            live[count] = k
            count += is_live
        counts[group] = count
    return columns, counts


@njit(cache=True, inline="always")
def _multiply_tile(
    a: np.ndarray,
    live: Any,
    group: int,
    b: np.ndarray,
    b_column: int,
    start: Any,
    least: float,
    out: np.ndarray,
    column: int,
) -> None:
    """One strip of the product for one group of five rows, with sums that begin at `start`."""
    columns, counts = live
    r0, r1, r2, r3, r4 = _five_rows(5 * group, len(a))
    c0 = c1 = c2 = c3 = c4 = start
    for position in range(counts[group]):
        j = columns[group, position]
        strip = _load(b, j, b_column)
        c0 = _multiply_add(a[np.uint64(r0), j], strip, c0)
        c1 = _multiply_add(a[np.uint64(r1), j], strip, c1)
        c2 = _multiply_add(a[np.uint64(r2), j], strip, c2)
        c3 = _multiply_add(a[np.uint64(r3), j], strip, c3)
        c4 = _multiply_add(a[np.uint64(r4), j], strip, c4)
    floor = np.float32(least)
    _store(out, r0, column, c0, floor)
    _store(out, r1, column, c1, floor)
    _store(out, r2, column, c2, floor)
    _store(out, r3, column, c3, floor)
    _store(out, r4, column, c4, floor)


@njit(cache=True)
def multiply(a: np.ndarray, b: np.ndarray, bias: np.ndarray, least: float, out: np.ndarray) -> None:
    """out[:n] = max(a @ b[:k] + bias, least) for a (n, k), bias (1, ≥ m) and b, out (·, m), where STRIP divides m."""
    live = _live_columns(a)
    for group in range(len(live[0])):
        for column in range(0, b.shape[1], STRIP):
            _multiply_tile(a, live, group, b, column, _load(bias, 0, column), least, out, column)


@njit(cache=True)
def product(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """out[:n] = a @ b[:k], with the shapes of `multiply`."""
    multiply(a, b, np.zeros((1, b.shape[1]), np.float32), -np.inf, out)


@njit(cache=True)
def linear(a: np.ndarray, weight: np.ndarray, bias: np.ndarray, least: float) -> np.ndarray:
    """max(a @ weight.T + bias, least) as a new, padded matrix. weight (m, k) and bias (m,) have no padding; a may."""
    out = aligned_empty(len(a), -(-len(weight) // STRIP) * STRIP)
    live, depth = _live_columns(a), a.shape[1]
    # One strip of weight.T at a time, small enough to stay in the first cache. Its last row is the bias.
    panel = aligned_empty(depth + 1, STRIP)
    for column in range(0, len(weight), STRIP):
        part = weight[column : column + STRIP]
        if column == 0 or len(part) < STRIP:
            panel[:] = 0
        transpose(part, panel)
        for i in range(len(part)):
            panel[depth, i] = bias[column + i]
        for group in range(len(live[0])):
            _multiply_tile(a, live, group, panel, 0, _load(panel, depth, 0), least, out, column)
    return out


@njit(cache=True)
def _transposed_product_by_row(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """For few rows of a wide input, which is usually sparse, so that most rows of `out` need only be cleared."""
    live, zeros = np.empty(len(a), np.uint64), np.zeros((1, STRIP), np.float32)
    zero, no_floor = _load(zeros, 0, 0), np.float32(-np.inf)
    for j in range(np.uint64(a.shape[1])):
        count = np.uint64(0)
        for row in range(np.uint64(len(a))):
            live[count] = row
            count += np.uint64(a[row, j] != 0)
        if count == 0:
            for column in range(0, b.shape[1], STRIP):
                _store(out, j, column, zero, no_floor)
            continue
        for column in range(0, b.shape[1], STRIP):
            total = zero
            for position in range(count):
                row = live[position]
                total = _multiply_add(a[row, j], _load(b, row, column), total)
            _store(out, j, column, total, no_floor)


@njit(cache=True)
def transposed_product(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """out[:n] = a.T @ b[:k] for a (k, n) and b, out (·, m), where STRIP divides m."""
    rows, width = a.shape
    if rows < _MANY_ROWS:
        if width > 2 * b.shape[1]:
            _transposed_product_by_row(a, b, out)
        else:
            product(a.T, b, out)
        return
    # Five rows of b stay in registers and are added to the sums of their live columns, in the same order as above.
    columns, counts = _live_columns(a)
    sums, zeros, no_floor = aligned_empty(width, STRIP), np.zeros((1, STRIP), np.float32), np.float32(-np.inf)
    zero = _load(zeros, 0, 0)
    for column in range(0, b.shape[1], STRIP):
        sums[:] = 0
        for group in range(len(counts)):
            r0, r1, r2, r3, r4 = _five_rows(5 * group, rows)
            b0 = _load(b, r0, column)
            b1 = _load(b, r1, column) if r1 > r0 else zero
            b2 = _load(b, r2, column) if r2 > r1 else zero
            b3 = _load(b, r3, column) if r3 > r2 else zero
            b4 = _load(b, r4, column) if r4 > r3 else zero
            for position in range(counts[group]):
                j = columns[group, position]
                total = _multiply_add(a[np.uint64(r0), j], b0, _load(sums, j, 0))
                total = _multiply_add(a[np.uint64(r1), j], b1, total)
                total = _multiply_add(a[np.uint64(r2), j], b2, total)
                total = _multiply_add(a[np.uint64(r3), j], b3, total)
                _store(sums, j, 0, _multiply_add(a[np.uint64(r4), j], b4, total), no_floor)
        for j in range(width):
            _store(out, j, column, _load(sums, j, 0), no_floor)


# Whole passes of an MLP, each one call, since a call from Python costs more than a small layer does.


@njit(cache=True)
def _join(a: np.ndarray, b: np.ndarray, inputs: np.ndarray) -> None:
    groups, members, d = b.shape
    size = a.shape[1]
    for group in range(groups):
        for member in range(members):
            row = inputs[group * members + member]
            for i in range(size):
                row[i] = a[group, i]
            tail = row[size:]
            for i in range(d):
                tail[i] = b[group, member, i]


@njit(cache=True)
def _through_relu(delta: np.ndarray, activations: np.ndarray) -> None:
    for row in range(delta.shape[0]):
        for unit in range(delta.shape[1]):
            delta[row, unit] = delta[row, unit] if activations[row, unit] > 0 else np.float32(0)


@njit(cache=True)
def _sum_rows(delta: np.ndarray, total: np.ndarray) -> None:
    total[:] = 0
    for row in range(delta.shape[0]):
        for unit in range(delta.shape[1]):
            total[0, unit] += delta[row, unit]


@njit(cache=True)
def backward_layers(flipped: Any, activations: Any, deltas: Any, by_matrix: Any, by_bias: Any) -> None:
    """The backward pass, given the padded (out, in) matrices of all layers but the first.

    A delta is the gradient by a layer's output before its ReLU. From the last delta, this fills the other deltas and
    the parameters' gradients. Those by the matrices are (in, out), except for the last, which is (out, in).
    """
    last = len(deltas) - 1
    # Computed transposed, so that outputs which the loss ignores are the zeros that get skipped.
    transposed_product(deltas[last], activations[last], by_matrix[last])
    _sum_rows(deltas[last], by_bias[last])
    for layer in range(last - 1, -1, -1):
        product(deltas[layer + 1], flipped[layer], deltas[layer])
        _through_relu(deltas[layer], activations[layer + 1])
        transposed_product(activations[layer], deltas[layer], by_matrix[layer])
        _sum_rows(deltas[layer], by_bias[layer])


@njit(cache=True)
def per_layer(memory: np.ndarray, rows: int, widths: np.ndarray) -> list[np.ndarray]:
    """Matrices (rows, width) one after another in a flat vector, each starting on a cache line."""
    matrices, start = [], 0
    for width in widths:
        matrices.append(memory[start : start + rows * width].reshape(rows, width))
        start += -(-rows * width // 16) * 16
    return matrices


@njit(cache=True)
def layers_of(flat: np.ndarray, widths: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """A flat vector of parameters as each layer's matrix (in, out) and bias (1, out)."""
    matrices, biases, start = [], [], 0
    for layer in range(len(widths) - 1):
        fan_in, fan_out = widths[layer], widths[layer + 1]
        block = flat[start : start + (fan_in + 1) * fan_out].reshape(fan_in + 1, fan_out)
        matrices.append(block[:fan_in])
        biases.append(block[fan_in:])
        start += block.size
    return matrices, biases


@njit(cache=True)
def forward_pass(a: np.ndarray, b: np.ndarray, flat: np.ndarray, widths: np.ndarray, memory: np.ndarray) -> None:
    """Fills `memory` with the input, a (N, size) joined to each b (N, P, d), and then with each layer's output."""
    activations, (matrices, biases) = per_layer(memory, b.shape[0] * b.shape[1], widths), layers_of(flat, widths)
    _join(a, b, activations[0])
    for layer in range(len(matrices)):
        least = 0.0 if layer + 1 < len(matrices) else -np.inf
        multiply(activations[layer], matrices[layer], biases[layer], least, activations[layer + 1])


@njit(cache=True)
def backward_pass(
    output_gradient: np.ndarray,
    flat: np.ndarray,
    widths: np.ndarray,
    memory: np.ndarray,
    gradient: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Fills `gradient` for the `forward_pass` that left `memory`. `scratch` has room for two `flat`s and a `memory`."""
    (rows, outputs), last = output_gradient.shape, len(widths) - 2
    matrices, (by_matrix, by_bias) = layers_of(flat, widths)[0], layers_of(gradient, widths)
    flipped, start = [], 0
    for layer in range(1, last + 2):  # one more, for the last layer's gradient
        own = min(layer, last)
        height, width = outputs if own == last else widths[own + 1], widths[own]
        flipped.append(scratch[start : start + height * width].reshape(height, width))
        start += height * width
        if layer <= last:
            transpose(matrices[layer], flipped[-1])
    deltas = per_layer(scratch[start:], rows, widths[1:-1])
    deltas.append(output_gradient)
    by_last, by_matrix[last] = by_matrix[last], flipped[-1]
    backward_layers(flipped, per_layer(memory, rows, widths), deltas, by_matrix, by_bias)
    transpose(by_matrix[last], by_last)
