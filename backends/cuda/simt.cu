// simt: every product that a case can describe, one thread to an output, in order of k.
#include "backends/cuda/any_tensor.cuh"

namespace gemmcheck::cuda {
namespace {

struct ScaledOperand {
  ScaledOperand(const gc_tensor& tensor, const gc_scale& scale, std::int32_t zero, double global)
      : values(tensor),
        factors(scale.factors),
        block_rows(scale.block_rows),
        block_cols(scale.factors.batch > 0 ? scale.block_cols : GC_WHOLE_AXIS),
        zero_point(zero),
        global_scale(global) {}

  __device__ double at(Index matrix, Index row, Index k) const {
    return values.load(matrix, row, k) - zero_point;
  }
  __device__ double scale(Index matrix, Index row, Index k) const {
    return factors.layout().batch > 0 ? factors.load(matrix, row / block_rows, k / block_cols) : 1;
  }

  AnyTensor values;
  AnyTensor factors;
  Index block_rows;
  Index block_cols;
  double zero_point;
  double global_scale;
};

struct Product {
  explicit Product(const gc_problem& given)
      : a(given.a, given.a_scale, given.a_zero_point, given.a_global_scale),
        b(given.b, given.b_scale, given.b_zero_point, given.b_global_scale),
        c(given.c),
        bias(given.bias),
        d(given.d, cast_of(given)),
        problem(given),
        scales_each_block(ends_chains(a.block_cols, given.k) || ends_chains(b.block_cols, given.k)) {}

  ScaledOperand a;
  ScaledOperand b;
  AnyTensor c;
  AnyTensor bias;
  AnyTensor d;
  gc_problem problem;
  bool scales_each_block;
};

// Where an output's terms are. `b_matrix` is negative for a row in no group.
struct Terms {
  Index a_matrix;
  Index b_matrix;
  Index begin;
  Index end;
};

__device__ Terms terms_of(const gc_problem& problem, Index matrix, Index row) {
  const auto* const table = static_cast<const std::int32_t*>(problem.groups.data);
  Terms terms{matrix, matrix, 0, problem.k};
  if (problem.grouping == GC_K_OFFSETS) terms = {0, 0, table[matrix], table[matrix + 1]};
  if (problem.grouping == GC_M_INDICES) terms.b_matrix = table[row];
  if (problem.grouping == GC_M_COUNTS && row >= table[matrix]) terms.b_matrix = -1;
  if (problem.grouping == GC_M_OFFSETS) {
    terms.b_matrix = -1;
    for (Index group = 0; group < problem.batch; ++group) {
      if (row >= table[group] && row < table[group + 1]) terms.b_matrix = group;
    }
  }
  if (problem.alpha == 0) terms.end = terms.begin;
  return terms;
}

// `Chain` sums one block of k, and `Real` the blocks.
template <class Chain, class Real>
__device__ double real_output(const Product& p, const Finish<Real>& finish, const Terms& terms, Index matrix,
                              Index row, Index col) {
  Real total = 0;
  Real scales = 1;
  for (Index k = terms.begin; k < terms.end;) {
    const Index end = min(terms.end, min(round_up(k + 1, p.a.block_cols), round_up(k + 1, p.b.block_cols)));
    scales = static_cast<Real>(p.a.scale(terms.a_matrix, row, k)) *
             static_cast<Real>(p.b.scale(terms.b_matrix, col, k));
    Chain chain = 0;
    for (; k < end; ++k)
      chain = fma(static_cast<Chain>(p.a.at(terms.a_matrix, row, k)),
                  static_cast<Chain>(p.b.at(terms.b_matrix, col, k)), chain);
    total = fma(static_cast<Real>(chain), p.scales_each_block ? scales : 1, total);
  }
  const Real factor = (p.scales_each_block ? 1 : scales) * static_cast<Real>(p.a.global_scale) *
                      static_cast<Real>(p.b.global_scale) * static_cast<Real>(p.problem.alpha);
  return finish(factor, total, p.c, p.bias, matrix, row, col);
}

__device__ double integer_output(const Product& p, const Terms& terms, Index matrix, Index row, Index col) {
  const gc_problem& problem = p.problem;
  const auto word = [](double value) { return static_cast<std::uint32_t>(static_cast<std::int32_t>(value)); };
  std::uint32_t sum = 0;
  for (Index k = terms.begin; k < terms.end; ++k)
    sum += word(p.a.at(terms.a_matrix, row, k)) * word(p.b.at(terms.b_matrix, col, k));
  const double c = problem.beta != 0 ? p.c.load(matrix, row, col) : 0;
  const double bias = problem.bias.batch > 0 ? p.bias.load(0, 0, col) : 0;
  const bool relu = problem.activation == GC_RELU;
  if (problem.d.dtype == GC_I32) {
    const auto total =
        static_cast<std::int32_t>(word(problem.alpha) * sum + word(problem.beta) * word(c) + word(bias));
    return relu ? max(total, 0) : total;
  }
  const auto single = [](double value) { return static_cast<float>(value); };
  const float scales = terms.begin == terms.end ? 1
                                                : single(p.a.scale(terms.a_matrix, row, 0)) *
                                                      single(p.b.scale(terms.b_matrix, col, 0));
  const float multiplier =
      scales * single(p.a.global_scale) * single(p.b.global_scale) * single(problem.alpha);
  const auto total = static_cast<std::int32_t>(sum + (p.bias.is_integer() ? word(bias) : 0));
  float value =
      single(total) * multiplier + single(problem.beta) * single(c) + single(p.bias.is_integer() ? 0 : bias);
  value = (relu && value < 0 ? 0 : value) * single(problem.d_scale);
  return (isnan(value) ? 0 : (problem.rounding == GC_TOWARD_ZERO ? truncf(value) : rintf(value))) +
         static_cast<double>(problem.d_zero_point);
}

template <class Chain, class Real>
__global__ void multiply(const __grid_constant__ Product p, Finish<Real> finish) {
  for_my_elements(p.d.layout(), [&](Index matrix, Index row, Index col) {
    const Terms terms = terms_of(p.problem, matrix, row);
    if (terms.b_matrix < 0) return;
    p.d.store(matrix, row, col,
              p.d.is_integer() ? integer_output(p, terms, matrix, row, col)
                               : real_output<Chain>(p, finish, terms, matrix, row, col));
  });
  if (p.problem.carried_scale.batch > 0 && blockIdx.x + threadIdx.x == 0) {
    *static_cast<float*>(p.problem.carried_scale.data) =
        static_cast<float>(p.a.global_scale * p.b.global_scale);
  }
}

bool has_integer_inputs(const gc_problem& problem) {
  return is_integer(dtype_of(problem.a)) && is_integer(dtype_of(problem.b));
}

const char* plan(const gc_problem* problem, gc_plan* plan, const void* /*context*/) {
  plan->arithmetic = has_integer_inputs(*problem) ? "exact" : "ieee ordered";
  plan->promises = usual_promises | GC_BATCH_INVARIANT;
  return nullptr;
}

template <class Chain, class Real>
void launch(const gc_problem& problem, const gc_call& call) {
  multiply<Chain, Real><<<blocks_for(view_of(problem.d).layout.count()), plain_block, 0, stream_of(call)>>>(
      Product(problem), Finish<Real>(problem));
}

const char* run(const gc_problem* problem, const gc_call* call) {
  if (problem->a.dtype == GC_F64 || problem->b.dtype == GC_F64) {
    launch<double, double>(*problem, *call);
  } else if (has_integer_inputs(*problem)) {
    launch<double, float>(*problem, *call);
  } else {
    launch<float, float>(*problem, *call);
  }
  return launch_error();
}

}  // namespace

gc_algorithm simt_algorithm() { return {"simt", GC_GEMM, GC_ALL_FEATURES, plan, run}; }

}  // namespace gemmcheck::cuda
