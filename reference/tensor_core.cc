#include "reference/tensor_core.h"

namespace gemmcheck {

double tensor_core_step(const Arithmetic& arithmetic, std::span<const Term> terms, double accumulator) {
  const Format& format = format_of(arithmetic.accumulator);
  const double least = power_of_two(format.least_normal_exponent());
  double heaviest = std::max(power_of_two(arithmetic.floor), weight_of(accumulator, least));
  double plain_sum = accumulator;
  for (const Term& term : terms) {
    heaviest = std::max(heaviest, term.weight);
    plain_sum += term.value;
  }
  if (!std::isfinite(plain_sum)) return plain_sum;

  // Converting to an integer cuts toward zero.
  const double units_per_one = power_of_two(arithmetic.align - exponent_of(heaviest));
  auto units = static_cast<std::int64_t>(accumulator * units_per_one);
  for (const Term& term : terms) units += static_cast<std::int64_t>(term.value * units_per_one);
  const double sum = static_cast<double>(units) / units_per_one;

  const double last_place = std::max(leading_bit(sum), least) * power_of_two(-arithmetic.keep);
  const double places = arithmetic.round == Rounding::toward_zero ? std::trunc(sum / last_place)
                                                                  : std::nearbyint(sum / last_place);
  const double result = places * last_place + 0.0;
  return std::abs(result) >= power_of_two(format.bias + 1) ? std::copysign(infinity, result) : result;
}

}  // namespace gemmcheck
