"""Machine operations that Python cannot spell: wide loads and stores, bit scans and CRC steps.

Those that take an array obey NUMBA_BOUNDSCHECK over their whole width. Those that take an address
are for buffers whose size the caller has worked out itself.
"""

import platform
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

I8, I16, I32, I64 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64)
COMPARED = 128
WIDE = 32  # The bytes that one vector operation covers, and so the spare room a buffer needs at its end.

_WIDE_BYTES = ir.VectorType(I8, WIDE)
_CRC32C_STEPS = {
    "x86": {8: "llvm.x86.sse42.crc32.32.8", 64: "llvm.x86.sse42.crc32.64.64"},
    "arm": {8: "llvm.aarch64.crc32cb", 64: "llvm.aarch64.crc32cx"},
}["arm" if platform.machine().lower() in ("arm64", "aarch64") else "x86"]


class Emitter:
    """What an operation needs in order to write its LLVM instructions."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def pointer(self, place: Any, offset: Any, kind: Any, width: Any) -> Any:
        """A pointer to `width` bytes, `offset` bytes into an array or past an address."""
        builder = self.builder
        if isinstance(place, ir.Value):
            start = builder.inttoptr(place, I8.as_pointer())
        else:
            start = builder.bitcast(place.data, I8.as_pointer())
            if self.context.enable_boundscheck:
                limit = builder.add(builder.mul(place.nitems, place.itemsize), I64(1))
                for edge in (offset, builder.add(offset, width)):
                    cgutils.do_boundscheck(self.context, builder, edge, limit)
        return builder.bitcast(builder.gep(start, [offset]), kind.as_pointer())

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), arguments)


def lower(emit: Callable[..., Any], *kinds: Any) -> Any:
    """An intrinsic's definition, in which every integer is an int64 and every array is unpacked."""
    accepted = [kind if isinstance(kind, types.Array) else types.int64 for kind in kinds]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = [
            context.make_array(kind)(context, builder, value) if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, values, strict=True)
        ]
        result = emit(Emitter(context, builder), *arguments)
        if result is None:
            return I64(0)
        return result if result.type == I64 else builder.zext(result, I64)

    return types.int64(*accepted), generate


def _loader(kind: Any) -> Any:
    def emit(e: Emitter, place: Any, offset: Any) -> Any:
        return e.builder.load(e.pointer(place, offset, kind, I64(kind.width // 8)), align=1)

    return intrinsic(lambda _, place, offset: lower(emit, place, offset))


def _storer(kind: Any) -> Any:
    def emit(e: Emitter, place: Any, offset: Any, value: Any) -> None:
        target = e.pointer(place, offset, kind, I64(kind.width // 8))
        e.builder.store(e.builder.trunc(value, kind), target, align=1)

    return intrinsic(lambda _, place, offset, value: lower(emit, place, offset, value))


def _unary(emit: Callable[[Emitter, Any], Any]) -> Any:
    return intrinsic(lambda _, value: lower(emit, value))


def _crc32c_step(bits: int) -> Any:
    name = _CRC32C_STEPS[bits]
    state = I64 if name.endswith("64.64") else I32
    operand = I32 if name.endswith("crc32cb") else ir.IntType(bits)

    def emit(e: Emitter, crc: Any, value: Any) -> Any:
        return e.call(name, state, e.builder.trunc(crc, state), e.builder.trunc(value, operand))

    return intrinsic(lambda _, crc, value: lower(emit, crc, value))


def _copy(e: Emitter, target: Any, to: Any, source: Any, start: Any, size: Any) -> None:
    ends = e.pointer(target, to, I8, size), e.pointer(source, start, I8, size)
    cgutils.raw_memcpy(e.builder, *ends, size, 1)


def _copy_wide(e: Emitter, target: Any, to: Any, source: Any, start: Any) -> None:
    chunk = e.builder.load(e.pointer(source, start, _WIDE_BYTES, I64(WIDE)), align=1)
    e.builder.store(chunk, e.pointer(target, to, _WIDE_BYTES, I64(WIDE)), align=1)


def _prefetch(e: Emitter, place: Any, offset: Any) -> None:
    line = e.builder.gep(e.pointer(place, I64(0), I8, I64(0)), [offset])  # Harmless out of bounds.
    e.call("llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(3), I32(1))


def _matcher(kind: Any, count: int) -> Any:
    vector = ir.VectorType(kind, count)

    def emit(e: Emitter, place: Any, offset: Any, value: Any) -> Any:
        builder = e.builder
        chunk = builder.load(e.pointer(place, offset, vector, I64(count * kind.width // 8)), align=1)
        first = builder.insert_element(vector(None), builder.trunc(value, kind), I32(0))
        everywhere = builder.shuffle_vector(first, first, ir.VectorType(I32, count)(None))
        return builder.bitcast(builder.icmp_unsigned("==", chunk, everywhere), ir.IntType(count))

    return intrinsic(lambda _, place, offset, value: lower(emit, place, offset, value))


def _common_prefix(e: Emitter, place: Any, first: Any, second: Any) -> Any:
    builder, vector = e.builder, ir.VectorType(I8, COMPARED)
    chunks = [builder.load(e.pointer(place, it, vector, I64(COMPARED)), align=1) for it in (first, second)]
    differing = builder.bitcast(builder.icmp_unsigned("!=", *chunks), ir.IntType(COMPARED))
    return builder.trunc(builder.cttz(differing, ir.IntType(1)(0)), I64)


def _rotate_right(e: Emitter, value: Any, bits: Any) -> Any:
    return e.call("llvm.fshr.i64", I64, value, value, bits)


# Little-endian and unaligned, at a byte offset.
load8, load16, load32, load64 = _loader(I8), _loader(I16), _loader(I32), _loader(I64)
store8, store16, store32, store64 = _storer(I8), _storer(I16), _storer(I32), _storer(I64)
crc32c_byte, crc32c_word = _crc32c_step(8), _crc32c_step(64)
leading_zeros = _unary(lambda e, value: e.builder.ctlz(value, ir.IntType(1)(0)))
trailing_zeros = _unary(lambda e, value: e.builder.cttz(value, ir.IntType(1)(0)))
swap_bytes = _unary(lambda e, value: e.builder.bswap(value))
shift_right: Any = intrinsic(lambda _, value, bits: lower(lambda e, a, b: e.builder.lshr(a, b), value, bits))
copy: Any = intrinsic(lambda _, target, to, source, at, size: lower(_copy, target, to, source, at, size))
copy_wide: Any = intrinsic(lambda _, target, to, source, at: lower(_copy_wide, target, to, source, at))
prefetch: Any = intrinsic(lambda _, place, offset: lower(_prefetch, place, offset))
# Bit i is set where byte i of the next WIDE equals the given one.
match = _matcher(I8, WIDE)
match_64_bytes, match_64_shorts = _matcher(I8, 64), _matcher(I16, 64)
# How many of the next COMPARED bytes at two offsets are equal, before the first that are not.
common_prefix: Any = intrinsic(lambda _, place, first, second: lower(_common_prefix, place, first, second))
rotate_right: Any = intrinsic(lambda _, value, bits: lower(_rotate_right, value, bits))
