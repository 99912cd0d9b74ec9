// The blockwise FP8 kernel for Hopper. It is persistent: in each block one warp copies tiles, another copies
// scales, and one or two warpgroups multiply 64 rows each, promoting to f32 after every 128 steps of k.
#pragma once

#include "backends/cuda/common.cuh"
#include "backends/cuda/sm90.cuh"

namespace gemmcheck::cuda {

// Rows of a and d that use one matrix of b.
struct RowTile {
  int a_matrix;
  int b_matrix;
  int row;
  int rows;
};

struct BlockScales {
  const float* factors;
  Layout layout;
  int row_shift;  // 7 for blocks of 128 rows, and 0 for single rows.
};

struct WgmmaArguments {
  CUtensorMap a;
  CUtensorMap b;
  CUtensorMap d;
  BlockScales a_scales;
  BlockScales b_scales;
  FloatEpilogue epilogue;
  int batch;
  int m;
  int n;
  int k_blocks;
  bool a_is_broadcast;
  bool b_is_broadcast;
  bool copies_output;  // d is bf16, needs only alpha, and has a tensor map.

  // With groups, the row tiles are listed, after their count.
  const RowTile* listed_tiles;
};

// `cluster` blocks on neighbouring rows share each tile of b. With `scale_per_column`, b has 1x128 scales.
template <int tile_rows, int tile_cols, int cluster, bool scale_per_column = false>
struct WgmmaKernel {
  static constexpr int rows = tile_rows;
  static constexpr int cols = tile_cols;
  static_assert(cluster <= 2);
  static constexpr int blocks = cluster;
  static constexpr int warpgroups = rows / 64;
  static constexpr int threads = 128 * (warpgroups + 1);

  // The registers hold the totals and one instruction's sums, so a wide tile takes two passes.
  static constexpr int pass_cols = cols == 256 ? 128 : cols;
  static constexpr int b_scale_count = scale_per_column ? cols : cols / 64;
  static constexpr int scale_bytes = 4 * (rows + b_scale_count);
  static constexpr int stage_bytes = 128 * (rows + cols);

  // The output leaves through slabs of 64 rows by 128 bytes.
  static constexpr int slab_bytes = 64 * 128;
  static constexpr int slabs = cols == 192 ? 3 : 2;
  static constexpr int fixed_bytes = warpgroups * slabs * slab_bytes;
  static constexpr int stages = std::min(16, (232448 - fixed_bytes) / (stage_bytes + scale_bytes + 16));
  static constexpr int shared_bytes = fixed_bytes + stages * (stage_bytes + scale_bytes + 16);

  // A place in the ring of stages.
  struct Stage {
    sm90::Shared base = 0;
    int number = 0;
    int parity = 0;

    __device__ sm90::Shared a_tile() const { return base + fixed_bytes + number * stage_bytes; }
    __device__ sm90::Shared b_tile() const { return a_tile() + 128 * rows; }
    __device__ sm90::Shared full() const { return base + fixed_bytes + stages * stage_bytes + 16 * number; }
    __device__ sm90::Shared empty() const { return full() + 8; }
    __device__ int scales_offset() const {
      return fixed_bytes + stages * (stage_bytes + 16) + number * scale_bytes;
    }

    __device__ void advance() {
      number = number + 1 == stages ? 0 : number + 1;
      parity ^= number == 0 ? 1 : 0;
    }
  };

  // Calls visit(row tile, column) for each tile of this block. Tiles that run together form a band, and share
  // the cache.
  template <class Visit>
  static __device__ void for_each_tile(const WgmmaArguments& arguments, const Visit& visit) {
    constexpr int band = 2048 / rows / cluster;
    const int per_matrix = static_cast<int>(ceil_div(arguments.m, rows * cluster));
    const int down =
        arguments.listed_tiles != nullptr ? arguments.listed_tiles[0].rows : arguments.batch * per_matrix;
    const int across = static_cast<int>(ceil_div(arguments.n, cols));
    for (int tile = blockIdx.x / cluster; tile < down * across; tile += gridDim.x / cluster) {
      const int top = tile / (band * across) * band;
      const int height = min(band, down - top);
      const int number = top + (tile - top * across) % height;
      const int row = (number % per_matrix * cluster + blockIdx.x % cluster) * rows;
      const RowTile plain{number / per_matrix, number / per_matrix, row, min(rows, arguments.m - row)};
      visit(arguments.listed_tiles != nullptr ? arguments.listed_tiles[1 + number] : plain,
            (tile - top * across) / height * cols);
    }
  }

  static __device__ void copy_tiles(const WgmmaArguments& arguments, Stage stage) {
    const int share = blockIdx.x % cluster * (cols / cluster);
    for_each_tile(arguments, [&](const RowTile& tile, int col) {
      for (int block = 0; block < arguments.k_blocks; ++block, stage.advance()) {
        sm90::wait(stage.empty(), stage.parity ^ 1);
        sm90::arrive_expecting(stage.full(), stage_bytes);
        sm90::load_tile<cluster>(stage.b_tile() + 128 * share, arguments.b, 128 * block, col + share,
                                 arguments.b_is_broadcast ? 0 : tile.b_matrix, stage.full());
        sm90::load_tile<1>(stage.a_tile(), arguments.a, 128 * block, tile.row,
                           arguments.a_is_broadcast ? 0 : tile.a_matrix, stage.full());
      }
    });
  }

  // Rows past the end use the last row's scale, so that nothing outside the tensor is read.
  static __device__ const float* scales_of(const BlockScales& scales, int matrix, int row) {
    return scales.factors + matrix * scales.layout.batch_stride +
           min(Index{row >> scales.row_shift}, scales.layout.rows - 1) * scales.layout.row_stride;
  }

  static __device__ void copy_scales(const WgmmaArguments& arguments, Stage stage) {
    constexpr int each = (rows + b_scale_count + 31) / 32;
    const int lane = threadIdx.x % 32;
    for_each_tile(arguments, [&](const RowTile& tile, int col) {
      const float* sources[each];
#pragma unroll
      for (int i = 0; i < each; ++i) {
        const int at = 32 * i + lane;
        sources[i] = 32 * i < rows ? scales_of(arguments.a_scales, tile.a_matrix, tile.row + at)
                                   : scales_of(arguments.b_scales, tile.b_matrix,
                                               col + (at - rows) * (scale_per_column ? 1 : 64));
      }
      for (int block = 0; block < arguments.k_blocks; ++block, stage.advance()) {
        sm90::wait(stage.empty(), stage.parity ^ 1);
#pragma unroll
        for (int i = 0; i < each; ++i) {
          if (32 * i + lane < rows + b_scale_count)
            sm90::copy_word(stage.base + stage.scales_offset() + 4 * (32 * i + lane), sources[i]);
          sources[i] += (32 * i < rows ? arguments.a_scales : arguments.b_scales).layout.col_stride;
        }
        sm90::arrive_after_copies(stage.full());
      }
    });
    asm volatile("cp.async.wait_all;" ::: "memory");
  }

  // Total i of a thread is at row lane / 4 + (i % 4 / 2) * 8 of its warp's 16, and column i / 4 * 8 + lane %
  // 4 * 2 + i % 2.
  static __device__ void multiply_stage(const Stage& stage, const std::byte* shared, int warpgroup,
                                        float (&totals)[cols / 2]) {
    const int lane = threadIdx.x % 32;
    const auto* const scales = reinterpret_cast<const float*>(shared + stage.scales_offset());
    const int row = 64 * warpgroup + threadIdx.x % 128 / 32 * 16 + lane / 4;
    const float a_scales[2] = {scales[row], scales[row + 8]};

    // Each lane has read scales of its own, and so arrives. The partner writes only b, which warps read as
    // one.
    const auto release = [&] {
      sm90::arrive(stage.empty());
      if (cluster > 1 && lane == 0) sm90::arrive_at(stage.empty(), 1 - blockIdx.x % cluster);
    };

#pragma unroll
    for (int first = 0; first < cols; first += pass_cols) {
      float factors[pass_cols / 64][2];
#pragma unroll
      for (int i = 0; i < 2 * (pass_cols / 64) && !scale_per_column; ++i)
        factors[i / 2][i % 2] = a_scales[i % 2] * scales[rows + first / 64 + i / 2];
      float sums[pass_cols / 2];
      sm90::multiply_tiles<pass_cols>(sums, stage.a_tile() + 128 * 64 * warpgroup,
                                      stage.b_tile() + 128 * first);
      if (!scale_per_column && first + pass_cols == cols) release();
#pragma unroll
      for (int i = 0; i < pass_cols / 2; ++i) {
        float& total = totals[first / 2 + i];
        if constexpr (scale_per_column) {
          total = fmaf(sums[i] * a_scales[i % 4 / 2], scales[rows + first + i / 4 * 8 + lane % 4 * 2 + i % 2],
                       total);
        } else {
          total = fmaf(sums[i], factors[i / 32][i % 4 / 2], total);
        }
      }
    }
    if (scale_per_column) release();
  }

  // The copy engine writes each slab while the next tile is already being multiplied.
  static __device__ void copy_output(const WgmmaArguments& arguments, sm90::Shared base, int warpgroup,
                                     const RowTile& tile, int col, const float (&totals)[cols / 2],
                                     int& slab) {
    const int row = threadIdx.x % 128 / 32 * 16 + threadIdx.x % 16;
    const float alpha = arguments.epilogue.alpha;
#pragma unroll
    for (int first = 0; first < cols; first += 64) {
      const sm90::Shared memory = base + (warpgroup * slabs + slab) * slab_bytes;
      slab = (slab + 1) % slabs;
      if (threadIdx.x % 128 == 0) sm90::wait_for_stores<slabs - 1>();
      sm90::synchronize_warpgroup(warpgroup);
#pragma unroll
      for (int piece = 0; piece < 4; ++piece) {
        unsigned pairs[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const int at = first / 2 + 8 * piece + 2 * i;
          asm("cvt.rn.bf16x2.f32 %0, %1, %2;"
              : "=r"(pairs[i])
              : "f"(alpha * totals[at + 1]), "f"(alpha * totals[at]));
        }
        sm90::store_matrices(memory + 128 * row + 16 * ((2 * piece + threadIdx.x % 32 / 16) ^ row % 8),
                             pairs);
      }
      sm90::fence_for_copy_engine();
      sm90::synchronize_warpgroup(warpgroup);
      if (threadIdx.x % 128 == 0)
        sm90::store_tile(arguments.d, col + first, tile.row + 64 * warpgroup, tile.a_matrix, memory);
    }
  }

  // Any epilogue. Each warp passes its sums through its own part of a slab, which keeps that code in a loop.
  static __device__ void finish_output(const WgmmaArguments& arguments, std::byte* shared, int warpgroup,
                                       const RowTile& tile, int col, const float (&totals)[cols / 2]) {
    constexpr int width = 32;
    constexpr int pitch = width + 8;
    const int lane = threadIdx.x % 32;
    const int warp = threadIdx.x % 128 / 32;
    const int top = 64 * warpgroup + 16 * warp;
    float* const memory =
        reinterpret_cast<float*>(shared + warpgroup * slabs * slab_bytes) + warp * 16 * pitch;
#pragma unroll
    for (int first = 0; first < cols; first += width) {
#pragma unroll
      for (int i = 0; i < width / 2; ++i)
        memory[(lane / 4 + i % 4 / 2 * 8) * pitch + i / 4 * 8 + lane % 4 * 2 + i % 2] = totals[first / 2 + i];
      __syncwarp();
#pragma unroll 1
      for (int i = 0; i < min(16, tile.rows - top) && col + first + lane < arguments.n; ++i) {
        arguments.epilogue(tile.a_matrix, tile.row + top + i, col + first + lane, memory[i * pitch + lane]);
      }
      __syncwarp();
    }
  }

  static __device__ void multiply(const WgmmaArguments& arguments, Stage stage, std::byte* shared,
                                  int warpgroup) {
    int slab = 0;
    for_each_tile(arguments, [&](const RowTile& tile, int col) {
      float totals[cols / 2] = {};
#pragma unroll 1
      for (int block = 0; block < arguments.k_blocks; ++block, stage.advance()) {
        sm90::wait(stage.full(), stage.parity);
        multiply_stage(stage, shared, warpgroup, totals);
      }
      if (arguments.copies_output) {
        copy_output(arguments, stage.base, warpgroup, tile, col, totals, slab);
      } else {
        finish_output(arguments, shared, warpgroup, tile, col, totals);
      }
    });
    sm90::wait_for_stores<0>();
  }

  static __device__ void run(const WgmmaArguments& arguments, std::byte* shared) {
    const Stage first{static_cast<sm90::Shared>(__cvta_generic_to_shared(shared))};
    if (threadIdx.x < stages) {
      const Stage mine{first.base, static_cast<int>(threadIdx.x)};
      sm90::initialize_barrier(mine.full(), 1 + 32);
      sm90::initialize_barrier(mine.empty(), (128 + 4 * (cluster - 1)) * warpgroups);
      asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }
    cluster > 1 ? sm90::synchronize_cluster() : __syncthreads();

    // The same in every lane, which lets the compiler keep addresses in uniform registers.
    const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
    if (warp >= 4 * warpgroups) {
      if constexpr (warpgroups == 2) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
      if (warp == 4 * warpgroups && threadIdx.x % 32 == 0) copy_tiles(arguments, first);
      if (warp == 4 * warpgroups + 1) copy_scales(arguments, first);
      __syncwarp();
    } else {
      if constexpr (warpgroups == 2) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
      multiply(arguments, first, shared, warp / 4);
    }

    // A block's barriers must outlive its partner's last arrival.
    if (cluster > 1) sm90::synchronize_cluster();
  }
};

}  // namespace gemmcheck::cuda
