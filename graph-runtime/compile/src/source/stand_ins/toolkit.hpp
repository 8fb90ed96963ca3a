// Under NVRTC, some of the toolkit's headers declare integer types and limits of their own, which
// are not nvcc's. Each header here takes the place of one, and includes it by another spelling.
// Warning 47 is about a macro that is defined again.

//# cuda/std/climits
#pragma once
#pragma nv_diagnostic push
#pragma nv_diag_suppress 47
#include <cuda/std/./climits>
#include <__graph/limits>
#pragma nv_diagnostic pop

//# __cuda/cstdint_prelude.h, cuda/std/__cuda/cstdint_prelude.h
// CUDA 12 keeps its own declarations in preludes.
#include <stdint.h>

//# __cuda/climits_prelude.h
#pragma once
#pragma nv_diagnostic push
#pragma nv_diag_suppress 47
#include <cuda/std/detail/libcxx/include/__cuda/climits_prelude.h>
#include <__graph/limits>
#pragma nv_diagnostic pop

//# __cuda/cstddef_prelude.h
#pragma once
#undef offsetof
#include <cuda/std/detail/libcxx/include/__cuda/cstddef_prelude.h>
#include <__graph/stddef>

//# cuda_awbarrier_helpers.h
#pragma once
#undef __CUDACC_RTC__
#include <./cuda_awbarrier_helpers.h>
#define __CUDACC_RTC__ 1

//# cuda_pipeline_helpers.h
#pragma once
#undef __CUDACC_RTC__
#include <./cuda_pipeline_helpers.h>
#define __CUDACC_RTC__ 1
