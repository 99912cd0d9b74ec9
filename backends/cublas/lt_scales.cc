#include "backends/cublas/lt_scales.h"

namespace gemmcheck::cublas {
namespace {

// 128x128 scales run along k, padded to a multiple of four. All others run along the rows.
Layout native_layout(const gc_scale& scale) {
  Layout layout = view_of(scale.factors).layout;
  const bool along_k = scale.block_rows == 128;
  layout.row_stride = along_k ? round_up(layout.cols, 4) : 1;
  layout.col_stride = along_k ? 1 : layout.rows;
  return layout;
}

}  // namespace

std::optional<cublasLtMatmulMatrixScale_t> scale_mode(const gc_scale& scale) {
  const gc_tensor& factors = scale.factors;
  if (factors.batch == 0) return CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F;
  const auto is = [&](Index rows, Index cols, gc_dtype dtype, gc_tiling tiling) {
    return scale.block_rows == rows && scale.block_cols == cols && factors.dtype == dtype &&
           factors.tiling == tiling;
  };
  if (is(GC_WHOLE_AXIS, GC_WHOLE_AXIS, GC_F32, GC_STRIDED)) return CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F;
  if (is(1, GC_WHOLE_AXIS, GC_F32, GC_STRIDED)) return CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F;
  if (is(1, 128, GC_F32, GC_STRIDED)) return CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F;
  if (is(128, 128, GC_F32, GC_STRIDED)) return CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F;
  if (is(1, 32, GC_E8M0, GC_SWIZZLED_128X4)) return CUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0;
  if (is(1, 16, GC_E4M3, GC_SWIZZLED_128X4)) return CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3;
  return std::nullopt;
}

std::size_t repacked_bytes(const gc_scale& scale) {
  const gc_tensor& factors = scale.factors;
  if (factors.batch == 0 || factors.tiling != GC_STRIDED) return 0;
  const Layout native = native_layout(scale);

  // The padding after the last row of 128x128 scales may be read too, and a tensor does not include it.
  const bool is_native = (factors.rows == 1 || factors.row_stride == native.row_stride) &&
                         (factors.cols == 1 || factors.col_stride == native.col_stride) &&
                         (scale.block_rows != 128 || factors.cols % 4 == 0);
  return is_native ? 0
                   : static_cast<std::size_t>(round_up(4 * factors.rows * round_up(factors.cols, 4), 256));
}

const void* native_scales(const gc_scale& scale, void* spare, const gc_call& call) {
  if (repacked_bytes(scale) == 0) return scale.factors.data;
  copy_on_device(view_of(scale.factors), {Dtype::f32, native_layout(scale), static_cast<std::byte*>(spare)},
                 call);
  return spare;
}

}  // namespace gemmcheck::cublas
