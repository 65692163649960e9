#include "backend/cpu/onednn.h"

#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>

#include <algorithm>
#include <array>
#include <compare>
#include <cstring>
#include <map>

#include "backend/cpu/tile.h"
#include "backend/cpu/work.h"
#include "base/error.h"

static_assert(DNNL_CPU_THREADING_RUNTIME == DNNL_RUNTIME_OMP ||
                  DNNL_CPU_THREADING_RUNTIME == DNNL_RUNTIME_SEQ,
              "hone keeps oneDNN to one thread, and needs a build of it that is sequential or uses OpenMP");

// Weak, so that it is found in whichever OpenMP library oneDNN brings along, and we link none ourselves.
extern "C" [[gnu::weak]] void omp_set_num_threads(int count);

namespace hone::cpu {
namespace {

// The threads are ours, so oneDNN must start none. OpenMP keeps this setting for each thread.
void stay_on_this_thread() {
  if constexpr (DNNL_CPU_THREADING_RUNTIME == DNNL_RUNTIME_OMP) {
    expect(omp_set_num_threads != nullptr, "oneDNN's OpenMP library to be loaded");
    omp_set_num_threads(1);
  }
}

// The number of an instruction set holds the bits of all those that it extends.
bool has(dnnl_cpu_isa_t set) { return (dnnl_get_effective_cpu_isa() & set) == set; }

void check(dnnl_status_t status) {
  if (status != dnnl_success) fail("oneDNN failed in a bf16 product: {}", dnnl_status2str(status));
}

template <typename Object>
using Owned = std::unique_ptr<Object, dnnl_status_t (*)(Object*)>;

template <typename Object, typename Create, typename... Arguments>
Owned<Object> make(Create create, dnnl_status_t (*destroy)(Object*), Arguments... arguments) {
  Object* object = nullptr;
  check(create(&object, arguments...));
  return {object, destroy};
}

// oneDNN 2 keeps its fastest kernels for dense operands, so all three are dense.
struct Shape {
  int64_t rows, cols, depth;
  bool transpose_a, transpose_b, accumulate;

  auto operator<=>(const Shape&) const = default;
};

auto describe(int64_t rows, int64_t cols, dnnl_data_type_t type, bool transposed) {
  const dnnl_dims_t sizes{rows, cols};
  const dnnl_format_tag_t order = transposed ? dnnl_ba : dnnl_ab;
#if DNNL_VERSION_MAJOR >= 3
  return make(dnnl_memory_desc_create_with_tag, dnnl_memory_desc_destroy, 2, sizes, type, order);
#else
  auto description = std::make_unique<dnnl_memory_desc_t>();
  check(dnnl_memory_desc_init_by_tag(description.get(), 2, sizes, type, order));
  return description;
#endif
}

Owned<dnnl_primitive_desc> describe(const Shape& shape, dnnl_engine_t engine) {
  const auto a = describe(shape.rows, shape.depth, dnnl_bf16, shape.transpose_a);
  const auto b = describe(shape.depth, shape.cols, dnnl_bf16, shape.transpose_b);
  const auto sums = describe(shape.rows, shape.cols, dnnl_f32, false);
  const auto after = make(dnnl_post_ops_create, dnnl_post_ops_destroy);
  const auto attributes = make(dnnl_primitive_attr_create, dnnl_primitive_attr_destroy);
  // Only with scratch memory of the caller's may several threads run one kernel.
  check(dnnl_primitive_attr_set_scratchpad_mode(attributes.get(), dnnl_scratchpad_mode_user));
#if DNNL_VERSION_MAJOR >= 3
  if (shape.accumulate) check(dnnl_post_ops_append_sum(after.get(), 1, 0, dnnl_data_type_undef));
  check(dnnl_primitive_attr_set_post_ops(attributes.get(), after.get()));
  return make(dnnl_matmul_primitive_desc_create, dnnl_primitive_desc_destroy, engine, a.get(), b.get(),
              nullptr, sums.get(), attributes.get());
#else
  if (shape.accumulate) check(dnnl_post_ops_append_sum(after.get(), 1));
  check(dnnl_primitive_attr_set_post_ops(attributes.get(), after.get()));
  dnnl_matmul_desc_t product;
  check(dnnl_matmul_desc_init(&product, a.get(), b.get(), nullptr, sums.get()));
  return make(dnnl_primitive_desc_create, dnnl_primitive_desc_destroy, &product, attributes.get(), engine,
              nullptr);
#endif
}

class Kernel {
 public:
  Kernel(const Shape& shape, dnnl_engine_t engine)
      : engine_(engine),
        description_(describe(shape, engine)),
        primitive_(make(dnnl_primitive_create, dnnl_primitive_destroy, description_.get())) {}

  void run(dnnl_stream_t stream, void* a, void* b, void* sums) const {
    thread_local Scratch scratch;
    const auto scratch_bytes =
        static_cast<int64_t>(dnnl_memory_desc_get_size(layout(dnnl_query_scratchpad_md)));
    const std::array memories{wrap(dnnl_query_src_md, a), wrap(dnnl_query_weights_md, b),
                              wrap(dnnl_query_dst_md, sums),
                              wrap(dnnl_query_scratchpad_md, scratch.take<std::byte>(scratch_bytes))};
    const std::array<dnnl_exec_arg_t, 4> arguments{{{DNNL_ARG_SRC, memories[0].get()},
                                                    {DNNL_ARG_WEIGHTS, memories[1].get()},
                                                    {DNNL_ARG_DST, memories[2].get()},
                                                    {DNNL_ARG_SCRATCHPAD, memories[3].get()}}};
    check(dnnl_primitive_execute(primitive_.get(), stream, arguments.size(), arguments.data()));
    check(dnnl_stream_wait(stream));
  }

 private:
  [[nodiscard]] auto layout(dnnl_query_t operand) const -> decltype(dnnl_primitive_desc_query_md({}, {}, 0)) {
    return dnnl_primitive_desc_query_md(description_.get(), operand, 0);
  }

  Owned<dnnl_memory> wrap(dnnl_query_t operand, void* data) const {
    return make(dnnl_memory_create, dnnl_memory_destroy, layout(operand), engine_, data);
  }

  dnnl_engine_t engine_;
  Owned<dnnl_primitive_desc> description_;
  Owned<dnnl_primitive> primitive_;
};

// Calls visit(block, shape) for each block of the tile's depth. Their size bounds the copies of the factors.
template <typename Visit>
void for_each_block(const Matmul& tile, const Visit& visit) {
  const int64_t step = depth_block(tile, 1024);
  for (int64_t k = 0; k < tile.depth(); k += step) {
    const Matmul block = depth_range(tile, k, std::min(step, tile.depth() - k));
    visit(block, Shape{tile.out.rows, tile.out.cols, block.depth(), tile.form.transpose_a,
                       tile.form.transpose_b, k > 0});
  }
}

void* dense(const Tensor& matrix, Scratch& scratch) {
  if (matrix.is_dense()) return matrix.data;
  auto* const copy = scratch.take<uint16_t>(matrix.size());
  for (int64_t row = 0; row < matrix.rows; ++row) {
    std::copy_n(row_of<uint16_t>(matrix, row), matrix.cols, copy + row * matrix.cols);
  }
  return copy;
}

}  // namespace

struct OneDnn::Kernels {
  Owned<dnnl_engine> engine = make(dnnl_engine_create, dnnl_engine_destroy, dnnl_cpu, 0);
  std::map<Shape, Kernel> by_shape;
};

OneDnn::OneDnn() : kernels_(std::make_unique<Kernels>()) {}
OneDnn::~OneDnn() = default;

bool OneDnn::has_native_bf16() { return has(dnnl_cpu_isa_avx512_core_bf16); }
bool OneDnn::has_amx() { return has(dnnl_cpu_isa_avx512_core_amx); }

void OneDnn::prepare(const Matmul& tile) {
  stay_on_this_thread();
  for_each_block(tile, [&](const Matmul&, const Shape& shape) {
    kernels_->by_shape.try_emplace(shape, shape, kernels_->engine.get());
  });
}

void OneDnn::multiply(const Matmul& tile) const {
  stay_on_this_thread();
  thread_local Scratch a, b, sums;
  const auto stream =
      make(dnnl_stream_create, dnnl_stream_destroy, kernels_->engine.get(), dnnl_stream_default_flags);
  float* const values = sums.take(tile.out.size());
  for_each_block(tile, [&](const Matmul& block, const Shape& shape) {
    kernels_->by_shape.at(shape).run(stream.get(), dense(block.a, a), dense(block.b, b), values);
  });
  finish_tile(tile, matrix_at(values, DType::f32, tile.out.rows, tile.out.cols, tile.out.cols));
}

}  // namespace hone::cpu
