"""Instructions of the processor that Numba lacks. Its disk cache misses changes here: rename what you change."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.cpython.unsafe import numbers
from numba.extending import intrinsic

trailing_zeros = numbers.trailing_zeros


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, address: Any = None) -> Any:
    """A hint, harmless at any address. The processor's own look-ahead stops at each page's end."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        pointer, number = ir.PointerType(), ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        hint = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=signature)
        builder.call(hint, [builder.inttoptr(arguments[0], pointer), number(0), number(3), number(1)])

    return types.void(types.intp), emit


def _loader(type_: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], ir.IntType(type_.bitwidth).as_pointer()), align=1)

    return intrinsic(lambda _, address: (type_(types.intp), emit))


load, load_length, load_byte = _loader(types.uint64), _loader(types.uint32), _loader(types.uint8)


@intrinsic  # type: ignore[untyped-decorator]
def places_of(_: Any, byte: Any = None, address: Any = None) -> Any:
    """A bit for each of the 32 bytes at the address, set where it is this one."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        vector, zeros = ir.VectorType(ir.IntType(8), 32), ir.VectorType(ir.IntType(32), 32)(None)
        found = builder.load(builder.inttoptr(arguments[1], vector.as_pointer()), align=1)
        one = builder.insert_element(vector(None), arguments[0], ir.IntType(32)(0))
        equal = builder.icmp_unsigned("==", found, builder.shuffle_vector(one, one, zeros))
        return builder.zext(builder.bitcast(equal, ir.IntType(32)), ir.IntType(64))

    return types.int64(types.uint8, types.intp), emit


@intrinsic  # type: ignore[untyped-decorator]
def swapped(_: Any, word: Any = None) -> Any:
    """Its bytes in the other order."""
    return types.uint64(types.uint64), lambda context, builder, _, arguments: builder.bswap(arguments[0])


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, address: Any = None, word: Any = None) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(arguments[1], builder.inttoptr(arguments[0], ir.IntType(64).as_pointer()), align=1)

    return types.void(types.intp, types.uint64), emit


@intrinsic  # type: ignore[untyped-decorator]
def bit_count(_: Any, word: Any = None) -> Any:
    return word(word), lambda context, builder, _, arguments: builder.ctpop(arguments[0])
