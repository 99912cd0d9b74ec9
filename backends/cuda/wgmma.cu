// wgmma: e4m3 with 1x128 and 128x128 scales, batched or in groups of m, for sm_90a. This is its host side.
#include <algorithm>
#include <array>

#include "backends/cuda/wgmma_kernel.cuh"

namespace gemmcheck::cuda {
namespace {

constexpr int grouped_rows = 128;

template <class Kernel>
__global__ void __launch_bounds__(Kernel::threads, 1)
    multiply(const __grid_constant__ WgmmaArguments arguments) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  extern __shared__ __align__(1024) std::byte shared[];
  Kernel::run(arguments, shared);
#endif
}

// The groups' sizes are on the device, so the tiles are listed there. Their order does not affect the result.
__global__ void list_row_tiles(gc_grouping grouping, const std::int32_t* table, int groups, int m,
                               RowTile* tiles) {
  __shared__ int count;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  const auto add = [&](const RowTile& tile) { tiles[1 + atomicAdd(&count, 1)] = tile; };
  for (int i = threadIdx.x; i < (grouping == GC_M_INDICES ? m : groups); i += blockDim.x) {
    if (grouping != GC_M_INDICES) {
      const bool masked = grouping == GC_M_COUNTS;
      const int end = table[masked ? i : i + 1];
      for (int row = masked ? 0 : table[i]; row < end; row += grouped_rows)
        add({masked ? i : 0, i, row, min(grouped_rows, end - row)});
    } else if (table[i] >= 0 && (i % grouped_rows == 0 || table[i - 1] != table[i])) {
      int end = i + 1;
      while (end < m && end % grouped_rows != 0 && table[end] == table[i]) ++end;
      add({0, table[i], i, end - i});
    }
  }
  __syncthreads();
  if (threadIdx.x == 0) tiles[0].rows = count;
}

Index most_row_tiles(const gc_problem& problem) {
  return problem.grouping == GC_M_INDICES ? problem.m
                                          : problem.batch * (ceil_div(problem.m, grouped_rows) + 1);
}

bool is_broadcast(const gc_tensor& tensor) { return tensor.batch == 1 || tensor.batch_stride == 0; }

// The copy engine wants positive strides that are multiples of 16 bytes.
bool has_tensor_map(const gc_tensor& tensor) {
  return tensor.col_stride == 1 && tensor.row_stride > 0 && tensor.batch_stride >= 0 &&
         has_aligned_lines(tensor, 16);
}

// For boxes of 128 bytes by `box_rows`. What lies outside the tensor reads as zero, and is not written.
CUtensorMap tensor_map(const gc_tensor& tensor, unsigned box_rows) {
  static const auto encode = [] {
    void* address = nullptr;
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &address, 12000, cudaEnableDefault);
    return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(address);
  }();
  const auto size = static_cast<unsigned>(bytes_for(dtype_of(tensor), 1));
  const auto wide = [](Index value) { return static_cast<cuuint64_t>(value); };
  const std::array sizes{wide(tensor.cols), wide(tensor.rows), wide(is_broadcast(tensor) ? 1 : tensor.batch)};
  const std::array strides{wide(tensor.row_stride * size),
                           wide((is_broadcast(tensor) ? tensor.row_stride : tensor.batch_stride) * size)};
  const std::array<cuuint32_t, 3> box{128 / size, box_rows, 1};
  const std::array<cuuint32_t, 3> steps{1, 1, 1};
  CUtensorMap map{};
  encode(&map, size == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_UINT16, 3, tensor.data,
         sizes.data(), strides.data(), box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
         CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return map;
}

BlockScales scales_of(const gc_scale& scale) {
  return {static_cast<const float*>(scale.factors.data), view_of(scale.factors).layout,
          scale.block_rows == 128 ? 7 : 0};
}

template <class Kernel>
Index tiles_of(const gc_problem& problem) {
  return problem.batch * round_up(ceil_div(problem.m, Kernel::rows), Kernel::blocks) *
         ceil_div(problem.n, Kernel::cols);
}

template <class Kernel>
void launch(const gc_problem& problem, const gc_call& call) {
  const bool grouped = problem.grouping != GC_UNGROUPED;
  const bool is_bare = (problem.features & FloatEpilogue::features & ~(GC_ALPHA | GC_SEPARATE_C)) == 0;
  const bool copies_output =
      problem.d.dtype == GC_BF16 && is_bare && !grouped && has_tensor_map(problem.d) && problem.n % 8 == 0;
  const auto narrow = [](Index value) { return static_cast<int>(value); };
  const WgmmaArguments arguments{tensor_map(problem.a, Kernel::rows),
                                 tensor_map(problem.b, Kernel::cols / Kernel::blocks),
                                 copies_output ? tensor_map(problem.d, 64) : CUtensorMap{},
                                 scales_of(problem.a_scale),
                                 scales_of(problem.b_scale),
                                 FloatEpilogue(problem),
                                 narrow(problem.batch),
                                 narrow(problem.m),
                                 narrow(problem.n),
                                 narrow(ceil_div(depth_of(problem), 128)),
                                 is_broadcast(problem.a),
                                 is_broadcast(problem.b),
                                 copies_output,
                                 grouped ? static_cast<RowTile*>(call.workspace) : nullptr};
  if (grouped) {
    list_row_tiles<<<1, 1024, 0, stream_of(call)>>>(
        problem.grouping, static_cast<const std::int32_t*>(problem.groups.data), arguments.batch, arguments.m,
        static_cast<RowTile*>(call.workspace));
  }
  cudaLaunchAttribute cluster{.id = cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {Kernel::blocks, 1, 1};
  const Index blocks =
      std::min<Index>(tiles_of<Kernel>(problem), gpu().multiprocessors / Kernel::blocks * Kernel::blocks);
  const cudaLaunchConfig_t configuration{
      dim3(blocks), dim3(Kernel::threads), Kernel::shared_bytes, stream_of(call), &cluster, 1};
  cudaFuncSetAttribute(multiply<Kernel>, cudaFuncAttributeMaxDynamicSharedMemorySize, Kernel::shared_bytes);
  cudaLaunchKernelEx(&configuration, multiply<Kernel>, arguments);
}

// Cycles for each block of k, roughly: rounds of tiles, each as slow as its tensor cores, its loads or its
// latency.
template <class Kernel>
double cost_of(const gc_problem& problem) {
  const Index tiles = tiles_of<Kernel>(problem);
  const double multiplying = Kernel::rows * Kernel::cols / 32.0 + 200;
  const double loading =
      128.0 *
      (std::min<Index>(Kernel::rows, problem.m) + static_cast<double>(Kernel::cols) / Kernel::blocks) / 36;
  return static_cast<double>(ceil_div(tiles, gpu().multiprocessors)) * std::max(multiplying, loading);
}

template <class... Kernel>
void launch_best(const gc_problem& problem, const gc_call& call) {
  const std::array costs{cost_of<Kernel>(problem)...};
  const std::array launchers{launch<Kernel>...};
  launchers[std::ranges::min_element(costs) - costs.begin()](problem, call);
}

const char* run(const gc_problem* problem, const gc_call* call) {
  if (problem->b_scale.block_rows == 1) {
    launch<WgmmaKernel<grouped_rows, 128, 1, true>>(*problem, *call);
  } else if (problem->grouping != GC_UNGROUPED) {
    launch<WgmmaKernel<grouped_rows, 256, 1>>(*problem, *call);
  } else if (problem->m <= 128) {
    // Reading b is the whole cost, and narrow tiles put every multiprocessor to it.
    launch_best<WgmmaKernel<128, 64, 1>, WgmmaKernel<64, 64, 1>>(*problem, *call);
  } else {
    launch_best<WgmmaKernel<128, 256, 2>, WgmmaKernel<128, 192, 2>, WgmmaKernel<128, 64, 1>,
                WgmmaKernel<64, 64, 1>>(*problem, *call);
  }
  return launch_error();
}

const char* plan(const gc_problem* problem, gc_plan* plan, const void* /*context*/) {
  if (gpu().capability != 90) return "needs a Hopper GPU (sm_90a)";
  if (problem->a.dtype != GC_E4M3 || problem->b.dtype != GC_E4M3) return "takes e4m3";
  for (const gc_scale& scale : {problem->a_scale, problem->b_scale}) {
    const bool has_block = scale.block_cols == 128 && (scale.block_rows == 1 || scale.block_rows == 128);
    if (scale.factors.batch == 0 || !has_block || scale.factors.dtype != GC_F32 ||
        scale.factors.tiling != GC_STRIDED)
      return "needs strided f32 scales of 1x128 or 128x128";
  }
  if (!has_tensor_map(problem->a) || !has_tensor_map(problem->b))
    return "needs a and b contiguous in k, with strides that are multiples of 16";
  if (problem->grouping == GC_K_OFFSETS) return "does not take groups of k";
  if (std::max({problem->batch * round_up(problem->m, 256) * ceil_div(problem->n, 16) / 64, problem->m + 512,
                problem->n + 512, problem->k + 512}) > INT32_MAX)
    return "takes sizes under 2^31";
  plan->arithmetic = problem->b_scale.block_rows == 1 ? "hopper promote=128 scaling=sequential ordered"
                                                      : "hopper promote=128 ordered";
  plan->alignment = 16;
  plan->workspace_bytes =
      problem->grouping == GC_UNGROUPED ? 0 : sizeof(RowTile) * (1 + most_row_tiles(*problem));
  plan->promises = usual_promises | GC_BATCH_INVARIANT;
  return FloatEpilogue::refusal_of(*problem);
}

}  // namespace

gc_algorithm wgmma_algorithm() {
  return {"wgmma", GC_GEMM, GC_STRIDES | GC_BATCH | GC_SCALES | GC_GROUPS | FloatEpilogue::features, plan,
          run};
}

}  // namespace gemmcheck::cuda
