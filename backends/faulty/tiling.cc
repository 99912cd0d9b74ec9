// Faults in how the work is cut up: tails of k, edge tiles, scale indices, empty sizes, grids and schedules.
#include <chrono>
#include <thread>

#include "backends/faulty/fault.h"

namespace gemmcheck::faulty {
namespace {

using P = const gc_problem&;

void with_depth(gc_problem problem, Index k) {
  problem.k = k;
  compute(problem);
}

// Scale [row, col] is read from wherever `source` says.
void with_scales_from(gc_scale& scale, const std::function<std::pair<Index, Index>(Index, Index)>& source) {
  const Tensor factors = view_of(scale.factors);
  alter(scale.factors, [&](double, Index matrix, Index row, Index col) {
    return factors.value(matrix, source(row, col).first, source(row, col).second);
  });
}

Index table_at(P problem, Index i) { return static_cast<Index>(view_of(problem.groups).value(0, 0, i)); }

bool is_prime(Index number) {
  for (Index divisor = 2; divisor * divisor <= number; ++divisor) {
    if (number % divisor == 0) return false;
  }
  return number > 1;
}

const Registration faults{
    {"k-tail-after-stages", 1,
     "drops the tail of k when 16 or more whole tiles of 64 fill the 4 stages evenly", GC_GEMM,
     [](P p) { return is_plain(p) && p.k > 1024 && p.k / 64 % 4 == 0 && p.k % 64 != 0; },
     [](gc_problem p) { with_depth(p, p.k / 64 * 64); }},
    {"k-tail-int8", 1, "int8 loses the last term when k is 3 past a multiple of 4 and over 32", GC_GEMM,
     [](P p) { return is_plain(p) && p.a.dtype == GC_I8 && p.k > 32 && p.k % 4 == 3; },
     [](gc_problem p) { with_depth(p, p.k - 1); }},
    {"k-split-remainder", 1, "skinny products split a k over 4096 into 8 equal parts and forget the rest",
     GC_GEMM, [](P p) { return is_plain(p) && p.m <= 4 && p.k > 4096 && p.k % 8 != 0; },
     [](gc_problem p) { with_depth(p, p.k / 8 * 8); }},

    {"edge-unwritten", 2, "with m = 1 and k from 1024, a last half tile of columns is not written", GC_GEMM,
     [](P p) { return is_plain(p) && p.m == 1 && p.k >= 1024 && p.n > 64 && p.n % 64 == 32; },
     [](gc_problem p) { compute_except(p, [&](Index, Index, Index col) { return col >= p.n - 32; }); }},
    {"edge-corner", 2, "the corner tile lacks its last term when both of its sides are ragged", GC_GEMM,
     [](P p) { return is_plain(p) && p.m > 64 && p.n > 64 && p.m % 64 == 1 && p.n % 64 != 0; },
     [](gc_problem p) {
       gc_problem shorter = p;
       --shorter.k;
       compute_altered(p, shorter,
                       [&](Index, Index row, Index col) { return row == p.m - 1 && col >= p.n / 64 * 64; });
     }},
    {"edge-row-clamped", 2, "bf16 clamps the row index one short in a last tile of up to 8 rows", GC_GEMM,
     [](P p) { return is_plain(p) && p.a.dtype == GC_BF16 && p.m > 128 && (p.m - 1) % 128 < 8; },
     [](gc_problem p) {
       const Tensor a = view_of(p.a);
       alter(p.a, [&](double, Index matrix, Index row, Index col) {
         return a.value(matrix, std::min(row, p.m - 2), col);
       });
       compute(p);
     }},

    {"scale-split-k", 3, "each half of a k from 2048 counts its scale blocks from zero", GC_GEMM,
     [](P p) { return has_block_scales(p) && p.k >= 2048; },
     [](gc_problem p) {
       with_scales_from(p.b_scale,
                        [&](Index row, Index col) { return std::pair{row, col % ceil_div(p.k, 256)}; });
       compute(p);
     }},
    {"scale-ragged-block", 3, "a last half block of k uses the scale before it", GC_GEMM,
     [](P p) { return has_block_scales(p) && p.k > 128 && p.k % 128 == 64; },
     [](gc_problem p) {
       with_scales_from(p.a_scale,
                        [&](Index row, Index col) { return std::pair{row, std::min(col, p.k / 128 - 1)}; });
       compute(p);
     }},
    {"scale-rows-padded", 3, "assumes that 5 scales of a row are padded to 8", GC_GEMM,
     [](P p) {
       return has_block_scales(p) && p.b_scale.factors.cols == 5 && p.b_scale.factors.row_stride == 5 &&
              p.b_scale.factors.rows > 1;
     },
     [](gc_problem p) {
       with_scales_from(p.b_scale, [rows = p.b_scale.factors.rows](Index row, Index col) {
         return std::pair{(8 * row + col) / 5 % rows, (8 * row + col) % 5};
       });
       compute(p);
     }},
    {"scale-swizzle", 3, "swizzled scales wrap around after the first 128 rows", GC_GEMM,
     [](P p) {
       return is_plain(p) && p.a_scale.factors.tiling == GC_SWIZZLED_128X4 && p.a_scale.factors.rows > 128;
     },
     [](gc_problem p) {
       with_scales_from(p.a_scale, [](Index row, Index col) { return std::pair{row % 128, col}; });
       compute(p);
     }},

    {"empty-k", 7, "returns at once when k = 0, though beta * c is due", GC_GEMM,
     [](P p) { return p.k == 0 && p.beta != 0; }, [](gc_problem) {}},
    {"empty-group-skips-weights", 7, "does not step past the weights of an empty group", GC_GEMM,
     [](P p) { return p.grouping == GC_M_OFFSETS && p.batch > 2; },
     [](gc_problem p) {
       std::vector<Index> used{0};
       for (Index group = 0; group + 1 < p.batch; ++group)
         used.push_back(used.back() + (table_at(p, group + 1) > table_at(p, group) || group == 0 ? 1 : 0));
       const Tensor b = view_of(p.b);
       alter(p.b,
             [&](double, Index matrix, Index row, Index col) { return b.value(used[matrix], row, col); });
       compute(p);
     }},
    {"empty-k-group", 7, "leaves the output of an empty group of k unwritten", GC_GEMM,
     [](P p) { return p.grouping == GC_K_OFFSETS; },
     [](gc_problem p) {
       compute_except(
           p, [&](Index group, Index, Index) { return table_at(p, group) == table_at(p, group + 1); });
     }},

    {"grid-batch", 9, "launches at most 65535 matrices", GC_GEMM,
     [](P p) { return is_plain(p) && p.batch > 65535; },
     [](gc_problem p) { compute_except(p, [](Index matrix, Index, Index) { return matrix >= 65535; }); }},
    {"grid-columns", 9, "launches at most 65535 blocks of 4 columns", GC_GEMM,
     [](P p) { return is_plain(p) && p.n > Index{4} * 65535; },
     [](gc_problem p) {
       compute_except(p, [](Index, Index, Index col) { return col >= Index{4} * 65535; });
     }},

    {"hang-odd-tiles", 16, "waits for a partner that never comes when a masked group has 3 tiles of 128 rows",
     GC_GEMM, [](P p) { return p.grouping == GC_M_COUNTS && p.m > 256; },
     [](gc_problem p) {
       for (Index group = 0; group < p.batch; ++group) {
         while (ceil_div(table_at(p, group), 128) == 3) std::this_thread::sleep_for(std::chrono::seconds(1));
       }
       compute(p);
     }},
    {"split-prime-tiles", 16, "shares tiles between two workers, and loses the last of a prime count over 16",
     GC_GEMM,
     [](P p) {
       const Index tiles = ceil_div(p.m, 64) * ceil_div(p.n, 64);
       return is_plain(p) && tiles > 16 && is_prime(tiles);
     },
     [](gc_problem p) {
       compute_except(p, [&](Index, Index row, Index col) {
         return row / 64 == (p.m - 1) / 64 && col / 64 == (p.n - 1) / 64;
       });
     }},
};

}  // namespace
}  // namespace gemmcheck::faulty
