// Ordinary, inexact implementations of every operation. They share only number formats and layouts with the
// reference, so each checks the other.
#pragma once

#include "backends/views.h"

namespace gemmcheck::cpu {

void gemm(const gc_problem& problem);
void quantize(const gc_problem& problem);
void convert(const gc_problem& problem);
void fill(const gc_problem& problem);

}  // namespace gemmcheck::cpu
