"""Prints the PTX of a Numba kernel. It needs no GPU."""

from typing import Any

from numba import cuda, float32, void


def scale(x: Any, factor: float) -> None:
    index = cuda.grid(1)
    if index < len(x):
        x[index] *= factor


ptx, _ = cuda.compile_ptx(scale, void(float32[::1], float32), cc=(7, 5))
print(ptx)
