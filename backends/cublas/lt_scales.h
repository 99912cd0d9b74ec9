// Scales as cuBLASLt wants them.
#pragma once

#include <cublasLt.h>

#include "backends/cublas/common.h"

namespace gemmcheck::cublas {

// The mode for an operand's scale, if cuBLASLt has one.
std::optional<cublasLtMatmulMatrixScale_t> scale_mode(const gc_scale& scale);

// The workspace that native_scales() needs; zero if they already lie as cuBLASLt reads them.
std::size_t repacked_bytes(const gc_scale& scale);

// The scales themselves, or a copy in `spare` in the layout of their mode.
const void* native_scales(const gc_scale& scale, void* spare, const gc_call& call);

}  // namespace gemmcheck::cublas
