#include "reference/screen.h"

#include "reference/scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reference/screen.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gemmcheck::HWY_NAMESPACE {
namespace {

// Arrays of one value for each column of the tile.
enum Column : std::uint8_t {
  growths,
  quanta,
  widths,
  norms,
  biases,
  cs,
  outputs,
  activated,
  rounded,
  overshoots,
  scores,
  column_count
};

class TileScreen {
 public:
  TileScreen(const Tolerance& tolerance, const Tile& tile, std::size_t most_suspects)
      : tolerance_(tolerance),
        gemm_(tolerance.product().gemm()),
        tile_(tile),
        block_(tolerance.product().block_of_d(tile)),
        suspects_(most_suspects) {
    thread_local Scratch<double> scratch;
    arrays_ = scratch.resize(column_count * tile.cols);
  }

  Screening run(const std::function<void(Index, Index)>& wrong) {
    const TileValues totals = tolerance_.product().totals(tile_);
    for (Index i = 0; i < tile_.rows; ++i) {
      read_block(gemm_.d, row_block(i), array(outputs), 0);
      const bool all_match = compare_row(i, totals.row(i));

      // Correctly rounded outputs need no bound, and on exact data that spares a second product.
      if (all_match) continue;
      if (magnitudes_.data == nullptr) prepare_bounds();
      if (gemm_.reads_c()) read_block(gemm_.c, row_block(i), array(cs), 0);
      score_row(i, totals.row(i));
      if (is_sampled_ && !all_within_worst_case()) {
        is_sampled_ = false;
        magnitudes_ = tolerance_.product().magnitudes(tile_);
        score_row(i, totals.row(i));
      }
      collect_row(i, totals.row(i), wrong);
    }
    result_.suspects = suspects_.take();
    return std::move(result_);
  }

 private:
  [[nodiscard]] double* array(Column column) const { return arrays_ + column * tile_.cols; }
  [[nodiscard]] Block row_block(Index i) const {
    return {block_.matrix, block_.row + i, block_.col, 1, block_.cols};
  }
  [[nodiscard]] Candidate candidate(double score, Index i, Index j) const {
    return {score, block_.matrix, block_.row + i, block_.col + j};
  }

  bool compare_row(Index i, const double* totals) {
    const Index count = tile_.cols;
    double* HWY_RESTRICT const values = array(activated);
    const double floor = gemm_.activation == Activation::relu ? 0 : -infinity;
    const double d_scale = gemm_.d_scale;
    for (Index j = 0; j < count; ++j) values[j] = d_scale * (totals[j] < floor ? floor : totals[j]);
    round_values(gemm_.d.dtype, gemm_.cast, values, count, array(rounded));

    const double* const expected = array(rounded);
    const double* const given = array(outputs);
    std::int64_t mismatches = 0;
    std::int64_t largest = 0;
    for (Index j = 0; j < count; ++j) {
      mismatches += expected[j] != given[j] ? 1 : 0;
      largest = std::max(largest, bits_of(std::abs(expected[j])));
    }

    // NaN counts as the largest, since it is never zero.
    const double score = std::min(infinity, std::bit_cast<double>(largest));
    if (score > result_.largest.score || i == 0) {
      const double* const found = std::find_if(
          expected, expected + count, [&](double value) { return bits_of(std::abs(value)) == largest; });
      result_.largest = candidate(score, i, found - expected);
    }
    return mismatches == 0;
  }

  [[nodiscard]] bool all_within_worst_case() const {
    const double* const row_overshoots = array(overshoots);
    std::int64_t beyond = 0;
    for (Index j = 0; j < tile_.cols; ++j) beyond += row_overshoots[j] < 0 ? 0 : 1;
    return beyond == 0;
  }

  // The worst case is so far above real errors that the magnitudes of the first few terms usually cover them.
  // That spares most of a second product.
  void prepare_bounds() {
    Tile sample = tile_;
    is_sampled_ = tile_.end_k >= 96 && tile_.rows * tile_.cols >= 512;
    if (is_sampled_) sample.end_k = round_up(tile_.end_k / 16, 32);
    magnitudes_ = tolerance_.product().magnitudes(sample);
    std::fill_n(array(biases), 2 * tile_.cols, 0);
    if (gemm_.bias.present()) read_block(gemm_.bias, {0, 0, tile_.col, 1, tile_.cols}, array(biases), 0);
    for (Index j = 0; j < tile_.cols; ++j) {
      const Side& side = tolerance_.b_side(tile_.col + j);
      array(growths)[j] = side.growth;
      array(quanta)[j] = side.quantum;
      array(widths)[j] = side.width;
      array(norms)[j] = side.norm;
    }
  }

  // Afterwards an overshoot is the error less the worst case, or NaN if something is not finite. A score is
  // positive for a suspect, and otherwise minus the error over the least that the tolerance can be.
  void score_row(Index i, const double* totals) const {
    if (gemm_.reads_c() || gemm_.bias.present()) {
      score_row<true>(i, totals);
    } else {
      score_row<false>(i, totals);
    }
  }

  template <bool has_addends>
  HWY_FLATTEN void score_row(Index i, const double* totals) const {
    const BoundRule rule = tolerance_.rule();
    const Side a = tolerance_.a_side(tile_.row + i);
    const Excess excess_of(gemm_);
    const double noise_floor = std::min(tolerance_.noise_floor(), 1.0);
    const double per_term = 1 / std::sqrt(static_cast<double>(tolerance_.product().a().depth() + 1));
    const double* const products = magnitudes_.row(i);
    const double by_norms = is_sampled_ ? rule.alpha * a.norm : 0;
    const Index count = tile_.cols;
    const double* const columns = arrays_;
    double* const row_overshoots = array(overshoots);
    double* const row_scores = array(scores);
#pragma GCC ivdep
    for (Index j = 0; j < count; ++j) {
      const auto at = [columns, count, j](Column column) HWY_ATTR { return columns[column * count + j]; };
      const Side b{at(growths), at(quanta), at(widths), at(norms), 0};
      const WorstCase worst = rule.worst_case(
          a, b, {products[j], has_addends ? std::abs(at(cs)) : 0, has_addends ? std::abs(at(biases)) : 0});
      const double excess = excess_of(at(activated), at(outputs));
      const double certain = lesser(worst.tolerance, noise_floor * worst.magnitude + rule.underflow);
      const double likely_sums = std::abs(totals[j]) + per_term * greater(worst.magnitude, by_norms * b.norm);
      const double score = excess / (excess > certain ? likely_sums : -certain);
      const double overshoot =
          excess - worst.tolerance + nan_unless_finite(at(activated)) + nan_unless_finite(at(outputs));
      const bool matches = at(rounded) == at(outputs);
      row_overshoots[j] = matches ? -1 : overshoot;
      row_scores[j] = matches ? 0 : score;
    }
  }

  void collect_row(Index i, const double* totals, const std::function<void(Index, Index)>& wrong) {
    const double* const row_overshoots = array(overshoots);
    const double* const row_scores = array(scores);
    const auto is_notable = [&](Index j, double threshold, double nearest) HWY_ATTR {
      return !(row_overshoots[j] < 0) || row_scores[j] > threshold || row_scores[j] < -nearest;
    };
    constexpr Index group = 32;
    for (Index begin = 0; begin < tile_.cols; begin += group) {
      const Index end = std::min(begin + group, tile_.cols);
      const double threshold = suspects_.threshold();
      const double nearest = result_.nearest.score;
      std::int64_t notable = 0;
      for (Index j = begin; j < end; ++j) {
        const double overshoot = row_overshoots[j];
        const double score = row_scores[j];
        notable += (overshoot < 0 ? 0 : 1) + (score > threshold ? 1 : 0) + (score < -nearest ? 1 : 0);
      }
      for (Index j = begin; j < end && notable > 0; ++j) {
        if (!is_notable(j, threshold, result_.nearest.score)) continue;
        if (!(row_overshoots[j] < 0) && !passes_worst_case(i, j, totals[j])) {
          wrong(block_.row + i, block_.col + j);
        } else if (std::isnan(array(outputs)[j])) {
          result_.has_passing_nan = true;
        } else if (row_scores[j] > threshold) {
          suspects_.offer(candidate(row_scores[j], i, j));
        } else if (row_scores[j] < -result_.nearest.score) {
          result_.nearest = candidate(-row_scores[j], i, j);
        }
      }
    }
  }

  [[nodiscard]] bool passes_worst_case(Index i, Index j, double total) const {
    const Magnitudes terms{magnitudes_.row(i)[j], std::abs(array(cs)[j]), std::abs(array(biases)[j])};
    const WorstCase worst = tolerance_.rule().worst_case(tolerance_.a_side(tile_.row + i),
                                                         tolerance_.b_side(tile_.col + j), terms);
    return accepts(gemm_, acceptance_of(gemm_, total, worst), array(outputs)[j]);
  }

  const Tolerance& tolerance_;
  const Gemm& gemm_;
  Tile tile_;
  Block block_;
  double* arrays_;
  TileValues magnitudes_;
  bool is_sampled_ = false;
  BestCandidates suspects_;
  Screening result_;
};

Screening screen_tile(const Tolerance& tolerance, const Tile& tile, std::size_t most_suspects,
                      const std::function<void(Index, Index)>& wrong) {
  return TileScreen(tolerance, tile, most_suspects).run(wrong);
}

}  // namespace
}  // namespace gemmcheck::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gemmcheck {

HWY_EXPORT(screen_tile);

void BestCandidates::trim() {
  if (kept_.size() <= capacity_) return;
  const auto last = kept_.begin() + static_cast<std::ptrdiff_t>(capacity_) - 1;
  std::nth_element(kept_.begin(), last, kept_.end());
  threshold_ = last->score;
  kept_.resize(capacity_);
}

std::vector<Candidate> BestCandidates::take() {
  trim();
  std::sort(kept_.begin(), kept_.end());
  return std::move(kept_);
}

Screening screen(const Tolerance& tolerance, const Tile& tile, std::size_t most_suspects,
                 const std::function<void(Index, Index)>& wrong) {
  return HWY_DYNAMIC_DISPATCH(screen_tile)(tolerance, tile, most_suspects, wrong);
}

}  // namespace gemmcheck
#endif
