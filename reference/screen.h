// The fast pass over every output of a tile: it applies the worst-case bound, and picks out the elements that
// are worth a replay.
#pragma once

#include "reference/tolerance.h"

namespace gemmcheck {

// An element of d. Higher scores come first.
struct Candidate {
  double score = 0;
  Index matrix = 0;
  Index row = 0;
  Index col = 0;

  friend bool operator<(const Candidate& x, const Candidate& y) {
    return std::tuple(y.score, x.matrix, x.row, x.col) < std::tuple(x.score, y.matrix, y.row, y.col);
  }
};

// Keeps the best `capacity` of the candidates that it is offered.
class BestCandidates {
 public:
  explicit BestCandidates(std::size_t capacity) : capacity_(capacity) {}

  // A candidate has to score above this to stay.
  [[nodiscard]] double threshold() const { return threshold_; }

  void offer(const Candidate& candidate) {
    kept_.push_back(candidate);
    if (kept_.size() > 2 * capacity_) trim();
  }

  // Best first.
  std::vector<Candidate> take();

 private:
  void trim();

  std::size_t capacity_;
  double threshold_ = 0;
  std::vector<Candidate> kept_;
};

struct Screening {
  // Within the worst case, but perhaps not within the noise; scored by error over likely partial sums.
  std::vector<Candidate> suspects;

  // Of those that are certain to pass, the one that is nearest to failing. Its score is zero if all are
  // exact.
  Candidate nearest;

  // The largest result, where a wrong output would show best.
  Candidate largest;

  bool has_passing_nan = false;
};

// Calls wrong(row, col), in the coordinates of d, for each output of the tile that is beyond the worst case.
Screening screen(const Tolerance& tolerance, const Tile& tile, std::size_t most_suspects,
                 const std::function<void(Index, Index)>& wrong);

}  // namespace gemmcheck
