# The products are compiled again here, so that each runs whichever of them this processor would choose.
set(kernels ${PROJECT_SOURCE_DIR}/kernels/cpu)
find_package(OpenMP REQUIRED COMPONENTS CXX)
memgrid_tests(cpu SOURCES ${kernels}/blocked_product.cpp ${kernels}/library_product.cpp
  LINK memgrid_cpu_headers memgrid_kernels OpenMP::OpenMP_CXX ${DNNL_LIBRARY})
target_compile_options(test_cpu PRIVATE -fsanitize=address)
target_link_options(test_cpu PRIVATE -fsanitize=address)
