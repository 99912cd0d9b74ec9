// NVIDIA CUTLASS's device GEMV as a backend:
//
//   gemmcheck check --backend ./cutlass_gemv.so --suite cutlass-gemv
#include <cutlass/epilogue/thread/linear_combination.h>
#include <cutlass/gemm/device/gemv.h>
#include <cutlass/gemm/kernel/gemv.h>
#include <gemmcheck/backend.h>

namespace {

template <class Input, class Output>
const char* launch(const gc_problem& p, void* stream) {
  using Epilogue = cutlass::epilogue::thread::LinearCombination<Output, 1, float, float>;
  using Gemv = cutlass::gemm::device::Gemv<
      cutlass::gemm::kernel::Gemv<Input, cutlass::layout::ColumnMajor, Input, Output, float, Epilogue>>;
  const typename Gemv::Arguments arguments({static_cast<int>(p.m), static_cast<int>(p.k)}, 1,
                                           {static_cast<float>(p.alpha), static_cast<float>(p.beta)},
                                           {static_cast<Input*>(p.a.data), p.a.col_stride}, p.b.data,
                                           p.c.data, p.d.data, 0, 0, 0, 0);
  const cutlass::Status status = Gemv()(arguments, nullptr, static_cast<cudaStream_t>(stream));
  return status == cutlass::Status::kSuccess ? nullptr : cutlassGetStatusString(status);
}

const char* run(const gc_problem* p, const gc_call* call) {
  if (p->a.dtype == GC_F32) return launch<float, float>(*p, call->stream);
  return (p->d.dtype == GC_F32 ? launch<cutlass::half_t, float>
                               : launch<cutlass::half_t, cutlass::half_t>)(*p, call->stream);
}

}  // namespace

const char* gemmcheck_backend(const char* /*argument*/, gc_backend* backend) {
  static const gc_algorithm algorithm = {"gemv",
                                         GC_GEMM,
                                         0,
                                         nullptr,
                                         run,
                                         nullptr,
                                         "n=1 a=f32,f16 d=f32 c=d,f32 a.order=col a.pad=* alpha=* beta=*\n"
                                         "n=1 a=f16 d=f16 c=d,f16 a.order=col a.pad=* alpha=* beta=*"};
  backend->version = "CUTLASS";
  backend->device = "cuda";
  backend->algorithms = &algorithm;
  backend->algorithm_count = 1;
  return nullptr;
}
