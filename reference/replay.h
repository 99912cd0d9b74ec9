// The noise bound: how far one output can plausibly drift, learned by replaying its own terms.
#pragma once

#include <vector>

#include "reference/arithmetic.h"

namespace gemmcheck {

// Steps of k that have the same two scales.
struct ScaledRun {
  Index begin = 0;
  Index end = 0;
  double a_scale = 1;
  double b_scale = 1;
};

// Everything that is summed for one output. All of it is finite.
struct ElementTerms {
  Dtype a_dtype = Dtype::f32;
  Dtype b_dtype = Dtype::f32;
  Dtype d_dtype = Dtype::f32;
  std::vector<double> a;
  std::vector<double> b;
  std::vector<ScaledRun> runs;
  double alpha = 1;
  double c = 0;  // Times beta.
  double bias = 0;
};

// The bound is this many drifts plus this many roundoffs of the largest term or partial sum.
inline constexpr double noise_drifts = 8;
inline constexpr double noise_roundoffs = 32;

// The largest over the arithmetics.
double noise_bound(const Arithmetics& arithmetics, const ElementTerms& terms);

}  // namespace gemmcheck
