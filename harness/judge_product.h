// The verdict on a real-valued product whose order of operations is not known.
#pragma once

#include "harness/wrong_set.h"

namespace gemmcheck {

Verdict judge_product(const gc_problem& problem, const Declaration& declaration);

Verdict failure(Check check, Errors errors);

}  // namespace gemmcheck
