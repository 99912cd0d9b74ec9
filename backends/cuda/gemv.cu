// gemv: a matrix times a vector, at the speed of memory, with the matrix in either order.
#include "backends/blas_layout.h"
#include "backends/cuda/common.cuh"

namespace gemmcheck::cuda {
namespace {

template <class Element, int width>
struct alignas(sizeof(Element) * width) Packet {
  Element elements[width];
};

template <class Element>
struct Operands {
  const Element* a;
  const Element* x;
  Layout a_layout;
  Layout x_layout;
  Index depth = 0;
  bool is_row_of_d = false;  // The problem had m = 1, and its operands were swapped.
};

template <class Element, int width>
__device__ Packet<Element, width> load(const Element* from) {
  return *reinterpret_cast<const Packet<Element, width>*>(from);
}

__device__ void finish(const FloatEpilogue& epilogue, bool is_row_of_d, Index matrix, Index output,
                       float sum) {
  epilogue(matrix, is_row_of_d ? 0 : output, is_row_of_d ? output : 0, sum);
}

constexpr int rows_threads = 128;

// A block for each row, along which k is contiguous.
template <class Element, int width>
__global__ void __launch_bounds__(rows_threads) by_rows(Operands<Element> operands, FloatEpilogue epilogue) {
  __shared__ float warp_sums[rows_threads / 32];
  const Layout& layout = operands.a_layout;
  const Index matrix = blockIdx.x / layout.rows;
  const Index row = blockIdx.x % layout.rows;
  const Element* const a = operands.a + matrix * layout.batch_stride + row * layout.row_stride;
  const Element* const x = operands.x + matrix * operands.x_layout.batch_stride;
  float sum = 0;
#pragma unroll 4
  for (Index k = Index{threadIdx.x} * width; k < operands.depth; k += rows_threads * width) {
    const auto left = load<Element, width>(a + k);
    const auto right = load<Element, width>(x + k * (width == 1 ? operands.x_layout.col_stride : 1));
#pragma unroll
    for (int i = 0; i < width; ++i)
      sum = fmaf(static_cast<float>(left.elements[i]), static_cast<float>(right.elements[i]), sum);
  }
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0U, sum, distance);
  if (threadIdx.x % 32 == 0) warp_sums[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x == 0)
    finish(epilogue, operands.is_row_of_d, matrix, row,
           (warp_sums[0] + warp_sums[1]) + (warp_sums[2] + warp_sums[3]));
}

constexpr int across = 8;
constexpr int down = 64;

// A block for each band of rows, which are contiguous; its threads share k.
template <class Element, int width>
__global__ void __launch_bounds__(across* down)
    by_columns(Operands<Element> operands, FloatEpilogue epilogue) {
  constexpr int band = across * width;
  __shared__ float parts[down][band + 1];
  const Layout& layout = operands.a_layout;
  const Index bands = ceil_div(layout.rows, band);
  const Index matrix = blockIdx.x / bands;
  const Index first_row = blockIdx.x % bands * band;
  const int lane = threadIdx.x % across;
  const int part = threadIdx.x / across;
  const Element* const a = operands.a + matrix * layout.batch_stride + first_row + lane * width;
  const Element* const x = operands.x + matrix * operands.x_layout.batch_stride;
  float sums[width] = {};
  const Index depth = first_row + lane * width < layout.rows ? operands.depth : 0;
#pragma unroll 8
  for (Index k = part; k < depth; k += down) {
    const auto column = load<Element, width>(a + k * layout.col_stride);
    const auto factor = static_cast<float>(x[k * operands.x_layout.col_stride]);
#pragma unroll
    for (int i = 0; i < width; ++i) sums[i] = fmaf(static_cast<float>(column.elements[i]), factor, sums[i]);
  }
#pragma unroll
  for (int i = 0; i < width; ++i) parts[part][lane * width + i] = sums[i];
  __syncthreads();
  if (threadIdx.x >= band || first_row + threadIdx.x >= layout.rows) return;
  float sum = 0;
  for (const auto& each : parts) sum += each[threadIdx.x];
  finish(epilogue, operands.is_row_of_d, matrix, first_row + threadIdx.x, sum);
}

gc_problem as_column(const gc_problem& problem) {
  return problem.n == 1 ? problem : with_operands_swapped(problem);
}

template <class Element>
void launch(const gc_problem& given, const gc_call& call) {
  constexpr int width = 16 / sizeof(Element);
  const gc_problem problem = as_column(given);
  const Operands<Element> operands{static_cast<const Element*>(problem.a.data),
                                   static_cast<const Element*>(problem.b.data),
                                   view_of(problem.a).layout,
                                   view_of(problem.b).layout,
                                   depth_of(problem),
                                   given.n != 1};
  const bool is_aligned = has_aligned_lines(problem.a, 16);
  if (problem.a.col_stride == 1) {
    const bool is_wide =
        is_aligned && problem.k % width == 0 && problem.b.col_stride == 1 && has_aligned_lines(problem.b, 16);
    (is_wide ? by_rows<Element, width>
             : by_rows<Element, 1>)<<<problem.batch * problem.m, rows_threads, 0, stream_of(call)>>>(
        operands, FloatEpilogue(given));
    return;
  }
  const bool is_wide = is_aligned && problem.m % width == 0;
  const Index blocks = problem.batch * ceil_div(problem.m, across * (is_wide ? width : 1));
  (is_wide ? by_columns<Element, width>
           : by_columns<Element, 1>)<<<blocks, across * down, 0, stream_of(call)>>>(operands,
                                                                                    FloatEpilogue(given));
}

const char* plan(const gc_problem* given, gc_plan* plan, const void* /*context*/) {
  if (given->m != 1 && given->n != 1) return "needs m=1 or n=1";
  const gc_problem problem = as_column(*given);
  const gc_dtype dtype = problem.a.dtype;
  if (problem.b.dtype != dtype || (dtype != GC_F32 && dtype != GC_F16 && dtype != GC_BF16))
    return "takes a and b in one of f32, f16 and bf16";
  if (problem.a.col_stride != 1 && problem.a.row_stride != 1) return "needs a unit stride in the matrix";
  if (problem.batch * problem.m > INT32_MAX) return "takes fewer than 2^31 outputs";
  plan->arithmetic = "ieee";
  plan->promises = usual_promises;
  return FloatEpilogue::refusal_of(problem);
}

const char* run(const gc_problem* problem, const gc_call* call) {
  if (problem->a.dtype == GC_F32) launch<float>(*problem, *call);
  if (problem->a.dtype == GC_F16) launch<__half>(*problem, *call);
  if (problem->a.dtype == GC_BF16) launch<__nv_bfloat16>(*problem, *call);
  return launch_error();
}

}  // namespace

gc_algorithm gemv_algorithm() {
  return {"gemv", GC_GEMM, GC_STRIDES | GC_BATCH | FloatEpilogue::features, plan, run};
}

}  // namespace gemmcheck::cuda
