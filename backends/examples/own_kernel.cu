// A CUDA kernel of your own as a backend. Build it with gemmcheck_add_backend(), or by hand:
//
//   nvcc -shared -Xcompiler -fPIC -I PREFIX/include own_kernel.cu -o own_kernel.so
//   gemmcheck check --backend ./own_kernel.so
#include <cuda_runtime.h>
#include <gemmcheck/backend.h>

namespace {

__global__ void multiply(const float* a, const float* b, float* d, int64_t m, int64_t n, int64_t k,
                         float alpha) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i >= m * n) return;
  float sum = 0;
  for (int64_t l = 0; l < k; ++l) sum += a[i / n * k + l] * b[i % n * k + l];
  d[i] = alpha * sum;
}

const char* run(const gc_problem* p, const gc_call* call) {
  multiply<<<(p->m * p->n + 255) / 256, 256, 0, static_cast<cudaStream_t>(call->stream)>>>(
      static_cast<const float*>(p->a.data), static_cast<const float*>(p->b.data),
      static_cast<float*>(p->d.data), p->m, p->n, p->k, static_cast<float>(p->alpha));
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

}  // namespace

const char* gemmcheck_backend(const char* /*argument*/, gc_backend* backend) {
  static const gc_algorithm algorithm = {"naive", GC_GEMM, 0, nullptr, run, nullptr, "a=f32 alpha=*"};
  backend->device = "cuda";
  backend->algorithms = &algorithm;
  backend->algorithm_count = 1;
  return nullptr;
}
