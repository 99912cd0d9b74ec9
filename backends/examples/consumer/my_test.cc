#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "harness/property.h"
#include "properties/gtest.h"

namespace {

using namespace gemmcheck;

GEMMCHECK_TEST_SUITE(PaddleBlas, MY_BACKEND, "paddle-blas");

Checker& checker() {
  static Checker mine({.backend = MY_BACKEND});
  return mine;
}

TEST(MyKernel, HandlesTailsOfK) { EXPECT_THAT("gemm m=3 n=5 k=1..70 data=exact", PassesOn(checker())); }

// A property of our own: negating alpha negates the output, to the last bit.
void check_negation(Trial& trial) {
  const gc_problem* negated =
      trial.run(CaseLine(trial.given().line).set("alpha", std::to_string(-trial.original().alpha)));
  if (negated == nullptr) return;
  const Tensor d = view_of(negated->d);
  for_each_element(d.layout, [&](Index matrix, Index row, Index col) {
    d.set_value(matrix, row, col, -d.value(matrix, row, col));
  });
  trial.expect_equal(view_of(trial.original().d), d, "in more than its sign");
}

RC_GTEST_PROP(MyKernel, IsOddInAlpha, ()) {
  register_property(
      {"negation", [](const Case& given) { return given.problem.op == GC_GEMM; }, check_negation});
  static const CaseGenerator generator(checker(), CasePattern("gemm m=1..40 n=1..40 k=1..300 data=normal"));
  CaseLine line = *generator.cases();
  RC_ASSERT(checker().check(Case(line.set("property", "negation")))[0].verdict.status == Status::pass);
}

}  // namespace
