#include <cuda_runtime.h>

#include "backends/cublas/common.h"

namespace gemmcheck::cublas {
namespace {

__global__ void copy_elements(Tensor from, Tensor to, Index size) {
  const Layout& shape = to.layout;
  for (Index i = Index{blockIdx.x} * blockDim.x + threadIdx.x; i < shape.count();
       i += Index{gridDim.x} * blockDim.x) {
    const auto place = [&](const Tensor& tensor) {
      return tensor.data + size * tensor.layout.offset(i / shape.cols / shape.rows,
                                                       i / shape.cols % shape.rows, i % shape.cols);
    };
    memcpy(place(to), place(from), size);
  }
}

}  // namespace

void copy_on_device(const Tensor& from, const Tensor& to, const gc_call& call) {
  const Index blocks = std::clamp<Index>(ceil_div(to.layout.count(), 256), 1, 4096);
  copy_elements<<<blocks, 256, 0, static_cast<cudaStream_t>(call.stream)>>>(from, to, bytes_for(to.dtype, 1));
}

}  // namespace gemmcheck::cublas
