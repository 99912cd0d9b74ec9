#include <algorithm>

#include "backends/cpu/kernels.h"

namespace gemmcheck::cpu {
namespace {

template <class Visit>
void for_each_element(const Layout& layout, const Visit& visit) {
  for (Index matrix = 0; matrix < layout.batch; ++matrix) {
    for (Index row = 0; row < layout.rows; ++row) {
      for (Index col = 0; col < layout.cols; ++col) visit(matrix, row, col);
    }
  }
}

float power_at_or_above(float value) {
  return static_cast<float>(std::exp2(std::ceil(std::log2(double{value}))));
}

// How one block is stored and cast: x * multiplier / divisor.
struct Factors {
  float scale;
  float multiplier;
  float divisor;
};

Factors factors_for(const gc_problem& problem, float amax) {
  const auto top = static_cast<float>(largest(dtype_of(problem.q)));
  const auto adjusted = [&](float scale) {
    return problem.power_of_two != 0 ? power_at_or_above(scale) : scale;
  };
  if (problem.recipe == GC_PADDLE) {
    float multiplier = amax == 0 || std::isinf(amax) ? 1 : top / amax;
    if (std::isinf(multiplier)) multiplier = static_cast<float>(largest(Dtype::bf16));
    if (problem.power_of_two != 0) multiplier = std::ldexp(1.0F, std::ilogb(multiplier));
    return {1 / multiplier, multiplier, 1};
  }
  if (problem.recipe == GC_MX_FLOOR || problem.recipe == GC_MX_CEIL) {
    const double exponent = problem.recipe == GC_MX_FLOOR ? std::logb(amax) - std::logb(top)
                                                          : std::ceil(std::log2(double{amax} / top));
    const auto scale = static_cast<float>(std::exp2(std::clamp(exponent, -127.0, 127.0)));
    return {scale, 1, scale};
  }
  if (problem.recipe == GC_NVFP4) {
    const float wanted = adjusted(amax / top / problem.global_scale);
    const auto scale = static_cast<float>(
        round_to(dtype_of(problem.scale.factors), wanted, {.overflow = Overflow::saturate}));
    return scale == 0 ? Factors{0, 0, 1} : Factors{scale, 1, scale * problem.global_scale};
  }
  if (problem.recipe == GC_VLLM) return {adjusted(amax / top), 1, adjusted(amax / top)};
  const float scale = adjusted(amax * (1 / top));
  return {scale, problem.recipe == GC_SGLANG && problem.power_of_two == 0 ? top / amax : 1 / scale, 1};
}

void quantize_blocks(const gc_problem& problem, const Tensor& x, const Tensor& q, const Scale& scale) {
  for_each_element(scale.factors.layout, [&](Index matrix, Index block_row, Index block_col) {
    const Index top = block_row * scale.block_rows;
    const Index left = block_col * scale.block_cols;
    const Layout block{.batch = 1,
                       .rows = std::min(scale.block_rows, x.layout.rows - top),
                       .cols = std::min(scale.block_cols, x.layout.cols - left)};
    const auto at = [&](Index row, Index col) {
      return static_cast<float>(x.value(matrix, top + row, left + col));
    };
    float amax = problem.epsilon;
    for_each_element(block, [&](Index /*matrix*/, Index row, Index col) {
      amax = std::fmax(amax, std::abs(at(row, col)));
    });
    const Factors factors = factors_for(problem, amax);
    scale.factors.set_value(matrix, block_row, block_col, factors.scale, usual_cast(scale.factors.dtype));
    for_each_element(block, [&](Index /*matrix*/, Index row, Index col) {
      q.set_value(matrix, top + row, left + col, at(row, col) * factors.multiplier / factors.divisor,
                  {.overflow = Overflow::saturate});
    });
  });
}

}  // namespace

void quantize(const gc_problem& problem) {
  quantize_blocks(problem, view_of(problem.x), view_of(problem.q), view_of(problem.scale));
  if (problem.q_transposed.batch == 0) return;
  quantize_blocks(problem, view_of(problem.x).transposed(), view_of(problem.q_transposed),
                  view_of(problem.scale_transposed));
}

void convert(const gc_problem& problem) {
  const Tensor x = view_of(problem.x);
  const Tensor q = view_of(problem.q);
  for_each_element(x.layout, [&](Index matrix, Index row, Index col) {
    q.set_value(matrix, row, col, x.value(matrix, row, col), cast_of(problem));
  });
}

void fill(const gc_problem& problem) {
  const Tensor d = view_of(problem.d);
  for_each_element(d.layout, [&](Index matrix, Index row, Index col) {
    d.set_value(matrix, row, col, problem.value, usual_cast(d.dtype));
  });
}

}  // namespace gemmcheck::cpu
