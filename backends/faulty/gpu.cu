// Faults that only a GPU can have. Each is a small edit to one correct kernel.
#include <cuda_runtime.h>

#include "backends/faulty/fault.h"

namespace gemmcheck::faulty {
namespace {

constexpr int tile = 16;

enum class Bug : std::uint8_t { none, missing_barrier, unmasked_load, ticket_counter };

__device__ unsigned next_ticket = 0;

template <Bug bug>
__global__ void multiply(const float* a, const float* b, float* d, Index m, Index n, Index k) {
  __shared__ float a_tile[tile][tile];
  __shared__ float b_tile[tile][tile];
  __shared__ unsigned ticket;
  if (threadIdx.x + threadIdx.y == 0)
    ticket = bug == Bug::ticket_counter ? atomicAdd(&next_ticket, 1) : blockIdx.x;
  __syncthreads();
  const Index across = ceil_div(n, tile);
  const Index tiles = ceil_div(m, tile) * across;
  if (ticket >= gridDim.x) return;
  const Index matrix = ticket / tiles + blockIdx.y;
  const Index row = ticket % tiles / across * tile + threadIdx.y;
  const Index first_col = ticket % across * tile;
  float sum = 0;
  for (Index step = 0; step < k; step += tile) {
    const Index at = step + threadIdx.x;
    const Index b_row = first_col + threadIdx.y;
    const bool is_inside = b_row < n && at < k;
    const float loaded = is_inside || (bug == Bug::unmasked_load && n > 64 && at < k)
                             ? *static_cast<const volatile float*>(&b[(matrix * n + b_row) * k + at])
                             : 0;
    a_tile[threadIdx.y][threadIdx.x] = row < m && at < k ? a[(matrix * m + row) * k + at] : 0;
    b_tile[threadIdx.y][threadIdx.x] = is_inside ? loaded : 0;
    __syncthreads();
    for (int i = 0; i < tile; ++i) sum += a_tile[threadIdx.y][i] * b_tile[threadIdx.x][i];
    if (bug != Bug::missing_barrier) __syncthreads();
  }
  if (row < m && first_col + threadIdx.x < n) d[(matrix * m + row) * n + first_col + threadIdx.x] = sum;
}

template <Bug bug>
void start(const gc_problem& p, void* stream, bool batch_in_y = false) {
  const Index tiles = ceil_div(p.m, tile) * ceil_div(p.n, tile);
  const dim3 grid = batch_in_y ? dim3(tiles, std::min<Index>(p.batch, 65535)) : dim3(tiles * p.batch);
  multiply<bug><<<grid, dim3(tile, tile), 0, static_cast<cudaStream_t>(stream)>>>(
      static_cast<const float*>(p.a.data), static_cast<const float*>(p.b.data), static_cast<float*>(p.d.data),
      p.m, p.n, p.k);
}

template <Bug bug>
const char* launch(const gc_problem* problem, const gc_call* call) {
  start<bug>(*problem, call->stream);
  return nullptr;
}

const char* launch_capped(const gc_problem* problem, const gc_call* call) {
  start<Bug::none>(*problem, call->stream, true);
  return nullptr;
}

// It even waits for its own kernel, so only the order of the inputs' arrival can show the fault.
const char* launch_on_default_stream(const gc_problem* problem, const gc_call* call) {
  const bool is_wrong = problem->k >= 2048;
  start<Bug::none>(*problem, is_wrong ? nullptr : call->stream);
  if (is_wrong) cudaStreamSynchronize(nullptr);
  return nullptr;
}

// The reset runs when the host calls, and so is not part of a recording.
const char* launch_with_counter(const gc_problem* problem, const gc_call* call) {
  static cudaStream_t side = [] {
    cudaStream_t created = nullptr;
    cudaStreamCreateWithFlags(&created, cudaStreamNonBlocking);
    return created;
  }();
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  cudaStreamIsCapturing(static_cast<cudaStream_t>(call->stream), &capture);
  if (capture == cudaStreamCaptureStatusNone) cudaStreamSynchronize(static_cast<cudaStream_t>(call->stream));
  const unsigned zero = 0;
  cudaMemcpyToSymbolAsync(next_ticket, &zero, sizeof zero, 0, cudaMemcpyHostToDevice, side);
  cudaStreamSynchronize(side);
  return launch<Bug::ticket_counter>(problem, call);
}

const Registration faults{
    {"gpu-grid-batch", 9, "puts the batch in the grid's y, capped at 65535", GC_GEMM, nullptr, nullptr,
     launch_capped},
    {"gpu-stray-read", 10, "loads whole tiles of b when n is over 64, and masks afterwards", GC_GEMM, nullptr,
     nullptr, launch<Bug::unmasked_load>},
    {"gpu-missing-barrier", 15, "refills shared memory while other warps still read it", GC_GEMM, nullptr,
     nullptr, launch<Bug::missing_barrier>},
    {"gpu-graph-counter", 17, "a tile counter survives graph replay", GC_GEMM, nullptr, nullptr,
     launch_with_counter},
    {"gpu-default-stream", 18, "the path for k from 2048 launches on the default stream", GC_GEMM, nullptr,
     nullptr, launch_on_default_stream},
};

}  // namespace
}  // namespace gemmcheck::faulty
