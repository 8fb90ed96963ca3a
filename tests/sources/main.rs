//! Kernel files as people have them, through the real NVRTC and nvcc. None needs a GPU.

#![cfg(unix)]

mod includes;
mod nvcc;
