#pragma once
__device__ int read_once;
