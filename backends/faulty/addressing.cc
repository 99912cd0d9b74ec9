// Faults in where memory is read and written: strides, 32-bit offsets, stray accesses and padding.
#include "backends/faulty/fault.h"

namespace gemmcheck::faulty {
namespace {

using P = const gc_problem&;

bool has_bytes(P problem) {
  return is_plain(problem) && problem.a.dtype != GC_E2M1 && problem.b.dtype != GC_E2M1 &&
         problem.d.dtype != GC_E2M1;
}
Index size_of(const gc_tensor& tensor) { return bytes_for(dtype_of(tensor), 1); }
Index last_offset(const gc_tensor& tensor) {
  return view_of(tensor).layout.offset(tensor.batch - 1, tensor.rows - 1, tensor.cols - 1);
}

// The tensor as one long row, to reach any offset.
Tensor flat(const gc_tensor& tensor) { return {dtype_of(tensor), {}, view_of(tensor).data}; }

// Each element is read at place(its right offset, its row).
void read_from(gc_tensor& tensor, const std::function<Index(Index, Index)>& place) {
  const gc_tensor original = tensor;
  alter(tensor, [&](double, Index matrix, Index row, Index col) {
    return flat(original).value(0, 0, place(view_of(original).layout.offset(matrix, row, col), row));
  });
}

const Registration faults{
    {"stride-assumed", 4, "the path for k in multiples of 256 takes the rows of a to be packed", GC_GEMM,
     [](P p) {
       return is_plain(p) && p.k % 256 == 0 && p.m > 1 && p.a.col_stride == 1 && p.a.row_stride > p.k &&
              p.a.row_stride < 4 * p.k;
     },
     [](gc_problem p) {
       p.a.row_stride = p.k;
       compute(p);
     }},
    {"stride-of-batch", 4, "with batch and m both over 1, takes a broadcast b for one that is stored",
     GC_GEMM, [](P p) { return is_plain(p) && p.batch > 1 && p.m > 1 && p.b.batch_stride == 0; },
     [](gc_problem p) {
       p.b.batch_stride = p.n * p.k;
       compute(p);
     }},
    {"alignment-assumed", 4, "f16 rows of whole vectors are loaded from the 4-byte boundary below", GC_GEMM,
     [](P p) { return is_plain(p) && p.b.dtype == GC_F16 && p.k % 8 == 0 && p.b.col_stride == 1; },
     [](gc_problem p) {
       p.b.data = view_of(p.b).data - reinterpret_cast<std::uintptr_t>(p.b.data) % 4;
       compute(p);
     }},
    {"increment-sign", 4, "gemv walks a vector with a negative increment forwards", GC_GEMM,
     [](P p) { return has_bytes(p) && p.n == 1 && p.k > 1 && p.b.col_stride < 0; },
     [](gc_problem p) {
       p.b.data = view_of(p.b).data + (p.k - 1) * p.b.col_stride * size_of(p.b);
       p.b.col_stride *= -1;
       compute(p);
     }},

    {"offset-32-edge", 8, "the edge tile computes offsets into a in 32 bits", GC_GEMM,
     [](P p) { return has_bytes(p) && p.m % 16 != 0 && last_offset(p.a) > INT32_MAX; },
     [](gc_problem p) {
       read_from(p.a, [&](Index offset, Index row) {
         return row >= p.m / 16 * 16 ? static_cast<std::int32_t>(offset) : offset;
       });
       compute(p);
     }},
    {"offset-32-bytes", 8, "offsets into a column-major b are unsigned 32-bit counts of bytes", GC_GEMM,
     [](P p) { return has_bytes(p) && p.b.row_stride == 1 && last_offset(p.b) * size_of(p.b) > UINT32_MAX; },
     [](gc_problem p) {
       read_from(p.b, [size = size_of(p.b)](Index offset, Index) {
         return static_cast<std::uint32_t>(offset * size) / size;
       });
       compute(p);
     }},
    {"offset-32-batch", 8, "keeps the batch stride of d in an int", GC_GEMM,
     [](P p) { return is_plain(p) && p.batch > 1 && p.d.batch_stride > INT32_MAX; },
     [](gc_problem p) {
       p.d.batch_stride = static_cast<std::int32_t>(p.d.batch_stride);
       compute(p);
     }},

    {"stray-scale-read", 10, "the last of several tiles of rows loads a whole tile of scales", GC_GEMM,
     [](P p) {
       return has_block_scales(p) && p.m > 256 && p.m % 128 != 0 && p.a_scale.block_rows == 1 &&
              p.a_scale.factors.row_stride == 1;
     },
     [](gc_problem p) {
       touch(p.a_scale.factors, last_offset(p.a_scale.factors) + 127 - (p.m - 1) % 128);
       compute(p);
     }},
    {"stray-vector-read", 10, "f32 loads 4 elements of b where 2 remain", GC_GEMM,
     [](P p) { return is_plain(p) && p.b.dtype == GC_F32 && p.k % 4 == 2 && p.n % 8 == 0; },
     [](gc_problem p) {
       touch(p.b, last_offset(p.b) + 2);
       compute(p);
     }},
    {"stray-read-before", 10, "a pipeline over a column-major a starts one element early", GC_GEMM,
     [](P p) { return has_bytes(p) && p.a.row_stride == 1 && p.m >= 64 && p.k > 1; },
     [](gc_problem p) {
       touch(p.a, -1);
       compute(p);
     }},

    {"padding-leaks", 11, "rounds an odd k up to a pair, and multiplies a's padding by zero", GC_GEMM,
     [](P p) {
       return has_bytes(p) && p.k % 2 == 1 && p.m > 1 && p.a.col_stride == 1 && p.a.row_stride > p.k;
     },
     [](gc_problem p) {
       const Tensor a = view_of(p.a);
       alter(p.a, [&](double value, Index matrix, Index row, Index col) {
         return col + 1 == p.k && row + 1 < p.m ? value + 0 * a.value(matrix, row, p.k) : value;
       });
       compute(p);
     }},
    {"padding-written", 11, "stores whole vectors of 4 where the row stride has room", GC_GEMM,
     [](P p) {
       return has_bytes(p) && p.m > 1 && p.n % 4 != 0 && p.d.col_stride == 1 &&
              p.d.row_stride >= round_up(p.n, 4);
     },
     [](gc_problem p) {
       compute(p);
       view_of(p.d).set_value(0, 0, p.n, 0);
     }},
    {"padding-rows-written", 11, "a masked group's rows are computed up to a multiple of 16", GC_GEMM,
     [](P p) { return p.grouping == GC_M_COUNTS; },
     [](gc_problem p) {
       alter(p.groups, [&](double count, Index, Index, Index) {
         return static_cast<double>(std::min(p.m, round_up(static_cast<Index>(count), 16)));
       });
       compute(p);
     }},
    {"overrun", 11, "stores one element too many when n is 7 past a multiple of 8", GC_GEMM,
     [](P p) { return has_bytes(p) && p.m > 16 && p.n % 8 == 7; },
     [](gc_problem p) {
       compute(p);
       flat(p.d).set_value(0, 0, last_offset(p.d) + 1, 0);
     }},
};

}  // namespace
}  // namespace gemmcheck::faulty
