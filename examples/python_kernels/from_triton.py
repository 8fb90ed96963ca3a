"""Prints the PTX of a Triton kernel, for this machine's GPU."""

import triton
import triton.language as tl


@triton.jit  # type: ignore[untyped-decorator]
def add_one(x: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr) -> None:
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + index, tl.load(x + index, mask=index < n) + 1, mask=index < n)


# A kernel that was compiled by launching it would be specialized for that launch's arguments.
source = triton.compiler.ASTSource(
    add_one,
    signature={"x": "*fp32", "n": "i32", "BLOCK": "constexpr"},
    constexprs={"BLOCK": 1024},
)
kernel = triton.compile(source, options={"num_warps": 4})
# `main.rs` gives no shared memory, and passes null for both scratch pointers.
needs = kernel.metadata
assert needs.shared == needs.global_scratch_size == needs.profile_scratch_size == 0
print(kernel.asm["ptx"])
