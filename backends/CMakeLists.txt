add_library(gemmcheck_interface INTERFACE)
target_include_directories(gemmcheck_interface INTERFACE include)

add_library(gemmcheck_cpu_kernels STATIC cpu/elementwise.cc cpu/gemm.cc)
target_link_libraries(gemmcheck_cpu_kernels PUBLIC gemmcheck_formats gemmcheck_interface
  PRIVATE Eigen3::Eigen OpenMP::OpenMP_CXX)

# Eigen's own threads wait for each other by spinning, which is slow on a busy machine.
target_compile_definitions(gemmcheck_cpu_kernels PRIVATE EIGEN_DONT_PARALLELIZE)

gemmcheck_add_module(host DIRECTORY devices SOURCES devices/host.cc)
gemmcheck_add_module(cpu DIRECTORY backends SOURCES cpu/backend.cc LIBRARIES gemmcheck_cpu_kernels)
gemmcheck_add_module(cblas DIRECTORY backends SOURCES cblas/cblas.cc LIBRARIES ${CMAKE_DL_LIBS})

if(CUDAToolkit_FOUND)
  gemmcheck_add_module(cuda DIRECTORY devices SOURCES devices/cuda.cu)
  gemmcheck_add_module(cublas DIRECTORY backends
    SOURCES cublas/backend.cc cublas/classic.cc cublas/lt.cc cublas/lt_scales.cc
    LIBRARIES CUDA::cublas CUDA::cublasLt CUDA::cudart_static)
endif()
