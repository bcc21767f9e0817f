"""Treating numbers under 1e-38 as zero, within a kernel.

Weight decay drives unused weights towards zero, and products of those are subnormal. Intel processors take up to a
hundred times as long over each. The mode belongs to a thread, so every block sets it, and puts back what it found.
"""

import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

FLUSHES = platform.machine().lower() in ("x86_64", "amd64")
_FLUSH_BITS = 0x8040  # of the MXCSR register: results, and operands
_WORD = ir.IntType(32)


def _transfer(builder: Any, instruction: str, mode: Any) -> Any:
    """Run an instruction that reads or writes the register through memory, and return what that memory then holds."""
    slot = cgutils.alloca_once(builder, _WORD)
    builder.store(mode, slot)
    if FLUSHES:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.sse.{instruction}")
        builder.call(function, [builder.bitcast(slot, cgutils.voidptr_t)])
    return builder.load(slot)


@intrinsic
def begin_flushing(_: Any, block: Any) -> Any:
    """Return the mode to go back to. The block's number keeps numba from moving the call out of the loop."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        mode = _transfer(builder, "stmxcsr", _WORD(0))
        _transfer(builder, "ldmxcsr", builder.or_(mode, _WORD(_FLUSH_BITS)))
        return mode

    return types.int32(block), emit


@intrinsic
def end_flushing(_: Any, mode: Any) -> Any:
    return types.int32(types.int32), lambda context, builder, signature, values: _transfer(
        builder, "ldmxcsr", values[0]
    )
