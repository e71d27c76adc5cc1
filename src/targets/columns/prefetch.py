"""Asking the processor for memory ahead of its use, from inside a kernel."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, address: Any = None) -> Any:
    """A hint, harmless at any address. The processor's own look-ahead stops at each page's end."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        pointer, number = ir.PointerType(), ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        hint = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=signature)
        builder.call(hint, [builder.inttoptr(arguments[0], pointer), number(0), number(3), number(1)])

    return types.void(types.intp), emit
