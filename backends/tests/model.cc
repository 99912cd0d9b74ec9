// model.so:ARITH computes as that arithmetic's model does. It declares the arithmetic without its order and
// its split, so that the bounds have to cover both.
#include <string>

#include "harness/judge.h"
#include "reference/words.h"

namespace gemmcheck {
namespace {

std::string& model_text() {
  static std::string text;
  return text;
}

const char* plan(const gc_problem* problem, gc_plan* plan, const void* /*context*/) try {
  static std::string declared;
  const bool has_narrow_parts = parse_model(*problem, model_text()).partials.has_value();
  declared = has_narrow_parts ? model_text() : model_text().substr(0, model_text().find(" split="));
  plan->arithmetic = declared.c_str();
  return is_integer(dtype_of(problem->a)) || problem->a.dtype == GC_F64 ? "is for narrow floats" : nullptr;
} catch (const InputError&) {
  return "has no model for these dtypes";
}

const char* run(const gc_problem* problem, const gc_call* /*call*/) {
  compute_model(*problem, parse_model(*problem, model_text()), false);
  return nullptr;
}

constexpr std::array algorithms{gc_algorithm{"model", GC_GEMM, GC_ALL_FEATURES, plan, run}};

}  // namespace
}  // namespace gemmcheck

const char* gemmcheck_backend(const char* argument, gc_backend* backend) {
  gemmcheck::model_text() = argument;
  return gemmcheck::offer(backend, "test", "host", gemmcheck::algorithms);
}
