// quantize: to e4m3 or e5m2 in blocks of 1x128 or 128x128, in one pass at the speed of memory.
#include <cuda_fp8.h>

#include "backends/cuda/common.cuh"
#include "backends/recipes.h"

namespace gemmcheck::cuda {
namespace {

// Each thread has 16 neighbouring elements of a row, so 8 threads span a block.
constexpr int width = 16;
constexpr int rows_at_once = 32;
constexpr int threads = rows_at_once * 8;

struct Arguments {
  FloatTensor x;
  Tensor q;
  Tensor scales;
  RecipeChoice recipe;
  bool is_aligned;  // Rows of x and q are contiguous, and start on multiples of 16 bytes.
};

// Kept as it is stored, so that all of a thread's loads are in flight before the first is used.
template <class Element>
struct Run {
  uint4 words[sizeof(Element)];

  [[nodiscard]] __device__ float at(int i) const {
    return static_cast<float>(reinterpret_cast<const Element*>(words)[i]);
  }
};

template <class Element>
__device__ Run<Element> load_whole_run(const FloatTensor& x, Index matrix, Index row, Index col) {
  return *reinterpret_cast<const Run<Element>*>(reinterpret_cast<const Element*>(x.view.data) +
                                                x.offset(matrix, row, col));
}

template <class Element>
__device__ __noinline__ Run<Element> load_ragged_run(const FloatTensor& x, Index matrix, Index row,
                                                     Index col) {
  Run<Element> run{};
#pragma unroll
  for (int i = 0; i < width; ++i) {
    if (row >= x.view.layout.rows || col + i >= x.view.layout.cols) break;
    reinterpret_cast<Element*>(run.words)[i] =
        reinterpret_cast<const Element*>(x.view.data)[x.offset(matrix, row, col + i)];
  }
  return run;
}

template <class Element>
__device__ void store_run(const Arguments& arguments, Index matrix, Index row, Index col,
                          const Run<Element>& run, const Factors& factors) {
  const Layout& layout = arguments.q.layout;
  if (row >= layout.rows) return;
  float values[width];
#pragma unroll
  for (int i = 0; i < width; ++i) values[i] = run.at(i) * factors.multiplier;
  if (factors.divisor != 1) {
#pragma unroll
    for (float& value : values) value /= factors.divisor;
  }
  struct alignas(16) {
    __nv_fp8x2_storage_t pairs[width / 2];
  } codes{};
  const auto format = arguments.q.dtype == Dtype::e4m3 ? __NV_E4M3 : __NV_E5M2;
#pragma unroll
  for (int i = 0; i < width; i += 2)
    codes.pairs[i / 2] = __nv_cvt_float2_to_fp8x2({values[i], values[i + 1]}, __NV_SATFINITE, format);
  std::byte* const start =
      arguments.q.data + matrix * layout.batch_stride + row * layout.row_stride + col * layout.col_stride;
  if (arguments.is_aligned && col + width <= layout.cols) {
    *reinterpret_cast<decltype(codes)*>(start) = codes;
    return;
  }
#pragma unroll
  for (int i = 0; i < width; ++i) {
    if (col + i < layout.cols)
      start[i * layout.col_stride] = static_cast<std::byte>(codes.pairs[i / 2] >> (8 * (i % 2)));
  }
}

// A block of threads takes 128 columns of `passes` times 32 rows. With four passes, that is one block of
// 128x128.
template <class Element, int passes>
__global__ void __launch_bounds__(threads, sizeof(Element) == 2 ? 3 : 2)
    quantize(const __grid_constant__ Arguments arguments) {
  constexpr bool is_square = passes == 4;
  const unsigned across = ceil_div(arguments.q.layout.cols, 128);
  const unsigned down = ceil_div(arguments.q.layout.rows, passes * rows_at_once);
  const Index matrix = blockIdx.x / across / down;
  const Index first_row = Index{blockIdx.x / across % down} * passes * rows_at_once + threadIdx.x / 8;
  const Index col = Index{blockIdx.x % across} * 128 + threadIdx.x % 8 * width;

  Run<Element> runs[passes];
  if (arguments.is_aligned && first_row + (passes - 1) * rows_at_once < arguments.q.layout.rows &&
      col + width <= arguments.q.layout.cols) {
#pragma unroll
    for (int pass = 0; pass < passes; ++pass)
      runs[pass] = load_whole_run<Element>(arguments.x, matrix, first_row + pass * rows_at_once, col);
  } else {
#pragma unroll
    for (int pass = 0; pass < passes; ++pass)
      runs[pass] = load_ragged_run<Element>(arguments.x, matrix, first_row + pass * rows_at_once, col);
  }

  // fmaxf ignores NaN, as the recipes do.
  float amax = arguments.recipe.epsilon;
#pragma unroll
  for (int i = 0; i < passes * width; ++i) amax = fmaxf(amax, fabsf(runs[i / width].at(i % width)));
  for (int distance = 1; distance < (is_square ? 32 : 8); distance *= 2)
    amax = fmaxf(amax, __shfl_xor_sync(~0U, amax, distance));
  if constexpr (is_square) {
    __shared__ float of_warps[threads / 32];
    if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = amax;
    __syncthreads();
    for (const float each : of_warps) amax = fmaxf(amax, each);
  }

  const Factors factors = float_scale_factors(arguments.recipe, amax);
  if (threadIdx.x % (is_square ? threads : 8) == 0 && first_row < arguments.q.layout.rows) {
    reinterpret_cast<float*>(arguments.scales.data)[arguments.scales.layout.offset(
        matrix, first_row / (is_square ? 128 : 1), col / 128)] = factors.scale;
  }
#pragma unroll
  for (int pass = 0; pass < passes; ++pass)
    store_run(arguments, matrix, first_row + pass * rows_at_once, col, runs[pass], factors);
}

template <class Element>
void launch(const gc_problem& problem, const gc_tensor& x, const gc_tensor& q, const gc_scale& scale,
            const gc_call& call) {
  const bool is_aligned =
      x.col_stride == 1 && q.col_stride == 1 && has_aligned_lines(x, 16) && has_aligned_lines(q, 16);
  const Arguments arguments{
      {view_of(x)}, view_of(q), view_of(scale.factors), RecipeChoice(problem), is_aligned};
  const bool is_square = scale.block_rows == 128;
  const Index blocks = x.batch * ceil_div(x.rows, is_square ? 128 : rows_at_once) * ceil_div(x.cols, 128);
  (is_square ? quantize<Element, 4>
             : quantize<Element, 1>)<<<blocks, threads, 0, stream_of(call)>>>(arguments);
}

const char* run(const gc_problem* problem, const gc_call* call) {
  auto* const launcher = problem->x.dtype == GC_F32
                             ? launch<float>
                             : (problem->x.dtype == GC_F16 ? launch<__half> : launch<__nv_bfloat16>);
  launcher(*problem, problem->x, problem->q, problem->scale, *call);
  if (problem->q_transposed.batch > 0)
    launcher(*problem, transpose_of(problem->x), problem->q_transposed, problem->scale_transposed, *call);
  return launch_error();
}

const char* plan(const gc_problem* problem, gc_plan* plan, const void* /*context*/) {
  const gc_scale& scale = problem->scale;
  if (problem->x.dtype != GC_F32 && problem->x.dtype != GC_F16 && problem->x.dtype != GC_BF16)
    return "takes x in f32, f16 or bf16";
  if (problem->q.dtype != GC_E4M3 && problem->q.dtype != GC_E5M2) return "gives e4m3 or e5m2";
  if (scale.block_cols != 128 || (scale.block_rows != 1 && scale.block_rows != 128) ||
      scale.factors.dtype != GC_F32)
    return "gives f32 scales of 1x128 or 128x128";
  plan->promises = usual_promises | GC_BATCH_INVARIANT;
  return problem->recipe <= GC_SGLANG ? nullptr : "does not have this recipe";
}

}  // namespace

gc_algorithm quantize_algorithm() {
  return {"quantize", GC_QUANTIZE, GC_STRIDES | GC_BATCH | GC_TRANSPOSED_COPY | GC_POWER_OF_TWO, plan, run};
}

}  // namespace gemmcheck::cuda
