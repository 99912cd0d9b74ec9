#include "harness/judge_product.h"

#include <fmt/format.h>

#include <mutex>

#include "reference/parallel.h"
#include "reference/screen.h"

namespace gemmcheck {
namespace {

// A replay costs as much as thousands of outputs of the fast product, so only the most suspect elements get
// one. While replays keep finding errors, up to this many times more follow, to show how far the damage goes.
constexpr std::size_t rounds_of_replays = 16;

std::size_t replays_for(const Gemm& gemm, const Slice& slice) {
  const Index matrices = std::max(gemm.d.layout.batch, gemm.b.values.layout.batch);
  return static_cast<std::size_t>(std::clamp<Index>(slice.rows * gemm.n() / 256, matrices > 8 ? 4 : 32, 256));
}

double replay_cycles(const Tolerance& tolerance, Index count) {
  return 50.0 * static_cast<double>(count * tolerance.product().a().depth());
}

bool holds(const Slice& slice, const Element& at) {
  return slice.d_matrix == at.matrix && at.row >= slice.first_row && at.row < slice.first_row + slice.rows;
}

class ProductJudge {
 public:
  ProductJudge(const gc_problem& problem, const Declaration& declaration)
      : gemm_(gemm_of(problem)), declaration_(declaration), wrong_(problem, Slot::d) {}

  Verdict verdict() {
    for_each_slice(gemm_, [&](const Slice& slice) { judge_slice(slice); });
    if (!wrong_.empty()) return failure_verdict();
    Verdict verdict{.check = std::string(name_of(check_)), .share = std::min(share_, 1.0)};
    if (has_nonzero_result_ && !rejects_zeros_) {
      verdict.status = Status::inconclusive;
      verdict.reason = "all zeros would pass too: the tolerance is wider than the results";
    }
    return verdict;
  }

 private:
  void judge_slice(const Slice& slice) {
    const Tolerance tolerance(gemm_, slice, declaration_);
    const std::size_t replays = replays_for(gemm_, slice);
    BestCandidates suspects(rounds_of_replays * replays);
    BestCandidates nearest(1);
    BestCandidates largest(4);
    std::mutex mutex;
    tolerance.product().for_each_tile([&](const Tile& tile) {
      const Screening found = screen(tolerance, tile, rounds_of_replays * replays,
                                     [&](Index row, Index col) { wrong_.mark({slice.d_matrix, row, col}); });
      if (found.has_passing_nan) mark_unwritten(tolerance.product().block_of_d(tile));
      const std::scoped_lock lock(mutex);
      for (const Candidate& suspect : found.suspects) suspects.offer(suspect);
      if (found.nearest.score > 0) nearest.offer(found.nearest);
      largest.offer(found.largest);
    });

    const std::vector<Candidate> ranked = suspects.take();
    for (std::size_t begin = 0; begin < ranked.size(); begin += replays) {
      if (!replay(tolerance, std::span(ranked).subspan(begin, std::min(replays, ranked.size() - begin))))
        break;
    }

    // The nearest only informs the report, and one slice can do that for a whole batch.
    const std::vector<Candidate> informative =
        ranked.empty() && slice.d_matrix < 4 ? nearest.take() : std::vector<Candidate>{};
    parallel_for(1 + std::ssize(informative), replay_cycles(tolerance, 1 + std::ssize(informative)),
                 [&](Index task) {
                   if (task == 0) {
                     try_zeros(tolerance, largest.take());
                   } else {
                     replay(tolerance, informative);
                   }
                 });
  }

  void try_zeros(const Tolerance& tolerance, std::span<const Candidate> candidates) {
    for (const Candidate& candidate : candidates) {
      if (rejects_zeros_) break;
      const Acceptance acceptance = examine(tolerance, candidate);
      if (round_to(gemm_.d.dtype, gemm_.activate(acceptance.total), gemm_.cast) != 0)
        has_nonzero_result_ = true;
      if (!accepts(gemm_, acceptance, 0)) rejects_zeros_ = true;
    }
  }

  // Poison is a NaN too, but not one that the kernel wrote.
  void mark_unwritten(const Block& block) {
    for_each_element(
        {.batch = 1, .rows = block.rows, .cols = block.cols}, [&](Index /*matrix*/, Index i, Index j) {
          if (is_unwritten_nan(gemm_.d.dtype, gemm_.d.code(block.matrix, block.row + i, block.col + j)))
            wrong_.mark({block.matrix, block.row + i, block.col + j});
        });
  }

  // Returns whether any was wrong.
  bool replay(const Tolerance& tolerance, std::span<const Candidate> candidates) {
    std::atomic<bool> any_wrong = false;
    parallel_for(std::ssize(candidates), replay_cycles(tolerance, std::ssize(candidates)), [&](Index i) {
      const Candidate& at = candidates[i];
      const double output = gemm_.d.value(at.matrix, at.row, at.col);

      // The first few are replayed in any case, for the share of the tolerance that is reported.
      const Index row = at.row - tolerance.product().slice().first_row;
      if ((i >= 4 || at.matrix >= 4) && tolerance.certainly_accepts(row, at.col, output)) return;
      if (accepts(gemm_, examine(tolerance, at), output)) return;
      wrong_.mark({at.matrix, at.row, at.col});
      any_wrong = true;
    });
    return any_wrong;
  }

  // Notes the check that it took, and the share of the tolerance that the output uses.
  Acceptance examine(const Tolerance& tolerance, const Candidate& at) {
    const Acceptance acceptance = tolerance.examine(at.row - tolerance.product().slice().first_row, at.col);
    const double output = gemm_.d.value(at.matrix, at.row, at.col);
    const double activated = gemm_.activate(acceptance.total);
    const bool is_measurable = acceptance.tolerance > 0 && std::isfinite(output) &&
                               output != round_to(gemm_.d.dtype, activated, gemm_.cast) &&
                               !acceptance.may_overflow;
    const std::scoped_lock lock(mutex_);
    check_ = std::max(check_, acceptance.check);
    if (is_measurable) share_ = std::max(share_, Excess(gemm_)(activated, output) / acceptance.tolerance);
    return acceptance;
  }

  Verdict failure_verdict() {
    const std::vector<Slice> slices = slices_of(gemm_);
    std::optional<Tolerance> tolerance;
    Index transposed = 0;
    check_ = Check::exact;
    Errors errors = wrong_.describe([&](Mismatch& mismatch) {
      const Element at = mismatch.element;
      if (!tolerance || !holds(tolerance->product().slice(), at)) {
        const auto slice = std::ranges::find_if(slices, [&](const Slice& each) { return holds(each, at); });
        tolerance.emplace(gemm_, *slice, declaration_);
      }
      const Acceptance acceptance = examine(*tolerance, {0, at.matrix, at.row, at.col});
      mismatch.expected = round_to(gemm_.d.dtype, gemm_.activate(acceptance.total), gemm_.cast);
      mismatch.lowest = acceptance.lowest;
      mismatch.highest = acceptance.highest;

      // Output in the other order has element number row * n + col at that number's place in a column-major
      // one.
      const Index number = at.row * gemm_.n() + at.col;
      const Index m = gemm_.d.layout.rows;
      if (gemm_.grouping == Grouping::none &&
          accepts(gemm_, tolerance->examine(number % m, number / m), mismatch.actual))
        ++transposed;
    });
    if (transposed == std::ssize(errors.first) && transposed > 1 && 2 * errors.count >= errors.of)
      errors.pattern = "transposed";
    Verdict verdict = failure(check_, std::move(errors));
    verdict.share = share_;
    return verdict;
  }

  Gemm gemm_;
  const Declaration& declaration_;
  WrongSet wrong_;
  std::atomic<bool> has_nonzero_result_ = false;
  std::atomic<bool> rejects_zeros_ = false;
  std::mutex mutex_;
  Check check_ = Check::exact;
  double share_ = 0;
};

}  // namespace

Verdict judge_product(const gc_problem& problem, const Declaration& declaration) {
  return ProductJudge(problem, declaration).verdict();
}

bool rejects_element(const gc_problem& problem, const Declaration& declaration, const Element& at) {
  const Gemm gemm = gemm_of(problem);
  return std::ranges::any_of(slices_of(gemm), [&](const Slice& slice) {
    return holds(slice, at) &&
           !accepts(gemm, Tolerance(gemm, slice, declaration).examine(at.row - slice.first_row, at.col),
                    gemm.d.value(at.matrix, at.row, at.col));
  });
}

Verdict failure(Check check, Errors errors) {
  // The noise check replays only so many elements.
  std::string reason =
      fmt::format("{}{} of {} elements of {} {} wrong",
                  check == Check::noise && errors.count < errors.of ? "at least " : "", errors.count,
                  errors.of, name_of(errors.slot), errors.count == 1 ? "is" : "are");
  return {.status = Status::fail,
          .reason = std::move(reason),
          .check = std::string(name_of(check)),
          .errors = std::move(errors)};
}

}  // namespace gemmcheck
