// A plain f32 kernel that misbehaves in the way that its argument names, but only when m is 3 or more.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#include "backends/views.h"

namespace gemmcheck {
namespace {

std::string& misbehaviour() {
  static std::string name;
  return name;
}

void multiply(const gc_problem& p, bool transposed, float noise) {
  const auto* const a = static_cast<const float*>(p.a.data);
  const auto* const b = static_cast<const float*>(p.b.data);
  for (Index i = 0; i < p.m * p.n; ++i) {
    float sum = 0;
    for (Index k = 0; k < p.k; ++k) sum += a[i / p.n * p.k + k] * b[i % p.n * p.k + k];
    static_cast<float*>(p.d.data)[transposed ? i % p.n * p.m + i / p.n : i] = sum * (1 + noise);
  }
}

const char* run(const gc_problem* problem, const gc_call* call) {
  const std::string what = problem->m >= 3 ? misbehaviour() : "";
  static int calls = 0;
  ++calls;
  if (what == "abort") std::abort();
  if (what == "exit") _exit(0);
  if (what == "error") return "<b>bad</b> & \x01\xFF";
  while (what == "hang") pause();
  if (what == "prints") std::puts("noise from the kernel");
  if (what == "unwritten") return nullptr;
  const bool wobbles =
      (what == "nondeterministic" && calls % 2 == 0) || (what == "batch-dependent" && problem->m > 4);
  multiply(*problem, what == "transposed", wobbles ? 0x1p-23F : 0);
  if (what == "zeros") std::memset(problem->d.data, 0, problem->m * problem->n * sizeof(float));
  if (what == "past-end") static_cast<float*>(problem->d.data)[problem->m * problem->n] = 1;
  if (what == "before-start") static_cast<float*>(problem->d.data)[-1] = 1;
  if (what == "past-workspace") static_cast<char*>(call->workspace)[call->workspace_bytes] = 1;
  if (what == "edits-input") static_cast<float*>(problem->b.data)[0] += 1;
  return nullptr;
}

const char* plan(const gc_problem* problem, gc_plan* plan, const void* /*context*/) {
  if (problem->m >= 3 && misbehaviour() == "plan-aborts") std::abort();
  plan->workspace_bytes = 10000;
  plan->promises = GC_DETERMINISTIC | GC_BATCH_INVARIANT;
  return nullptr;
}

}  // namespace
}  // namespace gemmcheck

const char* gemmcheck_backend(const char* argument, gc_backend* backend) {
  using namespace gemmcheck;
  misbehaviour() = argument;
  const char* const takes =
      misbehaviour() == "narrow" ? "a=f32 m=128..65536:128 n=128..65536:128 k=64..65536:64" : "a=f32";
  static const gc_algorithm algorithm{.name = "loop", .plan = plan, .run = run, .takes = takes};
  return offer(backend, "test", "host", {&algorithm, 1});
}
