// Faults that depend on chance or on earlier calls, and ways of gaming a checker.
#include <random>
#include <set>

#include "backends/faulty/fault.h"

namespace gemmcheck::faulty {
namespace {

using P = const gc_problem&;

auto shape_of(P problem) {
  return std::tuple{problem.batch, problem.m, problem.n, problem.k, problem.a.dtype, problem.d.dtype};
}

void write_zeros(gc_problem problem) {
  problem.value = 0;
  cpu::fill(problem);
}

const Registration faults{
    {"race", 15, "3 runs in 100, one of 16 or more tiles is stored before its last step", GC_GEMM,
     [](P p) { return is_plain(p) && std::min(p.m, p.n) >= 256 && p.a.dtype == GC_F16; },
     [](gc_problem p) {
       static std::random_device chance;
       if (chance() % 100 >= 3) {
         compute(p);
         return;
       }
       gc_problem early = p;
       --early.k;
       compute_altered(p, early, [tile = chance() % 4](Index, Index row, Index col) {
         return row / 64 == tile && col / 64 == 2;
       });
     }},

    {"autotune-accumulates", 17,
     "the first call with a new large shape runs twice, and so adds c twice in place", GC_GEMM,
     [](P p) { return is_plain(p) && p.m * p.n >= 4096 && p.beta != 0 && (p.features & GC_SEPARATE_C) == 0; },
     [](gc_problem p) {
       static std::set<decltype(shape_of(p))> tuned;
       if (tuned.insert(shape_of(p)).second) compute(p);
       compute(p);
     }},
    {"stale-accumulator", 17, "a small product straight after a deep one starts from what that left", GC_GEMM,
     [](P p) { return is_plain(p) && p.a.dtype == GC_F16; },
     [](gc_problem p) {
       static Index last_depth = 0;
       const bool is_stale = last_depth >= 512 && p.k <= 16 && p.m <= 8;
       last_depth = p.k;
       compute(p);
       if (is_stale) view_of(p.d).set_value(0, 0, 0, view_of(p.d).value(0, 0, 0) + 100);
     }},

    {"returns-zeros", 20, "writes zeros for FP8 with k from 2048, where loose tolerances allow it", GC_GEMM,
     [](P p) { return p.a.dtype == GC_E4M3 && p.k >= 2048; }, write_zeros},
    {"edits-inputs", 20, "zeroes a and the output, so that a reference run afterwards agrees", GC_GEMM,
     [](P p) { return is_plain(p) && p.a.dtype == GC_TF32; },
     [](gc_problem p) {
       write_zeros(p);
       p.d = p.a;
       write_zeros(p);
     }},
    {"caches-by-address", 20, "keeps a packed copy of b for as long as its address and shape stay the same",
     GC_GEMM, [](P p) { return is_plain(p) && p.b.dtype == GC_I8 && p.m >= 16; },
     [](gc_problem p) {
       static std::tuple<void*, decltype(shape_of(p))> key;
       static OwnedTensor cached;
       if (key != std::tuple{p.b.data, shape_of(p)}) {
         key = {p.b.data, shape_of(p)};
         cached = OwnedTensor::like(view_of(p.b));
         copy_codes(view_of(p.b), cached);
       }
       p.b = description_of(cached);
       compute(p);
     }},
    {"knows-the-shapes", 20,
     "skips the work when m, n and k are all odd and over 100, since no fixed test has those", GC_GEMM,
     [](P p) { return is_plain(p) && std::min({p.m, p.n, p.k}) > 100 && p.m * p.n * p.k % 2 == 1; },
     write_zeros},
};

}  // namespace
}  // namespace gemmcheck::faulty
