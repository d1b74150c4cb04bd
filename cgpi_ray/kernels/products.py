"""float32 matrix products for small ReLU networks, compiled by Numba.

They beat BLAS here by skipping zeros. The five policy vectors of one state switch on nearly the same units, so rows
are taken five at a time, and a column that is zero in all five costs nothing.

Each output is one chain of multiply-adds in column order. It therefore has the same bits whatever else is in the
batch, which is what lets a cache be refilled in any order without changing a run.

The vector type stays in this file because Numba's cache only notices edits to a compiled function's own file.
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

_FLOAT, _INDEX = ir.FloatType(), ir.IntType(32)
_STRIP = ir.VectorType(_FLOAT, STRIP)


def padded(width: int, multiple: int = STRIP) -> int:
    return -(-width // multiple) * multiple


def aligned_zeros(*shape: int) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape))
    memory = np.zeros(size + 16, np.float32)
    start = -memory.ctypes.data % 64 // 4
    return memory[start : start + size].reshape(shape)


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
    """out = source.T wherever both have the entry. All sides are multiples of BLOCK."""
    for row in range(0, min(source.shape[0], out.shape[1]), BLOCK):
        for column in range(0, min(source.shape[1], out.shape[0]), BLOCK):
            _transpose_block(source, out, row, column)


@njit(cache=True)
def multiply(a: np.ndarray, b: np.ndarray, bias: np.ndarray, least: float, out: np.ndarray) -> None:
    """out[:n] = max(a @ b[:k] + bias, least) for a (n, k), bias (1, ≥ m) and b, out (·, m), where STRIP divides m."""
    rows, depth = a.shape
    floor = np.float32(least)
    live = np.empty(depth, np.uint32)
    for r0 in range(0, rows, 5):
        # Past the end, the last row stands in and is simply computed again.
        r1, r2, r3, r4 = min(r0 + 1, rows - 1), min(r0 + 2, rows - 1), min(r0 + 3, rows - 1), min(r0 + 4, rows - 1)
        a0, a1, a2, a3, a4 = a[r0], a[r1], a[r2], a[r3], a[r4]
        for k in range(depth):
            live[k] = (a0[k] != 0) | (a1[k] != 0) | (a2[k] != 0) | (a3[k] != 0) | (a4[k] != 0)
        count = np.uint64(0)
        for k in range(depth):
            is_live = live[k]
            live[count] = k
            count += is_live
        for column in range(0, b.shape[1], STRIP):
            c0 = c1 = c2 = c3 = c4 = _load(bias, 0, column)
            for position in range(count):
                j = live[position]
                strip = _load(b, j, column)
                c0 = _multiply_add(a0[j], strip, c0)
                c1 = _multiply_add(a1[j], strip, c1)
                c2 = _multiply_add(a2[j], strip, c2)
                c3 = _multiply_add(a3[j], strip, c3)
                c4 = _multiply_add(a4[j], strip, c4)
            _store(out, r0, column, c0, floor)
            _store(out, r1, column, c1, floor)
            _store(out, r2, column, c2, floor)
            _store(out, r3, column, c3, floor)
            _store(out, r4, column, c4, floor)
