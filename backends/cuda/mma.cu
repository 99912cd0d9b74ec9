// mma: batched f16, bf16, tf32 and int8 on mma.sync, for sm_80 and later. Each output is one chain over k.
#include "backends/cuda/mma_tiles.cuh"

namespace gemmcheck::cuda {
namespace {

constexpr int tile_rows = 128;
constexpr int most_stages = 2;

constexpr int size_of(gc_dtype dtype) { return dtype == GC_I8 ? 1 : (dtype == GC_TF32 ? 4 : 2); }

// Sums are kept as bits, so that integers and floats share the code around this.
template <gc_dtype dtype>
__device__ void multiply_add(unsigned (&sums)[4], const unsigned (&a)[4], unsigned b_low, unsigned b_high) {
#define GEMMCHECK_MMA(types)                                                             \
  asm("mma.sync.aligned." types " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])                       \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_low), "r"(b_high))
  if constexpr (dtype == GC_F16) GEMMCHECK_MMA("m16n8k16.row.col.f32.f16.f16.f32");
  if constexpr (dtype == GC_BF16) GEMMCHECK_MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
  if constexpr (dtype == GC_TF32) GEMMCHECK_MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
  if constexpr (dtype == GC_I8) GEMMCHECK_MMA("m16n8k32.row.col.s32.s8.s8.s32");
#undef GEMMCHECK_MMA
}

struct Arguments {
  TileSource a;
  TileSource b;
  Index depth_bytes;
  FloatEpilogue epilogue;
  bool stores_vectors;  // An i32 d has rows of whole, aligned vectors of four.
  float* carried_scale;
  float carried_value;
};

template <gc_dtype dtype, int tile_cols, bool a_along_k, bool b_along_k>
struct Kernel {
  using A = SharedTile<size_of(dtype), tile_rows, a_along_k>;
  using B = SharedTile<size_of(dtype), tile_cols, b_along_k>;
  using Sums = unsigned[2][tile_cols / 8][4];
  static constexpr int stage_bytes = A::bytes + B::bytes;
  static constexpr int output_pitch = tile_cols + 8;

  // Each warp has 32 rows.
  static __device__ void multiply_stage(const std::byte* stage, Sums& sums) {
#pragma unroll
    for (int k = 0; k < tile_depth_bytes; k += 32) {
      unsigned a[2][4];
#pragma unroll
      for (int i = 0; i < 2; ++i) A::load(stage, threadIdx.x / 32 * 32 + 16 * i, k, a[i]);
#pragma unroll
      for (int j = 0; j < tile_cols / 8; j += 2) {
        unsigned b[4];
        B::load(stage + A::bytes, 8 * j, k, b);
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          multiply_add<dtype>(sums[i][j], a[i], b[0], b[2]);
          multiply_add<dtype>(sums[i][j + 1], a[i], b[1], b[3]);
        }
      }
    }
  }

  // Through shared memory, so that neighbouring threads write neighbouring elements.
  // NOLINTNEXTLINE(readability-non-const-parameter): it is written through a cast
  static __device__ void store(const Arguments& arguments, const Sums& sums, unsigned* tile, Index matrix,
                               Index row, Index col) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int at = 0; at < tile_cols; ++at) {
      const int i = at / (tile_cols / 2);
      const int j = at / 4 % (tile_cols / 8);
      const int tile_row = threadIdx.x / 32 * 32 + 16 * i + A::row_of(lane / 4 + at % 4 / 2 * 8);
      tile[tile_row * output_pitch + j / 2 * 16 + B::row_of(j % 2 * 8 + lane % 4 * 2 + at % 2)] =
          sums[i][j][at % 4];
    }
    __syncthreads();
    const FloatTensor& d = arguments.epilogue.d;
    const int width = arguments.stores_vectors ? 4 : 1;
    const int rows = min(Index{tile_rows}, arguments.a.rows - row);
    for (int at = threadIdx.x * width; at < rows * tile_cols; at += mma_threads * width) {
      const int i = at / tile_cols;
      const int j = at % tile_cols;
      if (col + j >= arguments.b.rows) continue;
      const unsigned* const sum = tile + i * output_pitch + j;
      if constexpr (dtype == GC_I8) {
        unsigned* const to = reinterpret_cast<unsigned*>(d.view.data) + d.offset(matrix, row + i, col + j);
        if (arguments.stores_vectors) {
          *reinterpret_cast<uint4*>(to) = *reinterpret_cast<const uint4*>(sum);
        } else {
          *to = *sum;
        }
      } else {
        arguments.epilogue(matrix, row + i, col + j, __uint_as_float(*sum));
      }
    }
  }

  static __device__ void run(const Arguments& arguments, std::byte* shared) {
    const unsigned across = ceil_div(arguments.b.rows, tile_cols);
    const unsigned down = ceil_div(arguments.a.rows, tile_rows);
    const Index matrix = blockIdx.x / across / down;
    const Index row = Index{blockIdx.x / across % down} * tile_rows;
    const Index col = Index{blockIdx.x % across} * tile_cols;
    const int steps = ceil_div(arguments.depth_bytes, tile_depth_bytes);
    const auto fetch = [&](int step) {
      std::byte* const stage = shared + step % most_stages * stage_bytes;
      if (step < steps) {
        A::fetch(arguments.a, matrix, row, Index{step} * tile_depth_bytes, arguments.depth_bytes, stage);
        B::fetch(arguments.b, matrix, col, Index{step} * tile_depth_bytes, arguments.depth_bytes,
                 stage + A::bytes);
      }
      asm volatile("cp.async.commit_group;" ::: "memory");
    };

    // The first passes only fill the pipeline.
    Sums sums = {};
#pragma unroll 1
    for (int step = 1 - most_stages; step < steps; ++step) {
      asm volatile("cp.async.wait_group %0;" ::"n"(most_stages - 2) : "memory");
      __syncthreads();
      fetch(step + most_stages - 1);
      if (step >= 0) multiply_stage(shared + step % most_stages * stage_bytes, sums);
    }
    __syncthreads();
    store(arguments, sums, reinterpret_cast<unsigned*>(shared), matrix, row, col);
    if (arguments.carried_scale != nullptr && blockIdx.x + threadIdx.x == 0)
      *arguments.carried_scale = arguments.carried_value;
  }
};

template <class Chosen>
__global__ void __launch_bounds__(mma_threads) multiply(const __grid_constant__ Arguments arguments) {
  extern __shared__ __align__(16) std::byte shared[];
  Chosen::run(arguments, shared);
}

TileSource source_of(const gc_tensor& tensor) {
  const Index size = size_of(tensor.dtype);
  return {static_cast<const std::byte*>(tensor.data), tensor.rows, tensor.batch_stride * size,
          (tensor.col_stride == 1 ? tensor.row_stride : tensor.col_stride) * size,
          has_aligned_lines(tensor, 16) ? 16 : (has_aligned_lines(tensor, 4) ? 4 : 1)};
}

template <gc_dtype dtype, int tile_cols, bool a_along_k, bool b_along_k>
void launch_kernel(const gc_problem& problem, const gc_call& call) {
  using Chosen = Kernel<dtype, tile_cols, a_along_k, b_along_k>;
  const bool stores_vectors =
      dtype == GC_I8 && problem.d.col_stride == 1 && problem.n % 4 == 0 && has_aligned_lines(problem.d, 16);
  const Arguments arguments{source_of(problem.a),
                            source_of(problem.b),
                            depth_of(problem) * size_of(dtype),
                            FloatEpilogue(problem),
                            stores_vectors,
                            static_cast<float*>(problem.carried_scale.data),
                            static_cast<float>(problem.a_global_scale * problem.b_global_scale)};

  // A short k needs fewer stages, which leaves room for more blocks.
  const Index stages = std::min<Index>(most_stages, ceil_div(arguments.depth_bytes, tile_depth_bytes));
  const int shared_bytes =
      std::max<Index>(stages * Chosen::stage_bytes, 4 * tile_rows * Chosen::output_pitch);
  cudaFuncSetAttribute(multiply<Chosen>, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);
  multiply<Chosen><<<problem.batch * ceil_div(problem.m, tile_rows) * ceil_div(problem.n, tile_cols),
                     mma_threads, shared_bytes, stream_of(call)>>>(arguments);
}

template <gc_dtype dtype, int tile_cols>
void launch(const gc_problem& problem, const gc_call& call) {
  if (problem.a.col_stride == 1) {
    (problem.b.col_stride == 1 ? launch_kernel<dtype, tile_cols, true, true>
                               : launch_kernel<dtype, tile_cols, true, false>)(problem, call);
  } else {
    (problem.b.col_stride == 1 ? launch_kernel<dtype, tile_cols, false, true>
                               : launch_kernel<dtype, tile_cols, false, false>)(problem, call);
  }
}

const char* run(const gc_problem* problem, const gc_call* call) {
  if (problem->a.dtype == GC_F16) launch<GC_F16, 64>(*problem, *call);
  if (problem->a.dtype == GC_BF16) launch<GC_BF16, 64>(*problem, *call);
  if (problem->a.dtype == GC_TF32) launch<GC_TF32, 64>(*problem, *call);

  // Columns past n are computed for nothing.
  if (problem->a.dtype == GC_I8) {
    const bool by_48 = round_up(problem->n, 48) < round_up(problem->n, 64);
    (problem->n <= 16 ? launch<GC_I8, 16> : (by_48 ? launch<GC_I8, 48> : launch<GC_I8, 64>))(*problem, *call);
  }
  return launch_error();
}

// Null, the default, for a chip that has no model.
const char* arithmetic_here() {
  const int capability = gpu().capability;
  if (capability < 90) return capability == 89 ? "ada ordered" : "ampere ordered";
  if (capability == 90 || capability == 100) return capability == 90 ? "hopper ordered" : "blackwell ordered";
  return nullptr;
}

const char* plan(const gc_problem* problem, gc_plan* plan, const void* /*context*/) {
  const gc_dtype dtype = problem->a.dtype;
  if (gpu().capability < 80) return "needs a newer GPU: sm_80 or later";
  if (problem->b.dtype != dtype ||
      (dtype != GC_F16 && dtype != GC_BF16 && dtype != GC_TF32 && dtype != GC_I8))
    return "takes a and b in one of f16, bf16, tf32 and i8";
  for (const gc_tensor& operand : {problem->a, problem->b}) {
    if (operand.col_stride != 1 && operand.row_stride != 1) return "needs a unit stride in a and in b";
  }
  if (problem->k > INT32_MAX ||
      problem->batch * ceil_div(problem->m, tile_rows) * ceil_div(problem->n, 16) > INT32_MAX)
    return "takes fewer than 2^31 tiles and steps of k";
  plan->promises = usual_promises | GC_BATCH_INVARIANT;
  if (dtype == GC_I8) {
    const bool is_bare =
        problem->d.dtype == GC_I32 && (problem->features & FloatEpilogue::features & ~GC_SEPARATE_C) == 0;
    return is_bare ? nullptr : "gives only the bare i32 sum of int8";
  }
  plan->arithmetic = arithmetic_here();
  return (problem->features & GC_GLOBAL_SCALES) != 0 ? "takes global scales only with int8"
                                                     : FloatEpilogue::refusal_of(*problem);
}

}  // namespace

gc_algorithm mma_algorithm() {
  return {"mma", GC_GEMM, GC_STRIDES | GC_BATCH | GC_GLOBAL_SCALES | FloatEpilogue::features, plan, run};
}

}  // namespace gemmcheck::cuda
