#include "reference/replay.h"

#include <utility>

#include "reference/tensor_core.h"

namespace gemmcheck {
namespace {

// A running sum in one dtype that knows how far it has been from the exact sum.
class TrackedSum {
 public:
  explicit TrackedSum(Dtype dtype) : dtype_(dtype) {}

  void add(double term) {
    const double wide = sum_ + term;
    double next = wide;
    if (dtype_ != Dtype::f64) next = dtype_ == Dtype::f32 ? static_cast<float>(wide) : round_to(dtype_, wide);
    error_ += (next - wide) - addition_error(sum_, term, wide);
    sum_ = next;
    drift_ = std::max(drift_, std::abs(error_));
    peak_ = std::max({peak_, std::abs(wide), std::abs(term)});
  }

  [[nodiscard]] double sum() const { return sum_; }
  [[nodiscard]] double peak() const { return peak_; }

  [[nodiscard]] double bound() const {
    return std::isfinite(sum_) ? noise_drifts * drift_ + noise_roundoffs * roundoff(dtype_) * peak_
                               : infinity;
  }

 private:
  Dtype dtype_;
  double sum_ = 0;
  double error_ = 0;
  double drift_ = 0;
  double peak_ = 0;
};

double factor_at(const ElementTerms& terms, Index k) {
  return terms.alpha * terms.a_scale[k] * terms.b_scale[k];
}

// Forwards from `first`, backwards, and with each sign first, which gives the largest partial sums of any
// order.
double bound_in_any_order(Dtype dtype, std::span<const double> values, double first) {
  std::array<TrackedSum, 3> sums{TrackedSum(dtype), TrackedSum(dtype), TrackedSum(dtype)};
  auto& [forwards, backwards, by_sign] = sums;
  forwards.add(first);
  by_sign.add(first);
  for (std::size_t i = 0; i < values.size(); ++i) {
    forwards.add(values[i]);
    backwards.add(values[values.size() - 1 - i]);
    by_sign.add((values[i] < 0) == (first < 0) ? values[i] : 0);
  }
  backwards.add(first);
  for (const double value : values) by_sign.add((value < 0) == (first < 0) ? 0 : value);
  return std::max({forwards.bound(), backwards.bound(), by_sign.bound()});
}

// Equal terms in a row all round the same way, and which way can hang on one last bit that no replay is sure
// to share with the kernel. So each of them is charged its worst case.
double repetition_bound(Dtype dtype, std::span<const double> values, double first) {
  double magnitude = std::abs(first);
  double charged = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    magnitude += std::abs(values[i]);
    if (i >= 3 && values[i] != 0 && std::equal(&values[i - 3], &values[i], &values[i - 2]))
      charged += magnitude;
  }
  return charged * roundoff(dtype);
}

// Whether roundings pile up or cancel depends on the terms' last bits, and so on where the factors are
// applied.
double ieee_bound(const Arithmetic& arithmetic, const ElementTerms& terms) {
  const Index depth = std::ssize(terms.a);
  const double addend = terms.c + terms.bias;
  thread_local std::vector<double> values;
  values.resize(terms.a.size());
  bool has_factors = false;
  for (Index k = 0; k < depth; ++k) {
    values[k] = factor_at(terms, k) * terms.a[k] * terms.b[k];
    has_factors = has_factors || factor_at(terms, k) != 1;
  }
  const double on_operands = std::max(bound_in_any_order(arithmetic.accumulator, values, addend),
                                      repetition_bound(arithmetic.accumulator, values, addend));
  if (!has_factors && addend == 0) return on_operands;

  // Each run with one scale is summed bare, then scaled.
  double of_runs = 0;
  std::vector<double> run_sums;
  for (Index begin = 0, end = 0; begin < depth; begin = end) {
    const double factor = factor_at(terms, begin);
    double sum = 0;
    for (; end < depth && factor_at(terms, end) == factor; ++end)
      sum += values[end] = terms.a[end] * terms.b[end];
    of_runs += std::abs(factor) *
               bound_in_any_order(arithmetic.accumulator, std::span(values).subspan(begin, end - begin), 0);
    run_sums.push_back(factor * sum);
  }
  return std::max(on_operands, of_runs + bound_in_any_order(arithmetic.total_type(), run_sums, addend));
}

// Going forwards, c starts the first chain unless chains are promoted; going backwards it comes last.
double tensor_core_bound(const Arithmetic& arithmetic, const ElementTerms& terms, bool backwards) {
  const Index depth = std::ssize(terms.a);
  const auto at = [&](Index i) { return backwards ? depth - 1 - i : i; };
  const auto least_of = [&](Dtype dtype) { return least_normal(arithmetic.seen_as(dtype)); };
  const double a_least = least_of(terms.a_dtype);
  const double b_least = least_of(terms.b_dtype);
  const Index restart = arithmetic.promote > 0 ? arithmetic.promote : depth;
  const bool c_starts_chain = !backwards && arithmetic.promote == 0 && depth > 0 && factor_at(terms, 0) != 0;

  TrackedSum total(arithmetic.total_type());
  if (!backwards && !c_starts_chain) total.add(terms.c);
  double chain = c_starts_chain ? terms.c / factor_at(terms, 0) : 0;
  double error = 0;
  double drift = 0;
  double peak = 0;

  // Truncation pulls toward zero, so a chain's errors cancel only as its sign happens to change. Another
  // order of k need not be so lucky: count each chain's errors by magnitude, and add chains as independent
  // noise.
  double chain_error = 0;
  double chain_errors_squared = 0;
  std::array<Term, 128> step{};
  for (Index i = 0; i < depth;) {
    const double factor = factor_at(terms, at(i));
    const auto continues = [&] {
      return i < depth && at(i) / restart == at(i - 1) / restart && factor_at(terms, at(i)) == factor;
    };
    Index count = 0;
    double exact = chain;
    do {
      const double a = terms.a[at(i)];
      const double b = terms.b[at(i)];
      step[count] = {a * b, weight_of(a, a_least) * weight_of(b, b_least)};
      exact += a * b;
      peak = std::max(peak, std::max(std::abs(a * b), step[count].weight) * std::abs(factor));
      ++i;
    } while (++count < arithmetic.step && continues());
    peak = std::max(peak, std::abs(chain * factor));
    chain = tensor_core_step(arithmetic, std::span(step).first(count), chain);
    peak = std::max(peak, std::abs(chain * factor));
    error += (chain - exact) * factor;
    chain_error += std::abs((chain - exact) * factor);
    drift = std::max(drift, std::abs(error));
    if (continues()) continue;
    total.add(std::exchange(chain, 0) * factor);
    chain_errors_squared += chain_error * chain_error;
    chain_error = 0;
  }
  if (backwards) total.add(terms.c);
  total.add(terms.bias);

  const double step_roundoff = std::max(power_of_two(-std::min(arithmetic.align, arithmetic.keep)), 0x1p-24);
  return noise_drifts * std::max(drift, std::sqrt(chain_errors_squared)) +
         noise_roundoffs * step_roundoff * peak + total.bound();
}

// What declared narrow operands, narrow partial sums and an early rounding add.
double narrowing_bound(const Arithmetic& arithmetic, const ElementTerms& terms) {
  if (!arithmetic.operands && !arithmetic.partials && !arithmetic.round_before_c) return 0;
  const Index depth = std::ssize(terms.a);
  TrackedSum running(Dtype::f64);
  std::array<double, 2> errors{};
  double drift = 0;
  double largest_term = 0;
  for (Index k = 0; k < depth; ++k) {
    const double a = terms.a[k] * terms.a_scale[k];
    const double b = terms.b[k] * terms.b_scale[k];
    running.add(terms.alpha * a * b);
    largest_term = std::max(largest_term, std::abs(terms.alpha * a * b));
    if (!arithmetic.operands) continue;

    // Libraries differ on whether they round or truncate.
    for (const Rounding rounding : {Rounding::nearest_even, Rounding::toward_zero}) {
      double& error = errors[static_cast<std::size_t>(rounding)];
      error += round_to(*arithmetic.operands, a, {rounding}) * round_to(*arithmetic.operands, b, {rounding}) -
               a * b;
      drift = std::max(drift, std::abs(terms.alpha * error));
    }
  }
  double bound =
      arithmetic.operands ? noise_drifts * (drift + roundoff(*arithmetic.operands) * largest_term) : 0;
  const double peak = running.peak() + std::abs(terms.c) + std::abs(terms.bias);
  if (arithmetic.partials)
    bound +=
        4 * static_cast<double>(ceil_div(depth, arithmetic.split)) * roundoff(*arithmetic.partials) * peak;
  if (arithmetic.round_before_c)
    bound +=
        2 * roundoff(terms.d_dtype) * (std::abs(running.sum()) + std::abs(terms.c) + std::abs(terms.bias)) +
        std::max(0.0, std::abs(running.sum()) - largest(terms.d_dtype));
  return bound;
}

// A kernel may flush any of the subnormal operands, or none.
double flush_bound(const ElementTerms& terms) {
  const double a_least = least_normal(terms.a_dtype);
  const double b_least = least_normal(terms.b_dtype);
  double bound = 0;
  for (Index k = 0; k < std::ssize(terms.a); ++k) {
    if (std::abs(terms.a[k]) < a_least || std::abs(terms.b[k]) < b_least)
      bound += std::abs(factor_at(terms, k) * terms.a[k] * terms.b[k]);
  }
  return bound;
}

}  // namespace

double noise_bound(const Arithmetic& arithmetic, const ElementTerms& terms) {
  if (arithmetic.exact_integers) return infinity;
  double bound = 0;
  if (arithmetic.is_tensor_core()) {
    bound = tensor_core_bound(arithmetic, terms, false);
    const double backwards = tensor_core_bound(arithmetic, terms, true);
    bound = std::isnan(backwards) ? infinity : std::max(bound, backwards);
  } else {
    bound = ieee_bound(arithmetic, terms);
  }
  bound += narrowing_bound(arithmetic, terms) + (arithmetic.flush ? flush_bound(terms) : 0);
  return std::isnan(bound) ? infinity : bound;
}

}  // namespace gemmcheck
