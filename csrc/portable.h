// For scalar maths that the CPU and CUDA kernels share.
#pragma once

#include <math.h>

#include <cstdint>

#ifdef __CUDACC__
#define TORCHLINGAM_SCALAR static inline __host__ __device__
#else
#define TORCHLINGAM_SCALAR static inline
#endif
