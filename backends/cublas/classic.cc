// The algorithms of the classic cuBLAS interface, which updates its output in place.
#include "backends/cublas/common.h"

namespace gemmcheck::cublas {
namespace {

constexpr std::uint32_t features =
    GC_STRIDES | GC_EMPTY | GC_ALPHA | GC_BETA | GC_SEPARATE_C | GC_GLOBAL_SCALES;

int narrow(Index value) { return static_cast<int>(value); }

const char* plan_types(const gc_problem& problem, gc_plan& plan) {
  const gc_dtype input = problem.a.dtype;
  const gc_dtype output = problem.d.dtype;
  const bool half = input == GC_F16 || input == GC_BF16;
  const bool pairs = (output == input && (half || input == GC_F32 || input == GC_F64)) ||
                     (output == GC_F32 && (half || input == GC_TF32)) || (input == GC_I8 && output == GC_I32);
  if (!pairs || problem.b.dtype != input || problem.c.dtype != output)
    return "has no such combination of dtypes";
  if (output != GC_I32 && (problem.features & GC_GLOBAL_SCALES) != 0) return "does not take global scales";
  static std::string arithmetic;
  arithmetic = with_declared_epilogue("", problem);
  plan.arithmetic = arithmetic.c_str();
  plan.workspace_bytes = library_workspace_bytes;
  plan.alignment = input == GC_I8 ? 4 : 0;
  plan.promises = GC_DETERMINISTIC | GC_CAPTURABLE;
  return nullptr;
}

void prepare_output(const gc_problem& problem, const gc_call& call) {
  write_carried_scale(problem, call);
  if (problem.c.data != problem.d.data) copy_on_device(view_of(problem.c), view_of(problem.d), call);
}

const char* plan_gemm(const gc_problem* problem, gc_plan* plan, const void* /*context*/) {
  if (const char* const refusal = plan_types(*problem, *plan)) return refusal;
  const auto call = as_blas_gemm(*problem);
  if (!call) return gemm_layout_refusal(*problem);
  const Index strides = call->a.leading | call->b.leading |
                        (problem->batch > 1 ? call->a.batch_stride | call->b.batch_stride : 0);
  return problem->a.dtype == GC_I8 && strides % 4 != 0
             ? "int8 needs leading dimensions that are multiples of 4"
             : nullptr;
}

const char* plan_loop(const gc_problem* problem, gc_plan* plan, const void* context) {
  return problem->batch == 1 ? "is for batches" : plan_gemm(problem, plan, context);
}

const char* run_loop(const gc_problem* problem, const gc_call* call) {
  prepare_output(*problem, *call);
  const cublasComputeType_t compute = compute_type(*problem);
  const Scalar alpha(problem->alpha, compute);
  const Scalar beta(problem->beta, compute);
  const cudaDataType input = cuda_type(problem->a).value();
  cublasHandle_t handle = handle_for(*call);
  for (Index i = 0; i < problem->batch; ++i) {
    const auto [item, swapped, a, b, d] = as_blas_gemm(batch_item(*problem, i)).value();
    const cublasStatus_t status = cublasGemmEx(
        handle, operation(a), operation(b), narrow(item.m), narrow(item.n), narrow(item.k), alpha.address(),
        a.data, input, narrow(a.leading), b.data, input, narrow(b.leading), beta.address(), d.data,
        cuda_type(item.d).value(), narrow(d.leading), compute, CUBLAS_GEMM_DEFAULT);
    if (status != CUBLAS_STATUS_SUCCESS) return outcome(status);
  }
  return nullptr;
}

const char* run_batched(const gc_problem* problem, const gc_call* call) {
  prepare_output(*problem, *call);
  const cublasComputeType_t compute = compute_type(*problem);
  const cudaDataType input = cuda_type(problem->a).value();
  const auto [whole, swapped, a, b, d] = as_blas_gemm(*problem).value();
  return outcome(cublasGemmStridedBatchedEx(
      handle_for(*call), operation(a), operation(b), narrow(whole.m), narrow(whole.n), narrow(whole.k),
      Scalar(whole.alpha, compute).address(), a.data, input, narrow(a.leading), a.batch_stride, b.data, input,
      narrow(b.leading), b.batch_stride, Scalar(whole.beta, compute).address(), d.data,
      cuda_type(whole.d).value(), narrow(d.leading), d.batch_stride, narrow(whole.batch), compute,
      CUBLAS_GEMM_DEFAULT));
}

const char* plan_gemv(const gc_problem* problem, gc_plan* plan, const void* /*context*/) {
  if (problem->a.dtype == GC_I8) return "has no int8 form";
  const char* const refusal = gemv_layout_refusal(*problem);
  return refusal != nullptr ? refusal : plan_types(*problem, *plan);
}

template <class Real, class Input, class Output>
using BatchedGemv = cublasStatus_t(cublasHandle_t, cublasOperation_t, int, int, const Real*, const Input*,
                                   int, long long, const Input*, int, long long, const Real*, Output*, int,
                                   long long, int);

template <class Real, class Input, class Output>
const char* call_gemv(BatchedGemv<Real, Input, Output>* routine, const gc_problem& problem,
                      const gc_call& call) {
  const auto [rows, cols, a, x, y] = as_blas_gemv(problem).value();
  const auto alpha = static_cast<Real>(problem.alpha);
  const auto beta = static_cast<Real>(problem.beta);
  return outcome(routine(handle_for(call), operation(a), narrow(rows), narrow(cols), &alpha,
                         static_cast<const Input*>(a.data), narrow(a.leading), a.batch_stride,
                         static_cast<const Input*>(x.data), narrow(x.increment), x.batch_stride, &beta,
                         static_cast<Output*>(y.data), narrow(y.increment), y.batch_stride,
                         narrow(problem.batch)));
}

// The plain routine, in the form of the batched one.
template <class Real, auto routine>
cublasStatus_t single_gemv(cublasHandle_t handle, cublasOperation_t transposition, int rows, int cols,
                           const Real* alpha, const Real* a, int leading, long long /*a_stride*/,
                           const Real* x, int x_increment, long long /*x_stride*/, const Real* beta, Real* y,
                           int y_increment, long long /*y_stride*/, int /*batch*/) {
  return routine(handle, transposition, rows, cols, alpha, a, leading, x, x_increment, beta, y, y_increment);
}

const char* run_gemv(const gc_problem* problem, const gc_call* call) {
  prepare_output(*problem, *call);
  const bool wide = problem->d.dtype == GC_F32;
  const bool single = problem->batch == 1;
  switch (problem->a.dtype) {
    case GC_F64:
      return call_gemv(single ? single_gemv<double, cublasDgemv> : cublasDgemvStridedBatched, *problem,
                       *call);
    case GC_F16:
      return wide ? call_gemv(cublasHSSgemvStridedBatched, *problem, *call)
                  : call_gemv(cublasHSHgemvStridedBatched, *problem, *call);
    case GC_BF16:
      return wide ? call_gemv(cublasTSSgemvStridedBatched, *problem, *call)
                  : call_gemv(cublasTSTgemvStridedBatched, *problem, *call);
    default:
      return call_gemv(single ? single_gemv<float, cublasSgemv> : cublasSgemvStridedBatched, *problem, *call);
  }
}

}  // namespace

gc_algorithm gemv_algorithm() { return {"gemv", GC_GEMM, features | GC_BATCH, plan_gemv, run_gemv}; }
gc_algorithm gemm_algorithm() { return {"gemm", GC_GEMM, features, plan_gemm, run_loop}; }
gc_algorithm batched_algorithm() { return {"batched", GC_GEMM, features | GC_BATCH, plan_gemm, run_batched}; }
gc_algorithm loop_algorithm() { return {"loop", GC_GEMM, features | GC_BATCH, plan_loop, run_loop}; }

}  // namespace gemmcheck::cublas
