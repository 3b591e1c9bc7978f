#include "cpu/library_product.hpp"

#include <cstdio>
#include <oneapi/dnnl/dnnl.hpp>
#include <utility>

#include "cpu/tasks.hpp"

namespace memgrid::cpu {
namespace {

using kernels::Matmul;
using kernels::Matrix;

/// The matrix as f32: itself, or a widened copy taken from `spare`.
Matrix widened(const Matrix& matrix, int64_t rows, int64_t columns, float*& spare) {
  if (!matrix.data.is_narrow) return matrix;
  if (matrix.transposed) std::swap(rows, columns);
  const kernels::Floats copy{std::exchange(spare, spare + rows * columns)};
  run_all(kernels::CopyColumns{{matrix.data, matrix.stride}, copy, columns, {rows, columns}});
  return {copy, columns, 0, matrix.transposed};
}

void multiply_in_f32(const Matmul& call, float* spare) {
  const Matrix a = widened(call.a, call.m, call.k, spare);
  const Matrix b = widened(call.b, call.k, call.n, spare);
  const dnnl_status_t status =
      dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', call.m, call.n, call.k, call.scale, a.data.wide(),
                 a.stride, b.data.wide(), b.stride, call.plus ? 1 : 0, call.out.data.wide(), call.out.stride);
  if (status == dnnl_success) return;
  // An exception cannot leave a parallel region.
  std::fprintf(stderr, "memgrid: oneDNN failed to multiply, with status %d\n", status);
  std::abort();
}

dnnl::memory::desc layout_of(const Matrix& matrix, int64_t rows, int64_t columns) {
  using Dims = dnnl::memory::dims;
  return {{rows, columns},
          matrix.data.is_narrow ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32,
          matrix.transposed ? Dims{1, matrix.stride} : Dims{matrix.stride, 1}};
}

}  // namespace

PreparedProduct prepare_primitive(const Matmul& call) {
  const OneLibraryThread alone;
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  dnnl::post_ops after;
  if (call.plus) after.append_sum();
  attributes.set_post_ops(after);
  const auto a = layout_of(call.a, call.m, call.k);
  const auto b = layout_of(call.b, call.k, call.n);
  const auto out = layout_of(call.out, call.m, call.n);
#if DNNL_VERSION_MAJOR >= 3
  const dnnl::matmul::primitive_desc plan(engine, a, b, out, attributes);
#else
  const dnnl::matmul::primitive_desc plan({a, b, out}, attributes, engine);
#endif
  const std::unordered_map<int, dnnl::memory> arguments{
      {DNNL_ARG_SRC, {a, engine, call.a.data.data}},
      {DNNL_ARG_WEIGHTS, {b, engine, call.b.data.data}},
      {DNNL_ARG_DST, {out, engine, nullptr}},
      {DNNL_ARG_SCRATCHPAD, {plan.scratchpad_desc(), engine, nullptr}}};
  const auto multiply = [arguments, engine, primitive = dnnl::matmul(plan), stream = dnnl::stream(engine)](
                            const Matmul& now, float* spare) {
    arguments.at(DNNL_ARG_DST).set_data_handle(now.out.data.data);
    arguments.at(DNNL_ARG_SCRATCHPAD).set_data_handle(spare);
    primitive.execute(stream, arguments);
  };
  return {multiply, static_cast<int64_t>(plan.scratchpad_desc().get_size() / sizeof(float)) + 1};
}

bool has_bf16_instructions() {
  const auto wanted = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & wanted) == wanted;
}

PreparedProduct prepare_library_product(const Matmul& call) {
  constexpr int64_t kLeastSide = 64;  // Smaller products gain nothing from the primitive.
  if (!call.a.data.is_narrow) return {multiply_in_f32};
  if (has_bf16_instructions() && call.scale == 1 && std::min({call.m, call.n, call.k}) >= kLeastSide)
    return prepare_primitive(call);
  return {multiply_in_f32, (call.m + call.n) * call.k};
}

}  // namespace memgrid::cpu
