// Times each way to do the matrix product, the experts' products and attention on the first NVIDIA card, at
// the shapes that training gives them.
//
//   kernel_bench [PART OF A NAME]
#include <algorithm>
#include <cmath>

#include "backend/gpu/gpu.h"
#include "base/error.h"
#include "base/system.h"
#include "graph/graph.h"
#include "graph/place.h"
#include "plan/differentiate.h"
#include "plan/products.h"

namespace hone {
namespace {

// A graph's buffers on a device, full of random numbers: zeros would multiply faster.
class Memory {
 public:
  Memory(Device& device, Graph& graph) {
    std::vector<Op> fills;
    for (const Buffer& buffer : graph.buffers) {
      const int index = static_cast<int>(buffers_.size());
      buffers_.push_back(device.allocate(buffer.bytes()));
      if (buffer.dtype == DType::bf16 || buffer.dtype == DType::f32)
        fills.emplace_back(FillNormal{bind(graph.whole(index)), random::draw(0, index)});
    }
    device.prepare(fills)->run();
  }

  [[nodiscard]] Tensor bind(Tensor tensor) const {
    tensor.data = buffers_[tensor.buffer].get() + tensor.offset * size_of(tensor.dtype);
    return tensor;
  }
  [[nodiscard]] Op bind(Op op) const {
    for (const Operand& operand : operands_of(op)) *operand.tensor = bind(*operand.tensor);
    return op;
  }

 private:
  std::vector<std::shared_ptr<std::byte>> buffers_;
};

// It runs for long enough that the card's power limit sets its clock, and the second half is timed.
double seconds_of(Device& device, Executable& executable) {
  double seconds = 1e-4;
  for (const double span : {0.002, 0.1, 0.1}) {
    const int repeats = static_cast<int>(span / seconds) + 1;
    const double start = now();
    for (int i = 0; i < repeats; ++i) executable.run();
    device.wait();
    seconds = (now() - start) / repeats;
  }
  return seconds;
}

// Runs the ops before those with FLOPs once, and times those. Ways that are far from the fastest are left
// out.
void time_ops(Device& device, const std::string& name, const Graph& graph, const Memory& memory) {
  for (const Op& unbound : graph.segments[0].ops) {
    const Op op = memory.bind(unbound);
    std::vector<Device::Way> ways = device.other_ways(op);
    ways.insert(ways.begin(), {"as chosen", device.prepare({op})});
    ways.front().executable->run();
    if (flops_of(op) == 0) continue;
    fmt::print("{}, {}:", name, name_of(op));
    const auto quickly = [](const Device::Way& way) {
      return way.executable->run_timed(), way.executable->run_timed().front();
    };
    const double usual = quickly(ways.front());
    for (const Device::Way& way : ways) {
      if (quickly(way) > 2.5 * usual) continue;
      const double seconds = seconds_of(device, *way.executable);
      fmt::print(" {} {:.1f} us, {:.0f} TFLOP/s;", way.name, seconds * 1e6, flops_of(op) / seconds * 1e-12);
    }
    fmt::print("\n");
  }
}

struct Product {
  const char* purpose;
  int64_t m, n, k;
  MatmulForm form;
  DType result = DType::bf16;
  DType factors = DType::bf16;
};

void time_product(Device& device, const Product& product, std::string_view filter) {
  const auto& [purpose, m, n, k, form, result, factors] = product;
  const std::string name = fmt::format("{}, {} x {} x {}", purpose, m, n, k);
  if (name.find(filter) == std::string::npos) return;
  Graph graph;
  const Tensor a = form.transpose_a ? graph.temporary(factors, k, m) : graph.temporary(factors, m, k);
  const Tensor b = form.transpose_b ? graph.temporary(factors, n, k) : graph.temporary(factors, k, n);
  matmul_into(graph.temporary(result, m, n), a, b, form);
  narrow_products(graph);
  time_ops(device, name, graph, Memory(device, graph));
}

struct Batch {
  int rows, length, width, heads, kv_heads;
};

void time_attention(Device& device, const Batch& batch, std::string_view filter) {
  const auto [rows, length, width, heads, kv_heads] = batch;
  const std::string name =
      fmt::format("causal, {} x {} x {}, {} heads over {}", rows, length, width, heads, kv_heads);
  if (name.find(filter) == std::string::npos) return;
  const int tokens = rows * length;
  Graph graph;
  const Tensor x = graph.state("x", DType::bf16, tokens, (heads + 2 * kv_heads) * width);
  const Tensor qkv = add(x, x);
  const Tensor places = graph.state("places", DType::i32, tokens, place_width);
  const Tensor out = attend(qkv.col_range(0, heads * width), qkv.col_range(heads * width, kv_heads * width),
                            qkv.col_range((heads + kv_heads) * width, kv_heads * width), places,
                            {.heads = heads,
                             .kv_heads = kv_heads,
                             .scale = 1 / std::sqrt(static_cast<float>(width)),
                             .longest = length});
  differentiate(graph, {out,
                        graph.state("d_out", out.dtype, out.rows, out.cols),
                        {{x.buffer, graph.state("d_x", x.dtype, x.rows, x.cols)}}});

  const Memory memory(device, graph);
  std::vector<Place> list(tokens);
  for (int i = 0; i < tokens; ++i)
    list[i] = {i % length, i / length, i / length * length, (i / length + 1) * length};
  device.write(memory.bind(places).data, std::as_bytes(std::span(list)));
  time_ops(device, name, graph, memory);
}

struct Experts {
  const char* purpose;
  int count, slots, n, k;
  bool transpose_b = true;
  bool has_bias = false;
};

// The busiest has about three times the rows of the idlest.
std::vector<int> uneven_offsets(const Experts& experts) {
  std::vector<double> ends{0};
  for (int e = 0; e < experts.count; ++e)
    ends.push_back(ends.back() + 0.5 + random::uniform(random::draw(1, e)));
  std::vector<int> offsets;
  offsets.reserve(ends.size());
  for (const double end : ends) offsets.push_back(static_cast<int>(end / ends.back() * experts.slots));
  return offsets;
}

// The product, its input's gradient, and its weights' gradient.
void time_experts(Device& device, const Experts& experts, std::string_view filter) {
  const auto& [purpose, count, slots, n, k, transpose_b, has_bias] = experts;
  const std::string name = fmt::format("{}, {} experts, {} x {} x {}", purpose, count, slots, n, k);
  if (name.find(filter) == std::string::npos) return;
  Graph graph;
  const auto state = [&](const char* role, int64_t rows, int64_t cols) {
    return graph.state(role, DType::bf16, rows, cols);
  };
  const Tensor x = state("x", slots, k);
  const Tensor stack = state("stack", count * n, k);
  const Tensor offsets = graph.state("offsets", DType::i32, 1, count + 1);
  const Tensor out = grouped_matmul(add(x, x), stack, offsets, {.transpose_b = transpose_b},
                                    has_bias ? state("bias", count, n) : Tensor{});
  differentiate(graph,
                {out,
                 state("d_out", slots, n),
                 {{x.buffer, state("d_x", slots, k)}, {stack.buffer, state("d_stack", count * n, k)}}});

  const Memory memory(device, graph);
  const std::vector<int> list = uneven_offsets(experts);
  device.write(memory.bind(offsets).data, std::as_bytes(std::span(list)));
  time_ops(device, name, graph, memory);
}

constexpr MatmulForm by_transpose{.transpose_b = true};
constexpr MatmulForm weight_gradient{.transpose_a = true, .accumulate = true};

constexpr Product products[] = {
    {"square", 8192, 8192, 8192, by_transpose},
    {"linear layer", 4096, 14336, 4096, by_transpose},
    {"its input's gradient", 4096, 4096, 14336, {}},
    {"its weight's gradient", 14336, 4096, 4096, weight_gradient},
    {"layer in FP8", 4096, 14336, 4096, {.transpose_b = true, .in_fp8 = true}},
    {"its input's gradient in FP8", 4096, 4096, 14336, {.in_fp8 = true}},
    {"narrow layer", 32768, 768, 768, {}},
    {"short batch", 1024, 2048, 2048, by_transpose},
    {"LoRA down", 4096, 48, 4096, by_transpose},
    {"gradient of LoRA down", 48, 4096, 4096, weight_gradient, DType::f32},
    {"decoding", 1, 14336, 4096, by_transpose},
    {"square in float32", 4096, 4096, 4096, by_transpose, DType::f32, DType::f32},
};

constexpr Experts layers_of_experts[] = {
    {"Mixtral's gate and up", 8, 16384, 28672, 4096},
    {"Mixtral's down", 8, 16384, 4096, 14336},
    {"DeepSeek-V2-Lite's gate and up", 64, 24576, 2816, 2048},
    {"DeepSeek-V2-Lite's down", 64, 24576, 2048, 1408},
    {"GPT-OSS's gate and up", 32, 16384, 5760, 2880, false, true},
    {"GPT-OSS's down", 32, 16384, 2880, 2880, false, true},
    {"LoRA down", 32, 16384, 16, 2880},
    {"LoRA up", 32, 16384, 5760, 16},
    {"decoding", 128, 4, 5760, 2880, false, true},
};

constexpr Batch batches[] = {
    {2, 2048, 128, 32, 8},  {1, 8192, 128, 32, 8}, {8, 2048, 64, 32, 8},
    {32, 1024, 64, 12, 12}, {2, 512, 64, 32, 8},
};

}  // namespace
}  // namespace hone

int main(int count, char** words) {
  using namespace hone;
  const std::string_view filter = count > 1 ? words[1] : "";
  try {
    const auto device = open_cuda(0);
    fmt::print("{}\n", device->name());
    for (const Product& product : products) time_product(*device, product, filter);
    for (const Experts& experts : layers_of_experts) time_experts(*device, experts, filter);
    for (const Batch& batch : batches) time_attention(*device, batch, filter);
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
