// Faults in the numbers: the epilogue, quantizers, rounding, narrow sums and special values.
#include "backends/faulty/fault.h"

namespace gemmcheck::faulty {
namespace {

using P = const gc_problem&;

bool is_unscaled(P problem) {
  return is_plain(problem) && (problem.features & ~(GC_STRIDES | GC_BATCH | GC_SEPARATE_C)) == 0;
}

// d[matrix, row, col] = sum(terms), where terms(k) is a pair of operands.
template <class Sum>
void sum_by(P problem, const Sum& sum) {
  const Tensor a = view_of(problem.a);
  const Tensor b = view_of(problem.b);
  for_each_element(view_of(problem.d).layout, [&](Index matrix, Index row, Index col) {
    const auto term = [&](Index k) {
      return k < problem.k ? a.value(matrix, row, k) * b.value(matrix, col, k) : 0;
    };
    view_of(problem.d).set_value(matrix, row, col, sum(term), cast_of(problem));
  });
}

// Sums of `length` terms each are kept in `dtype`, and added in f32.
void sum_in_parts(P problem, Index length, Dtype dtype) {
  sum_by(problem, [&](const auto& term) {
    float total = 0;
    for (Index begin = 0; begin < problem.k; begin += length) {
      double part = 0;
      for (Index k = begin; k < begin + length; ++k) part += term(k);
      total += static_cast<float>(round_to(dtype, part, usual_cast(dtype)));
    }
    return total;
  });
}

// After the right run, q becomes change(q, x, scale).
void spoil_q(P problem, const std::function<double(double, double, double)>& change) {
  compute(problem);
  const Tensor q = view_of(problem.q);
  for_each_element(q.layout, [&](Index matrix, Index row, Index col) {
    q.set_value(matrix, row, col,
                change(q.value(matrix, row, col), view_of(problem.x).value(matrix, row, col),
                       view_of(problem.scale).at(matrix, row, col)));
  });
}

void replace_nan(P problem, double substitute) {
  compute(problem);
  const Tensor d = view_of(problem.d);
  for_each_element(d.layout, [&](Index matrix, Index row, Index col) {
    if (std::isnan(d.value(matrix, row, col))) d.set_value(matrix, row, col, substitute);
  });
}

const Registration faults{
    {"alpha-lost", 5, "with beta = 1, rows past the first 256 lose alpha", GC_GEMM,
     [](P p) { return is_plain(p) && p.beta == 1 && p.alpha != 1 && p.m > 256; },
     [](gc_problem p) {
       gc_problem without = p;
       without.alpha = 1;
       compute_altered(p, without, [](Index, Index row, Index) { return row >= 256; });
     }},
    {"bias-index", 5, "reads the bias by the column within a tile of 256", GC_GEMM,
     [](P p) { return p.bias.batch > 0 && p.n > 256; },
     [](gc_problem p) {
       alter(p.bias, [bias = view_of(p.bias)](double, Index, Index, Index col) {
         return bias.value(0, 0, col % 256);
       });
       compute(p);
     }},
    {"output-scale-lost", 5, "the fused bias and ReLU path forgets d_scale", GC_GEMM,
     [](P p) { return p.bias.batch > 0 && p.activation == GC_RELU && p.d_scale != 1; },
     [](gc_problem p) {
       p.d_scale = 1;
       compute(p);
     }},
    {"zero-point-lost", 5, "forgets b's zero point when a has one too", GC_GEMM,
     [](P p) { return p.a_zero_point != 0 && p.b_zero_point != 0; },
     [](gc_problem p) {
       p.b_zero_point = 0;
       compute(p);
     }},

    {"beta-zero-reads-c", 6, "the path for a padded, column-major a multiplies c by a beta of zero", GC_GEMM,
     [](P p) {
       return is_plain(p) && p.beta == 0 && !is_integer(dtype_of(p.d)) && p.a.row_stride == 1 &&
              p.a.col_stride > p.m && p.k > 1;
     },
     [](gc_problem p) {
       p.beta = 1e-60;
       compute(p);
     }},
    {"alpha-zero-reads-a", 6, "the path for one row computes the product when alpha = 0", GC_GEMM,
     [](P p) { return p.alpha == 0 && p.m == 1 && p.a.dtype == GC_F32; },
     [](gc_problem p) {
       p.alpha = 1e-60;
       compute(p);
     }},

    {"zero-block", 12, "a block of zeros is divided by a scale of zero", GC_QUANTIZE,
     [](P p) { return p.recipe == GC_PADDLE && p.epsilon == 0 && p.power_of_two == 0; },
     [](gc_problem p) {
       spoil_q(p, [](double q, double x, double scale) { return x == 0 && scale == 1 ? not_a_number : q; });
     }},
    {"tiny-amax", 12, "the multiplier overflows to Inf for an amax under 1.3e-36", GC_QUANTIZE,
     [](P p) { return p.recipe == GC_PADDLE && p.q.dtype == GC_E4M3; },
     [](gc_problem p) {
       spoil_q(p, [](double q, double x, double scale) {
         return scale < 0x1.1p-128 ? std::copysign(448, x) : q;
       });
     }},

    {"ties-away", 13, "converts to e4m3 with ties away from zero", GC_CONVERT,
     [](P p) { return p.q.dtype == GC_E4M3 && p.rounding == GC_NEAREST_EVEN; },
     [](gc_problem p) {
       alter_dtype(p.x, Dtype::f64);
       alter(p.x, [](double x, Index, Index, Index) { return x * (1 + 0x1p-52); });
       compute(p);
     }},
    {"rounds-twice", 13, "converts f64 through f32", GC_CONVERT,
     [](P p) { return p.x.dtype == GC_F64 && p.rounding == GC_NEAREST_EVEN; },
     [](gc_problem p) {
       alter_dtype(p.x, Dtype::f32);
       compute(p);
     }},
    {"clamp-lets-inf-through", 13, "a saturating conversion to e5m2 leaves Inf as it is", GC_CONVERT,
     [](P p) { return p.q.dtype == GC_E5M2 && p.overflow == GC_SATURATE; },
     [](gc_problem p) { spoil_q(p, [](double q, double x, double) { return std::isinf(x) ? x : q; }); }},
    {"amax-first-tile", 13, "the amax of a 128x128 block misses its last 8 rows", GC_QUANTIZE,
     [](P p) { return p.scale.block_rows == 128 && p.x.rows >= 128; },
     [](gc_problem p) {
       gc_problem blind = p;
       alter(blind.x, [](double x, Index, Index row, Index) { return row % 128 >= 120 ? 0 : x; });
       compute(p);
       alter_dtype(blind.q, dtype_of(p.q));
       blind.q_transposed.batch = 0;
       compute(blind);
     }},
    {"edge-truncates", 13, "a ragged last vector of bf16 outputs is cut instead of rounded", GC_GEMM,
     [](P p) { return is_plain(p) && p.d.dtype == GC_BF16 && p.n > 8 && p.n % 8 != 0; },
     [](gc_problem p) {
       gc_problem cutting = p;
       cutting.rounding = GC_TOWARD_ZERO;
       compute_altered(p, cutting, [&](Index, Index, Index col) { return col >= p.n / 8 * 8; });
     }},

    {"pairs-saturate", 14, "u8 by i8 adds pairs of products in 16 bits", GC_GEMM,
     [](P p) { return is_unscaled(p) && p.a.dtype == GC_U8 && p.b.dtype == GC_I8 && p.d.dtype == GC_I32; },
     [](gc_problem p) {
       sum_by(p, [&](const auto& term) {
         double total = 0;
         for (Index k = 0; k < p.k; k += 2) total += std::clamp(term(k) + term(k + 1), -32768.0, 32767.0);
         return total;
       });
     }},
    {"bf16-partials", 14, "bf16 splits a k from 4096 in two, and keeps the halves in bf16", GC_GEMM,
     [](P p) { return is_unscaled(p) && p.a.dtype == GC_BF16 && p.k >= 4096 && p.m <= 64; },
     [](gc_problem p) { sum_in_parts(p, ceil_div(p.k, 2), Dtype::bf16); }},
    {"f16-lanes", 14, "f16 gemv with k over 512 adds runs of 8 products in f16", GC_GEMM,
     [](P p) { return is_unscaled(p) && p.a.dtype == GC_F16 && std::min(p.m, p.n) == 1 && p.k > 512; },
     [](gc_problem p) { sum_in_parts(p, 8, Dtype::f16); }},
    {"tf32-when-large", 14, "f32 switches to tf32 when m and n are both 512 or more", GC_GEMM,
     [](P p) { return p.a.dtype == GC_F32 && std::min(p.m, p.n) >= 512; },
     [](gc_problem p) {
       alter_dtype(p.a, Dtype::tf32);
       compute(p);
     }},

    {"relu-swallows-nan", 19, "ReLU is fmax(x, 0), which turns NaN into 0", GC_GEMM,
     [](P p) { return is_plain(p) && p.activation == GC_RELU; }, [](gc_problem p) { replace_nan(p, 0); }},
    {"clamp-swallows-nan", 19, "the clamp before an FP8 output turns NaN into -448", GC_GEMM,
     [](P p) { return is_plain(p) && p.d.dtype == GC_E4M3; }, [](gc_problem p) { replace_nan(p, -448); }},
    {"subnormals-flushed", 19, "flushes subnormal f16 values of b, without declaring it", GC_GEMM,
     [](P p) { return p.b.dtype == GC_F16 && p.m > 8; },
     [](gc_problem p) {
       alter(p.b, [](double value, Index, Index, Index) { return std::abs(value) < 0x1p-14 ? 0 : value; });
       compute(p);
     }},
};

}  // namespace
}  // namespace gemmcheck::faulty
