// Operand tiles in shared memory for mma.sync, in whichever order the operand has. Sizes are in bytes: an
// instruction takes 32 bytes of k whatever the dtype, so only reading a tile that is not contiguous in k
// depends on it.
#pragma once

#include "backends/cuda/common.cuh"

namespace gemmcheck::cuda {

inline constexpr int tile_depth_bytes = 128;
inline constexpr int mma_threads = 128;

struct TileSource {
  const std::byte* data;
  Index rows;
  Index batch_stride;  // In bytes, as is the next.
  Index line_stride;   // Between rows if k is contiguous, and otherwise between steps of k.
  int copy_bytes;      // 16, 4 or 1: what every line is aligned to.
};

template <int size, int rows, bool k_contiguous>
struct SharedTile {
  static constexpr int lines = k_contiguous ? rows : tile_depth_bytes / size;
  static constexpr int line_bytes = k_contiguous ? tile_depth_bytes : rows * size;

  // The padding spreads the lines over the banks.
  static constexpr int pitch = line_bytes + (size == 4 && !k_contiguous ? 32 : 16);
  static constexpr int bytes = lines * pitch;

  // Starts the copy of rows from `row` and bytes of k from `k`. What lies outside the operand becomes zero.
  static __device__ void fetch(const TileSource& source, Index matrix, Index row, Index k, Index depth_bytes,
                               std::byte* tile) {
    const Index first_line = k_contiguous ? row : k / size;
    const Index first_byte = k_contiguous ? k : row * size;
    const int valid_lines = min(Index{lines}, (k_contiguous ? source.rows : depth_bytes / size) - first_line);
    const int valid_bytes =
        min(Index{line_bytes}, (k_contiguous ? depth_bytes : source.rows * size) - first_byte);
    const std::byte* const corner =
        source.data + matrix * source.batch_stride + first_line * source.line_stride + first_byte;
    if (source.copy_bytes == 16) {
      copy<16>(corner, source.line_stride, valid_lines, valid_bytes, tile);
    } else if (source.copy_bytes == 4) {
      copy<4>(corner, source.line_stride, valid_lines, valid_bytes, tile);
    } else {
      copy<1>(corner, source.line_stride, valid_lines, valid_bytes, tile);
    }
  }

  // Sixteen rows by 32 bytes of k, as mma.sync's A operand: {low rows, high rows} for each half of k.
  static __device__ void load(const std::byte* tile, int row, int k, unsigned (&fragment)[4]) {
    const int lane = threadIdx.x % 32;
    if constexpr (k_contiguous) {
      load_matrices<false>(tile + (row + lane % 16) * pitch + k + lane / 16 * 16, fragment);
    } else if constexpr (size == 2) {
      load_matrices<true>(tile + (k / 2 + lane % 8 + lane / 16 * 8) * pitch + (row + lane / 8 % 2 * 8) * 2,
                          fragment);
    } else if constexpr (size == 4) {
#pragma unroll
      for (int i = 0; i < 4; ++i)
        fragment[i] = *reinterpret_cast<const unsigned*>(tile + (k / 4 + lane % 4 + i / 2 * 4) * pitch +
                                                         (row + lane / 4 + i % 2 * 8) * 4);
    } else {
      // Bytes are transposed in pairs, so each thread gets two steps of k for two rows, twice; those are then
      // sorted by row.
      unsigned pairs[4];
      load_matrices<true>(
          tile + (k + lane / 16 * 16 + lane % 8 / 2 * 4 + lane / 8 % 2 * 2 + lane % 2) * pitch + row, pairs);
#pragma unroll
      for (int i = 0; i < 4; ++i)
        fragment[i] = __byte_perm(pairs[i / 2 * 2], pairs[i / 2 * 2 + 1], i % 2 == 0 ? 0x6420 : 0x7531);
    }
  }

  // Which of the sixteen rows the instruction's row `at` is.
  static __device__ int row_of(int at) { return size == 1 && !k_contiguous ? at % 8 * 2 + at / 8 : at; }

 private:
  static __device__ unsigned shared_address(const std::byte* address) {
    return __cvta_generic_to_shared(address);
  }

  template <int width>
  static __device__ void copy(const std::byte* corner, Index stride, int valid_lines, int valid_bytes,
                              std::byte* tile) {
    constexpr int per_line = line_bytes / width;
    constexpr int unrolled = width == 16 ? 8 : 1;
#pragma unroll unrolled
    for (int i = threadIdx.x; i < lines * per_line; i += mma_threads) {
      const int line = i / per_line;
      const int byte = i % per_line * width;
      const int wanted = line < valid_lines ? max(0, min(width, valid_bytes - byte)) : 0;
      const std::byte* const from = wanted > 0 ? corner + line * stride + byte : corner;
      std::byte* const to = tile + line * pitch + byte;
      if constexpr (width == 16) {
        asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                     "l"(from), "r"(wanted)
                     : "memory");
      } else if constexpr (width == 4) {
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(shared_address(to)), "l"(from),
                     "r"(wanted)
                     : "memory");
      } else {
        *to = wanted > 0 ? *from : std::byte{0};
      }
    }
  }

  template <bool transposed>
  static __device__ void load_matrices(const std::byte* line, unsigned (&to)[4]) {
    if constexpr (transposed) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                   : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                   : "r"(shared_address(line))
                   : "memory");
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                   : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                   : "r"(shared_address(line))
                   : "memory");
    }
  }
};

}  // namespace gemmcheck::cuda
