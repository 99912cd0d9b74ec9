#include "reference/replay.h"

#include <utility>

#include "reference/parallel.h"
#include "reference/scratch.h"
#include "reference/tensor_core.h"

namespace gemmcheck {
namespace {

// A running sum in one dtype that knows how far it has been from the exact sum.
class TrackedSum {
 public:
  explicit TrackedSum(Dtype dtype) : dtype_(dtype) {}

  void add(double term) {
    add(term, [this](double wide) { return round_to(dtype_, wide); });
  }

  // For long loops, which pass a faster way to round to the dtype.
  template <class Round>
  [[gnu::always_inline]] void add(double term, const Round& round) {
    const double wide = sum_ + term;
    const double next = round(wide);
    error_ += (next - wide) - addition_error(sum_, term, wide);
    sum_ = next;
    drift_ = greater(drift_, std::abs(error_));
    peak_ = greater(peak_, greater(std::abs(wide), std::abs(term)));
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

// Steps of k whose products are all multiplied by one factor.
struct FactorRun {
  Index begin;
  Index end;
  double factor;
};

std::vector<FactorRun> factor_runs(const ElementTerms& terms) {
  std::vector<FactorRun> runs;
  for (const ScaledRun& run : terms.runs) {
    const double factor = terms.alpha * run.a_scale * run.b_scale;
    if (runs.empty() || runs.back().factor != factor) runs.push_back({run.begin, run.begin, factor});
    runs.back().end = run.end;
  }
  return runs;
}

// Forwards from `first`, backwards, and with each sign first, which gives the largest partial sums of any
// order.
double bound_in_any_order(Dtype dtype, std::span<const double> values, double first) {
  // Signs are too random to branch on.
  const double sign = first < 0 ? -1 : 1;
  const auto if_of_sign = [](double value, double wanted) {
    return std::bit_cast<double>(bits_of(value) & ~((bits_of(value) ^ bits_of(wanted)) >> 63));
  };
  const auto bound_with = [&](const auto& round) {
    TrackedSum forwards(dtype);
    TrackedSum backwards(dtype);
    TrackedSum by_sign(dtype);
    forwards.add(first, round);
    by_sign.add(first, round);
    for (const double value : values) {
      forwards.add(value, round);
      by_sign.add(if_of_sign(value, sign), round);
    }
    for (std::size_t i = 0; i < values.size(); ++i) {
      backwards.add(values[values.size() - 1 - i], round);
      by_sign.add(if_of_sign(values[i], -sign), round);
    }
    backwards.add(first, round);
    return std::max({forwards.bound(), backwards.bound(), by_sign.bound()});
  };
  if (dtype == Dtype::f64) return bound_with([](double wide) { return wide; });
  if (dtype == Dtype::f32) return bound_with([](double wide) -> double { return static_cast<float>(wide); });
  return bound_with([dtype](double wide) { return round_to(dtype, wide); });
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
double ieee_bound(const Arithmetic& arithmetic, const ElementTerms& terms, std::span<const FactorRun> runs) {
  const double addend = terms.c + terms.bias;
  thread_local Scratch<double> scratch;
  const std::span values(scratch.resize(std::ssize(terms.a)), terms.a.size());
  bool has_factors = false;
  for (const auto [begin, end, factor] : runs) {
    for (Index k = begin; k < end; ++k) values[k] = factor * terms.a[k] * terms.b[k];
    has_factors = has_factors || factor != 1;
  }
  const double on_operands = std::max(bound_in_any_order(arithmetic.accumulator, values, addend),
                                      repetition_bound(arithmetic.accumulator, values, addend));
  if (!has_factors && addend == 0) return on_operands;

  // Each run with one scale is summed bare, then scaled.
  double of_runs = 0;
  std::vector<double> run_sums;
  for (const auto [begin, end, factor] : runs) {
    double sum = 0;
    for (Index k = begin; k < end; ++k) sum += values[k] = terms.a[k] * terms.b[k];
    of_runs +=
        std::abs(factor) * bound_in_any_order(arithmetic.accumulator, values.subspan(begin, end - begin), 0);
    run_sums.push_back(factor * sum);
  }
  return std::max(on_operands, of_runs + bound_in_any_order(arithmetic.total_type(), run_sums, addend));
}

// One pass of a tensor core over an element's terms. Going forwards, c starts the first chain unless chains
// are promoted; going backwards it comes last.
class TensorCorePass {
 public:
  TensorCorePass(const Arithmetic& arithmetic, const ElementTerms& terms, std::span<const Term> products,
                 std::span<const FactorRun> chains, bool backwards)
      : arithmetic_(arithmetic),
        step_(arithmetic),
        products_(products),
        chains_(chains),
        backwards_(backwards),
        total_(arithmetic.total_type()) {
    const bool c_starts_chain =
        !backwards && arithmetic.promote == 0 && !chains.empty() && chains[0].factor != 0;
    if (c_starts_chain) chain_ = terms.c / chains[0].factor;
    if (!backwards && !c_starts_chain) total_.add(terms.c);
    last_addends_ = {backwards ? terms.c : 0, terms.bias};
  }

  [[nodiscard]] bool is_done() const { return chains_.empty(); }

  void take_step() {
    const auto [begin, end, factor] = backwards_ ? chains_.back() : chains_.front();
    const Index count = std::min(arithmetic_.step, end - begin - taken_);
    const std::span<const Term> terms =
        products_.subspan(backwards_ ? end - taken_ - count : begin + taken_, count);
    double sum = 0;
    double largest_term = 0;
    for (const Term& term : terms) {
      sum += term.value;
      largest_term = greater(largest_term, greater(std::abs(term.value), term.weight));
    }
    const double before = std::exchange(chain_, step_(terms, chain_));
    const double error = (chain_ - (before + sum)) * factor;
    peak_ =
        greater(peak_, std::abs(factor) * greater(largest_term, greater(std::abs(before), std::abs(chain_))));
    error_ += error;
    chain_error_ += std::abs(error);
    drift_ = greater(drift_, std::abs(error_));
    taken_ += count;
    if (taken_ < end - begin) return;
    total_.add(std::exchange(chain_, 0) * factor);
    chain_errors_squared_ += chain_error_ * chain_error_;
    chain_error_ = 0;
    taken_ = 0;
    chains_ = chains_.subspan(backwards_ ? 0 : 1, chains_.size() - 1);
  }

  [[nodiscard]] double bound() const {
    TrackedSum total = total_;
    for (const double addend : last_addends_) total.add(addend);
    const double step_roundoff =
        std::max(power_of_two(-std::min(arithmetic_.align, arithmetic_.keep)), 0x1p-24);
    const double bound = noise_drifts * std::max(drift_, std::sqrt(chain_errors_squared_)) +
                         noise_roundoffs * step_roundoff * peak_ + total.bound();
    return std::isnan(bound) ? infinity : bound;
  }

 private:
  const Arithmetic& arithmetic_;
  TensorCoreStep step_;
  std::span<const Term> products_;
  std::span<const FactorRun> chains_;  // Those that are left.
  bool backwards_;
  Index taken_ = 0;
  TrackedSum total_;
  std::array<double, 2> last_addends_{};
  double chain_ = 0;
  double error_ = 0;
  double drift_ = 0;
  double peak_ = 0;

  // Truncation pulls toward zero, so a chain's errors cancel only as its sign happens to change. Another
  // order of k need not be so lucky: count each chain's errors by magnitude, and add chains as independent
  // noise.
  double chain_error_ = 0;
  double chain_errors_squared_ = 0;
};

double tensor_core_bound(const Arithmetic& arithmetic, const ElementTerms& terms,
                         std::span<const FactorRun> runs) {
  const double a_least = least_normal(arithmetic.seen_as(terms.a_dtype));
  const double b_least = least_normal(arithmetic.seen_as(terms.b_dtype));
  thread_local Scratch<Term> scratch;
  const std::span products(scratch.resize(std::ssize(terms.a)), terms.a.size());
  for (std::size_t k = 0; k < products.size(); ++k)
    products[k] = {terms.a[k] * terms.b[k], weight_of(terms.a[k], a_least) * weight_of(terms.b[k], b_least)};

  std::vector<FactorRun> chains;
  for (const FactorRun& run : runs) {
    for (Index begin = run.begin; begin < run.end; begin = chains.back().end) {
      const Index promotion = arithmetic.promote > 0 ? round_up(begin + 1, arithmetic.promote) : run.end;
      chains.push_back({begin, std::min(promotion, run.end), run.factor});
    }
  }

  // Each step waits for the one before it, so the two passes take turns. They have equally many steps.
  TensorCorePass forwards(arithmetic, terms, products, chains, false);
  TensorCorePass backwards(arithmetic, terms, products, chains, true);
  while (!forwards.is_done()) {
    forwards.take_step();
    backwards.take_step();
  }
  return std::max(forwards.bound(), backwards.bound());
}

// What declared narrow operands, narrow partial sums and an early rounding add.
double narrowing_bound(const Arithmetic& arithmetic, const ElementTerms& terms) {
  if (!arithmetic.operands && !arithmetic.partials && !arithmetic.round_before_c) return 0;
  const Index depth = std::ssize(terms.a);
  TrackedSum running(Dtype::f64);
  std::array<double, 2> errors{};
  double drift = 0;
  double largest_term = 0;
  const ScaledRun* run = terms.runs.data();
  for (Index k = 0; k < depth; ++k) {
    if (k == run->end) ++run;
    const double a = terms.a[k] * run->a_scale;
    const double b = terms.b[k] * run->b_scale;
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
double flush_bound(const ElementTerms& terms, std::span<const FactorRun> runs) {
  const double a_least = least_normal(terms.a_dtype);
  const double b_least = least_normal(terms.b_dtype);
  double bound = 0;
  for (const auto [begin, end, factor] : runs) {
    for (Index k = begin; k < end; ++k) {
      if (std::abs(terms.a[k]) < a_least || std::abs(terms.b[k]) < b_least)
        bound += std::abs(factor * terms.a[k] * terms.b[k]);
    }
  }
  return bound;
}

}  // namespace

double noise_bound(const Arithmetics& arithmetics, const ElementTerms& terms) {
  const std::vector<FactorRun> runs = factor_runs(terms);
  if (std::ranges::any_of(arithmetics, &Arithmetic::exact_integers)) return infinity;
  std::vector<double> bounds(arithmetics.size());
  parallel_for(std::ssize(bounds), 20.0 * static_cast<double>(bounds.size() * terms.a.size()), [&](Index i) {
    const Arithmetic& arithmetic = arithmetics[i];
    const double bound =
        (arithmetic.is_tensor_core() ? tensor_core_bound : ieee_bound)(arithmetic, terms, runs) +
        narrowing_bound(arithmetic, terms) + (arithmetic.flush ? flush_bound(terms, runs) : 0);
    bounds[i] = std::isnan(bound) ? infinity : bound;
  });
  return std::ranges::max(bounds);
}

}  // namespace gemmcheck
