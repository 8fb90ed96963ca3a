"""Writes the PTX of a Triton kernel and of a Numba kernel into a folder.

python examples/python_kernels/export.py FOLDER
"""

import sys
from pathlib import Path
from typing import Any

import triton
import triton.language as tl
from numba import cuda, float32, void


@triton.jit  # type: ignore[untyped-decorator]
def add_one(x: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr) -> None:
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + index, tl.load(x + index, mask=index < n) + 1, mask=index < n)


def scale(x: Any, factor: float) -> None:
    index = cuda.grid(1)
    if index < len(x):
        x[index] *= factor


def from_triton() -> str:
    # A kernel that was compiled by launching it would be specialized for that launch's arguments.
    source = triton.compiler.ASTSource(
        add_one,
        signature={"x": "*fp32", "n": "i32", "BLOCK": "constexpr"},
        constexprs={"BLOCK": 1024},
    )
    kernel = triton.compile(source, options={"num_warps": 4})
    # `main.rs` passes no shared memory, and null for both scratch pointers.
    needs = kernel.metadata
    assert needs.shared == needs.global_scratch_size == needs.profile_scratch_size == 0
    return str(kernel.asm["ptx"])


def from_numba() -> str:
    ptx, _ = cuda.compile_ptx_for_current_device(scale, void(float32[::1], float32))
    return str(ptx)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "triton.ptx").write_text(from_triton())
    (folder / "numba.ptx").write_text(from_numba())
