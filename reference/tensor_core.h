// One tensor-core step on one output, as plainly as it can be written. model.h has the fast form.
#pragma once

#include <algorithm>
#include <span>

#include "reference/arithmetic.h"
#include "reference/bits.h"

namespace gemmcheck {

struct Term {
  double value;

  // 2 to the sum of the operands' exponents: products are not renormalised. Zero for a zero product.
  double weight;
};

// 2 to the exponent that a tensor core sees in a value whose format has this least normal number.
template <class Real>
Real weight_of(Real value, Real least_normal) {
  const Real weight = std::max(leading_bit(value), least_normal);
  return value == 0 || weight == std::numeric_limits<Real>::infinity() ? 0 : weight;
}

double tensor_core_step(const Arithmetic& arithmetic, std::span<const Term> terms, double accumulator);

}  // namespace gemmcheck
