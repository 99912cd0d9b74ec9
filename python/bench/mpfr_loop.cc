// What an exact f64 product costs with MPFR, for ratios.py to compare with.
#include <mpfr.h>

#include <cstdint>

// 256 bits hold a sum of normal data exactly.
extern "C" __attribute__((visibility("default"))) void mpfr_gemm(const double* a, const double* b, double* d,
                                                                 std::int64_t m, std::int64_t n,
                                                                 std::int64_t k) {
  mpfr_t sum;  // NOLINT(*-c-arrays): MPFR's type
  mpfr_t x;    // NOLINT(*-c-arrays)
  mpfr_t y;    // NOLINT(*-c-arrays)
  mpfr_init2(sum, 256);
  mpfr_init2(x, 53);
  mpfr_init2(y, 53);
  for (std::int64_t i = 0; i < m * n; ++i) {
    mpfr_set_zero(sum, 1);
    for (std::int64_t l = 0; l < k; ++l) {
      mpfr_set_d(x, a[i / n * k + l], MPFR_RNDN);
      mpfr_set_d(y, b[i % n * k + l], MPFR_RNDN);
      mpfr_fma(sum, x, y, sum, MPFR_RNDN);
    }
    d[i] = mpfr_get_d(sum, MPFR_RNDN);
  }
  mpfr_clear(sum);
  mpfr_clear(x);
  mpfr_clear(y);
}
