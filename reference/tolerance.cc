#include "reference/tolerance.h"

#include <algorithm>

#include "reference/model.h"
#include "reference/recompute.h"
#include "reference/replay.h"

namespace gemmcheck {
namespace {

double capacity_of(Dtype dtype) { return 1 / roundoff(dtype); }

// How many quanta a value spans: its significand as an odd integer.
double odd_part(double value) { return value == 0 ? 1 : std::abs(value) / quantum_of(value); }

// Roundings outside the sum over k.
int epilogue_roundings(const Gemm& gemm, const Arithmetic& arithmetic) {
  int count = arithmetic.accumulator == arithmetic.total_type() ? 0 : 2;
  for (const double factor : {gemm.alpha, gemm.a.global_scale, gemm.b.global_scale, gemm.d_scale})
    count += factor != 1 ? 1 : 0;
  for (const bool present : {gemm.a.scale.present(), gemm.b.scale.present(), gemm.bias.present()})
    count += present ? 1 : 0;
  return count + (gemm.reads_c() ? 2 : 0);
}

bool survives_narrowing(const Profile& operand, const RowProfile& row, Dtype dtype) {
  return !operand.scaled() && row.unscaled_largest <= capacity_of(dtype) * row.unscaled_quantum &&
         row.unscaled_largest <= largest(dtype) && row.unscaled_quantum >= least_positive(dtype);
}

// The most that factors can multiply an error by, in whichever order they are applied.
double amplification(const Product& product) {
  const Gemm& gemm = product.gemm();
  double factor = 1;
  for (const double each : {gemm.alpha, gemm.a.global_scale, gemm.b.global_scale,
                            product.a().worst_row().largest_scale, product.b().worst_row().largest_scale}) {
    factor *= std::max(1.0, std::abs(each));
  }
  return factor;
}

// The least that factors can multiply a quantum by.
double attenuation(const Product& product) {
  const Gemm& gemm = product.gemm();
  double factor = 1;
  for (const double each : {quantum_of(gemm.alpha), quantum_of(gemm.a.global_scale),
                            quantum_of(gemm.b.global_scale), quantum_of(gemm.d_scale),
                            product.a().worst_row().scale_quantum, product.b().worst_row().scale_quantum}) {
    factor *= std::min(1.0, each);
  }
  return factor;
}

bool has_factors(const Gemm& gemm) {
  return gemm.total_alpha() != 1 || gemm.a.scale.present() || gemm.b.scale.present();
}

// The error from values too small for the accumulator, or for the type that operands are narrowed to.
double underflow_error(const Product& product, const Arithmetic& arithmetic) {
  const Gemm& gemm = product.gemm();
  const RowProfile& a = product.a().worst_row();
  const RowProfile& b = product.b().worst_row();
  const auto least = [&](Dtype dtype) {
    return arithmetic.flush ? least_normal(dtype) : least_positive(dtype);
  };
  const auto terms = static_cast<double>(std::min(a.nonzeros, b.nonzeros));
  const double operations = 2 * terms + epilogue_roundings(gemm, arithmetic);

  double lost = least(arithmetic.accumulator);
  if (arithmetic.is_tensor_core()) {
    lost = std::max({lost, least_normal(arithmetic.accumulator) * power_of_two(-arithmetic.keep),
                     power_of_two(arithmetic.floor - arithmetic.align)});
  }
  if (arithmetic.partials) lost = std::max(lost, least(*arithmetic.partials));
  double error = operations * lost;

  // A factor that underflows on one operand, or among the scales, is then multiplied by the rest.
  const double finest = attenuation(product) * std::min({1.0, a.unscaled_quantum, b.unscaled_quantum});
  if (has_factors(gemm) && finest < least(arithmetic.total_type())) {
    error += operations * least(arithmetic.total_type()) * (a.unscaled_largest + b.unscaled_largest);
    if (attenuation(product) < least(arithmetic.total_type()))
      error += operations * least(arithmetic.total_type()) * a.unscaled_largest * b.unscaled_largest;
  }
  for (const auto& [operand, other] : {std::pair{&product.a(), &b}, std::pair{&product.b(), &a}}) {
    const RowProfile& row = operand->worst_row();
    if (arithmetic.operands && row.quantum < least(*arithmetic.operands))
      error += terms * least(*arithmetic.operands) * other->unscaled_largest;
  }
  error *= amplification(product);
  if (arithmetic.flush || arithmetic.round_before_c)
    error += least(gemm.d.dtype) * (1 + 1 / std::abs(gemm.d_scale));
  if (arithmetic.flush && gemm.reads_c()) error += std::abs(gemm.beta) * least(gemm.c.dtype);
  if (arithmetic.flush && gemm.bias.present()) error += least(gemm.bias.dtype);

  // The output scale may be folded into alpha and beta, so that everything underflows sooner.
  return error * std::max(1.0, 1 / std::abs(gemm.d_scale));
}

double flush_error(const Product& product) {
  const auto terms =
      static_cast<double>(std::min(product.a().worst_row().nonzeros, product.b().worst_row().nonzeros));
  const auto lost = [&](const Profile& operand, const Profile& other) {
    const double least = least_normal(operand.dtype());
    return operand.worst_row().unscaled_quantum < least ? terms * least * other.worst_row().unscaled_largest
                                                        : 0;
  };
  return (lost(product.a(), product.b()) + lost(product.b(), product.a())) * amplification(product);
}

bool rounds_early(const Gemm& gemm, const Arithmetic& arithmetic) {
  return arithmetic.round_before_c && (gemm.reads_c() || gemm.bias.present());
}

BoundRule rule_for(const Product& product, const Arithmetics& arithmetics) {
  const Gemm& gemm = product.gemm();
  const Index depth = product.a().depth();
  BoundRule rule{.alpha = std::abs(gemm.total_alpha()),
                 .alpha_quantum = quantum_of(gemm.alpha) * quantum_of(gemm.a.global_scale) *
                                  quantum_of(gemm.b.global_scale),
                 .beta = gemm.reads_c() ? std::abs(gemm.beta) : 0,
                 .beta_quantum = quantum_of(gemm.beta),
                 .total_capacity = infinity,
                 .chain_capacity = infinity,
                 .chain_width = infinity,
                 .overflow = infinity,
                 .reference_error = product.total_error() + 0x1p-53};
  double least_quantum = 0;
  for (const Arithmetic& arithmetic : arithmetics) {
    const Index chain = chain_length(arithmetic, depth, scale_block_of(gemm));
    double chain_capacity = capacity_of(arithmetic.accumulator);
    if (arithmetic.is_tensor_core())
      chain_capacity = power_of_two(std::min(arithmetic.align, arithmetic.keep) + 1);

    // A chain that is never promoted may start from c.
    const bool promotes = arithmetic.promote > 0 || scale_block_of(gemm) > 0;
    double total_capacity = promotes ? capacity_of(arithmetic.total_type()) : chain_capacity;
    const auto passes_through = [&](Dtype dtype) {
      total_capacity = std::min(total_capacity, capacity_of(dtype));
      rule.overflow = std::min(rule.overflow, largest(dtype));
      least_quantum = std::max(least_quantum, least_normal(dtype));
    };
    rule.overflow = std::min(rule.overflow, largest(arithmetic.accumulator));
    least_quantum = std::max(least_quantum, least_normal(arithmetic.accumulator));
    if (arithmetic.partials) passes_through(*arithmetic.partials);
    if (rounds_early(gemm, arithmetic)) passes_through(gemm.d.dtype);
    if (rounds_early(gemm, arithmetic) && gemm.cast.overflow == Overflow::saturate)
      rule.clip = largest(gemm.d.dtype);
    if (arithmetic.flush)
      least_quantum = std::max(
          {least_quantum, least_normal(gemm.d.dtype), gemm.reads_c() ? least_normal(gemm.c.dtype) : 0});

    rule.total_capacity = std::min(rule.total_capacity, total_capacity);
    rule.chain_capacity = std::min({rule.chain_capacity, chain_capacity, total_capacity});
    if (chain_capacity < total_capacity)
      rule.chain_width = std::min(rule.chain_width, chain_capacity / static_cast<double>(chain));
    if (arithmetic.flush) rule.flushed = flush_error(product);
    rule.underflow = std::max(rule.underflow, underflow_error(product, arithmetic));
  }
  rule.total_capacity /= odd_part(gemm.d_scale);
  rule.chain_capacity /= odd_part(gemm.d_scale);
  rule.overflow /= std::max(1.0, std::abs(gemm.d_scale));

  // No quantum that a kernel meets, with any of the factors applied, may underflow.
  rule.least_quantum = least_quantum * amplification(product) / std::min(1.0, quantum_of(gemm.d_scale));
  return rule;
}

// Of the run's products, in four chains of additions that do not wait for each other.
double magnitude_of(const ElementTerms& terms, const ScaledRun& run, double a_lift, double b_lift) {
  const auto term = [&](Index k) { return lifted(terms.a[k], a_lift) * lifted(terms.b[k], b_lift); };
  std::array<double, 4> sums{};
  Index k = run.begin;
  for (; k + 4 <= run.end; k += 4) {
    for (Index i = 0; i < 4; ++i) sums[i] += term(k + i);
  }
  for (; k < run.end; ++k) sums[0] += term(k);
  return (sums[0] + sums[1] + (sums[2] + sums[3])) * std::abs(run.a_scale * run.b_scale);
}

}  // namespace

Tolerance::Tolerance(const Gemm& gemm, const Slice& slice, const Declaration& declaration)
    : declaration_(&declaration),
      product_(gemm, slice,
               std::ranges::any_of(declaration.arithmetics, &Arithmetic::is_tensor_core)
                   ? Product::Subnormals::lifted
                   : Product::Subnormals::as_they_are),
      rule_(rule_for(product_, declaration.arithmetics)),
      a_sides_(sides_of(product_.a(), product_.b())),
      b_sides_(sides_of(product_.b(), product_.a())) {
  if (gemm.alpha == 0 && !declaration.zero_alpha_skips_inputs) mark_unskipped_inputs();

  // With one sign first, an IEEE sum reaches half the magnitude.
  for (const Arithmetic& arithmetic : declaration.arithmetics) {
    if (arithmetic.is_tensor_core()) continue;
    noise_floor_ = std::max(noise_floor_, arithmetic.exact_integers
                                              ? infinity
                                              : noise_roundoffs / 2 * roundoff(arithmetic.accumulator));
  }
}

std::vector<Side> Tolerance::sides_of(const Profile& operand, const Profile& other) const {
  const Gemm& gemm = product_.gemm();
  const Index depth = operand.depth();
  const Index scale_block = scale_block_of(gemm);
  const double factors = amplification(product_) * std::max(1.0, std::abs(gemm.d_scale));
  const double finest_factor = attenuation(product_);
  const double least_total = least_normal(declaration_->arithmetics[0].total_type());
  const double largest_total = largest(declaration_->arithmetics[0].total_type());
  const bool has_scales = operand.scaled() || other.scaled();

  std::vector<Side> sides;
  sides.reserve(static_cast<std::size_t>(operand.rows()));
  double growth = 0;
  for (Index i = 0; i < operand.rows(); ++i) {
    const RowProfile& row = operand.row(i);
    if (i == 0 || row.nonzeros != operand.row(i - 1).nonzeros) {
      growth = 0;
      for (const Arithmetic& arithmetic : declaration_->arithmetics) {
        double epilogue = epilogue_roundings(gemm, arithmetic) * roundoff(arithmetic.accumulator);
        if (rounds_early(gemm, arithmetic)) epilogue += 2 * roundoff(gemm.d.dtype);
        if (arithmetic.operands) epilogue += 4 * roundoff(*arithmetic.operands);
        const double sum = error_growth(arithmetic, row.nonzeros, depth, scale_block);
        growth = std::max(growth, sum + epilogue * (1 + epilogue) * (1 + sum));
      }
    }

    // A factor may be applied to this operand alone, or after a sum without scales.
    const double bare_sum =
        row.unscaled_largest * other.worst_row().unscaled_largest * static_cast<double>(row.nonzeros);
    bool erratic = (factors > 1 && std::max(1.0, row.unscaled_largest) * factors > largest_total) ||
                   (has_scales && bare_sum * factors > rule_.overflow);
    bool may_vanish = has_factors(gemm) && finest_factor * std::min(1.0, row.unscaled_quantum) < least_total;
    bool exact = !may_vanish;
    for (const Arithmetic& arithmetic : declaration_->arithmetics) {
      const bool flushed = arithmetic.flush && row.unscaled_quantum < least_normal(operand.dtype());
      exact = exact && !flushed &&
              (!arithmetic.operands || survives_narrowing(operand, row, *arithmetic.operands));
      may_vanish =
          may_vanish || flushed || (arithmetic.operands && row.quantum < least_normal(*arithmetic.operands));
      erratic = erratic || (arithmetic.operands &&
                            row.unscaled_largest * row.largest_scale > largest(*arithmetic.operands));
    }

    // Inf times what has become zero is NaN.
    erratic = erratic || (may_vanish && !(row.finite && other.worst_row().finite));
    sides.push_back({growth, exact ? row.quantum : 0, row.unscaled_largest / row.unscaled_quantum, row.norm,
                     erratic ? 1.0 : 0.0});
  }
  return sides;
}

// A kernel that computes the product and then multiplies it by zero lets NaN through.
void Tolerance::mark_unskipped_inputs() {
  Gemm whole = product_.gemm();
  whole.alpha = 1;
  const Product product(whole, product_.slice());
  const auto mark = [&](std::vector<Side>& sides, const Profile& operand, const Profile& other) {
    for (Index i = 0; i < operand.rows(); ++i) {
      if (!operand.row(i).finite || operand.row(i).norm * other.worst_row().norm >= rule_.overflow)
        sides[i].erratic = 1;
    }
  };
  mark(a_sides_, product.a(), product.b());
  mark(b_sides_, product.b(), product.a());
}

template <class Noise>
Acceptance Tolerance::examine_with(Index row, Index col, const Noise& noise_of) const {
  const Gemm& gemm = product_.gemm();
  const Profile& a = product_.a();
  const Profile& b = product_.b();
  const Index depth = a.depth();
  const Block where = product_.block_of_d({row, col, 1, 1});
  const double c = gemm.c_at(where.matrix, where.row, col);

  thread_local ElementTerms terms;
  terms.a_dtype = a.dtype();
  terms.b_dtype = b.dtype();
  terms.d_dtype = gemm.d.dtype;
  terms.alpha = gemm.total_alpha();
  terms.c = gemm.beta * c;
  terms.bias = gemm.bias_at(col);
  terms.a.resize(static_cast<std::size_t>(depth));
  terms.b.resize(static_cast<std::size_t>(depth));
  a.read(row, 1, 0, depth, terms.a.data(), depth);
  b.read(col, 1, 0, depth, terms.b.data(), depth);
  terms.runs.clear();
  double products = 0;
  for (Index begin = 0; begin < depth; begin += a.chunk_length()) {
    const ScaledRun& run =
        terms.runs.emplace_back(ScaledRun{begin, std::min(begin + a.chunk_length(), depth),
                                          a.chunks(row, begin)->scale, b.chunks(col, begin)->scale});
    products += magnitude_of(terms, run, a.lift(), b.lift());
  }
  const double total = exact_total(product_, row, col, terms.a, terms.b);

  // This total is correctly rounded, whichever path the fast sums take.
  BoundRule rule = rule_;
  rule.reference_error =
      0x1p-52 + static_cast<double>(depth) * 0x1p-53 * std::min(a_side(row).growth, b_side(col).growth);
  WorstCase bound = rule.worst_case(a_side(row), b_side(col), {products, std::abs(c), std::abs(terms.bias)});
  double noise = infinity;
  if (bound.tolerance > 0 && std::isfinite(bound.magnitude) && !bound.may_overflow) {
    noise = std::max(noise_of(terms), noise_floor_ * bound.magnitude) +
            rule.reference_error * bound.magnitude + rule.underflow;
  }
  const bool noise_is_sharper = noise < bound.tolerance;
  if (noise_is_sharper) bound.tolerance = noise;
  Acceptance acceptance = acceptance_of(gemm, total, bound);
  if (noise_is_sharper) acceptance.check = Check::noise;
  return acceptance;
}

Acceptance Tolerance::examine(Index row, Index col) const {
  return examine_with(
      row, col, [&](const ElementTerms& terms) { return noise_bound(declaration_->arithmetics, terms); });
}

bool Tolerance::certainly_accepts(Index row, Index col, double output) const {
  return accepts(product_.gemm(), examine_with(row, col, [](const ElementTerms& /*terms*/) { return 0.0; }),
                 output);
}

Acceptance acceptance_of(const Gemm& gemm, double total, const WorstCase& worst_case) {
  const double tolerance = std::isfinite(total) ? worst_case.tolerance : 0;
  const auto ends = [&](Cast cast) {
    const double one = round_to(gemm.d.dtype, gemm.activate(total - tolerance), cast);
    const double other = round_to(gemm.d.dtype, gemm.activate(total + tolerance), cast);
    return gemm.d_scale < 0 ? std::pair{other, one} : std::pair{one, other};
  };
  Acceptance acceptance{.total = total,
                        .tolerance = tolerance,
                        .check = tolerance == 0 ? Check::exact : Check::bounded,
                        .may_overflow = worst_case.may_overflow};
  std::tie(acceptance.lowest, acceptance.highest) = ends(gemm.cast);

  // In a format with no Inf, part of the interval may overflow to NaN while the rest does not.
  const bool all_nan =
      std::isnan(acceptance.lowest) && std::isnan(acceptance.highest) && !(tolerance > std::abs(total));
  if (!all_nan && (std::isnan(acceptance.lowest) || std::isnan(acceptance.highest))) {
    std::tie(acceptance.lowest, acceptance.highest) = ends({gemm.cast.rounding, Overflow::saturate});
    acceptance.may_overflow = true;
  }
  return acceptance;
}

bool accepts(const Gemm& gemm, const Acceptance& acceptance, double output) {
  if (output >= acceptance.lowest && output <= acceptance.highest) return true;
  if (std::isnan(output)) return std::isnan(acceptance.lowest) || acceptance.may_overflow;
  if (!acceptance.may_overflow || std::isnan(acceptance.total)) return false;
  return std::ranges::any_of(std::array{infinity, -infinity, not_a_number}, [&](double total) {
    return output == round_to(gemm.d.dtype, gemm.activate(total), gemm.cast);
  });
}

}  // namespace gemmcheck
