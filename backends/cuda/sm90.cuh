// Hopper's asynchronous instructions: barriers, the tensor copy engine (TMA) and warpgroup products (wgmma).
#pragma once

#include <cuda.h>
#include <cuda_runtime.h>

#include <cstdint>

namespace gemmcheck::cuda::sm90 {

// Shared memory is addressed by 32-bit offsets throughout.
using Shared = std::uint32_t;

inline __device__ void initialize_barrier(Shared barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals));
}

inline __device__ void wait(Shared barrier, int parity) {
  asm volatile(
      "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again; "
      "}" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

inline __device__ void arrive_expecting(Shared barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

// At the same barrier of block `rank` of the cluster.
inline __device__ void arrive_at(Shared barrier, int rank) {
  asm volatile(
      "{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1; mbarrier.arrive.shared::cluster.b64 _, "
      "[remote]; }" ::"r"(barrier),
      "r"(rank)
      : "memory");
}

inline __device__ void arrive(Shared barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

inline __device__ void copy_word(Shared to, const void* from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(from) : "memory");
}

// Arrives once this thread's copy_word calls have landed.
inline __device__ void arrive_after_copies(Shared barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

inline __device__ void synchronize_cluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}
inline __device__ void synchronize_warpgroup(int number) {
  asm volatile("bar.sync %0, 128;" ::"r"(number + 1) : "memory");
}

// With `blocks` over 1, into every block of the cluster.
template <int blocks>
__device__ void load_tile(Shared to, const CUtensorMap& map, int col, int row, int matrix, Shared barrier) {
  if constexpr (blocks == 1) {
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, "
        "%4}], [%5];" ::"r"(to),
        "l"(&map), "r"(col), "r"(row), "r"(matrix), "r"(barrier)
        : "memory");
  } else {
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
        "[%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(to),
        "l"(&map), "r"(col), "r"(row), "r"(matrix), "r"(barrier),
        "h"(static_cast<std::uint16_t>((1 << blocks) - 1))
        : "memory");
  }
}

inline __device__ void store_tile(const CUtensorMap& map, int col, int row, int matrix, Shared from) {
  asm volatile(
      "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4]; "
      "cp.async.bulk.commit_group;" ::"l"(&map),
      "r"(col), "r"(row), "r"(matrix), "r"(from)
      : "memory");
}

// Until all but the last `pending` of this thread's stores have left shared memory.
template <int pending>
__device__ void wait_for_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(pending) : "memory");
}

// Between ordinary writes to shared memory and the copy engine's reading them.
inline __device__ void fence_for_copy_engine() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

inline __device__ void store_matrices(Shared line, const unsigned (&from)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(line), "r"(from[0]),
               "r"(from[1]), "r"(from[2]), "r"(from[3])
               : "memory");
}

// A tile whose rows are 128 bytes of k, swizzled, with eight rows to every 1024 bytes.
inline __device__ std::uint64_t descriptor_of(Shared tile) {
  return (tile & 0x3FFFF) >> 4 | std::uint64_t{1} << 16 | std::uint64_t{1024 >> 4} << 32 |
         std::uint64_t{1} << 62;
}

// clang-format off
#define GEMMCHECK_SUMS_8(i) "+f"(sums[i]), "+f"(sums[(i) + 1]), "+f"(sums[(i) + 2]), "+f"(sums[(i) + 3]), \
                            "+f"(sums[(i) + 4]), "+f"(sums[(i) + 5]), "+f"(sums[(i) + 6]), "+f"(sums[(i) + 7])
#define GEMMCHECK_SUMS_16(i) GEMMCHECK_SUMS_8(i), GEMMCHECK_SUMS_8((i) + 8)
#define GEMMCHECK_SUMS_32(i) GEMMCHECK_SUMS_16(i), GEMMCHECK_SUMS_16((i) + 16)
#define GEMMCHECK_FIRST_32 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15" \
                           ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define GEMMCHECK_FIRST_64 GEMMCHECK_FIRST_32 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47" \
                                              ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define GEMMCHECK_FIRST_96 GEMMCHECK_FIRST_64 ",%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79" \
                                              ",%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95"
#define GEMMCHECK_WGMMA(width, registers, rest, ...) \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #width "k32.f32.e4m3.e4m3 {" registers "}, " rest ", 1, 1;" \
               : __VA_ARGS__ : "l"(a), "l"(b), "n"(accumulates ? 1 : 0))

// Starts 64 rows by `cols` by 32 steps of k.
template <int cols, bool accumulates>
__device__ void start_product(float (&sums)[cols / 2], std::uint64_t a, std::uint64_t b) {
  if constexpr (cols == 64) GEMMCHECK_WGMMA(64, GEMMCHECK_FIRST_32, "%32, %33, %34", GEMMCHECK_SUMS_32(0));
  if constexpr (cols == 128) GEMMCHECK_WGMMA(128, GEMMCHECK_FIRST_64, "%64, %65, %66", GEMMCHECK_SUMS_32(0), GEMMCHECK_SUMS_32(32));
  if constexpr (cols == 192) GEMMCHECK_WGMMA(192, GEMMCHECK_FIRST_96, "%96, %97, %98", GEMMCHECK_SUMS_32(0), GEMMCHECK_SUMS_32(32), GEMMCHECK_SUMS_32(64));
}
// clang-format on

// Keeps the compiler from moving uses of the sums across the instructions that own them.
template <int count>
__device__ void pin(float (&sums)[count]) {
#pragma unroll
  for (float& sum : sums) asm volatile("" : "+f"(sum)::"memory");
}

// One chain of four instructions from zero, over a tile's 128 steps of k.
template <int cols>
__device__ void multiply_tiles(float (&sums)[cols / 2], Shared a_tile, Shared b_tile) {
  const std::uint64_t a = descriptor_of(a_tile);
  const std::uint64_t b = descriptor_of(b_tile);
  pin(sums);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  start_product<cols, false>(sums, a, b);
#pragma unroll
  for (int step = 2; step < 8; step += 2) start_product<cols, true>(sums, a + step, b + step);
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
  pin(sums);
}

}  // namespace gemmcheck::cuda::sm90
