#include <gemmcheck/backend.h>

namespace {

const char* run(const gc_problem* p, const gc_call* /*call*/) {
  const auto* a = static_cast<const float*>(p->a.data);
  const auto* b = static_cast<const float*>(p->b.data);
  for (int64_t i = 0; i < p->m * p->n; ++i) {
    float sum = 0;
    for (int64_t l = 0; l < p->k; ++l) sum += a[i / p->n * p->k + l] * b[i % p->n * p->k + l];
    static_cast<float*>(p->d.data)[i] = static_cast<float>(p->alpha) * sum;
  }
  return nullptr;
}

}  // namespace

const char* gemmcheck_backend(const char* /*argument*/, gc_backend* backend) {
  static const gc_algorithm algorithm = {"loop", GC_GEMM, 0, nullptr, run, nullptr, "a=f32 alpha=*"};
  backend->algorithms = &algorithm;
  backend->algorithm_count = 1;
  return nullptr;
}
