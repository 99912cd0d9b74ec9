// The verdict on a real-valued product whose order of operations is not known.
#pragma once

#include "harness/wrong_set.h"

namespace gemmcheck {

Verdict judge_product(const gc_problem& problem, const Declaration& declaration);

// Whether that one element of d is wrong. It costs a pass over the operands, but no product.
bool rejects_element(const gc_problem& problem, const Declaration& declaration, const Element& at);

// Formats of a byte have too few NaN codes to keep one for poison.
inline bool is_unwritten_nan(Dtype dtype, Code code) {
  return format_of(dtype).storage_bits > 8 && !is_integer(dtype) && code == unwritten_code(dtype);
}

Verdict failure(Check check, Errors errors);

}  // namespace gemmcheck
