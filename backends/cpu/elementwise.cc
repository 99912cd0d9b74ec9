#include <algorithm>

#include "backends/cpu/kernels.h"
#include "backends/recipes.h"

namespace gemmcheck::cpu {
namespace {

Factors factors_for(const gc_problem& problem, float amax) {
  const RecipeChoice choice(problem);
  const float top = choice.top;
  if (problem.recipe == GC_MX_FLOOR || problem.recipe == GC_MX_CEIL) {
    const double exponent = problem.recipe == GC_MX_FLOOR ? std::logb(amax) - std::logb(top)
                                                          : std::ceil(std::log2(double{amax} / top));
    const auto scale = static_cast<float>(std::exp2(std::clamp(exponent, -127.0, 127.0)));
    return {scale, 1, scale};
  }
  if (problem.recipe == GC_NVFP4) {
    const float wanted = choice.adjusted(amax / top / problem.global_scale);
    const auto scale = static_cast<float>(
        round_to(dtype_of(problem.scale.factors), wanted, {.overflow = Overflow::saturate}));
    return scale == 0 ? Factors{0, 0, 1} : Factors{scale, 1, scale * problem.global_scale};
  }
  return float_scale_factors(choice, amax);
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
