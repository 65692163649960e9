#include "train/ceilings.h"

#include <functional>

#include "base/system.h"
#include "plan/products.h"

namespace hone {
namespace {

// A card that has just been idle is faster than it can stay.
constexpr double held_seconds = 0.4;

// Of the op that `build` ends with. The others make its inputs.
double rate_of(Device& device, double (*amount_of)(const Op&), const std::function<void(Graph&)>& build) {
  const auto built = [&](Graph& graph) -> Graph& {
    build(graph);
    narrow_products(graph);
    return graph;
  };
  Engine engine;
  Graph reserved, loaded;
  engine.reserve(built(reserved));
  engine.allocate(device);
  const Runnable program = engine.load(built(loaded));
  engine.run(program);
  const Op& op = program.segments.front().ops.back();
  const std::vector<Op> repeats(device.is_gpu() ? 16 : 1, op);
  const auto executable = device.prepare(repeats);
  double runs = 0;
  const double start = now();
  for (; now() - start < held_seconds; ++runs) {
    executable->run();
    device.wait();
  }
  return runs * static_cast<double>(repeats.size()) * amount_of(op) / (now() - start);
}

Tensor random_matrix(Graph& graph, DType type, int64_t rows, int64_t cols) {
  const Tensor matrix = graph.temporary(type, rows, cols);
  fill_normal(matrix, matrix.buffer, 1);
  return matrix;
}

// It grows until it is long enough to time, so that it suits an H200 and a simulator alike.
template <typename Build>
double rate_of_largest(Device& device, int64_t room, double (*amount_of)(const Op&), Build build) {
  double rate = 0;
  for (int64_t side = 128; side <= 8192; side *= 4) {
    double amount = 0;
    rate = rate_of(device, amount_of, [&](Graph& graph) {
      build(graph, side);
      amount = amount_of(graph.segments.front().ops.back());
    });
    if (16 * amount / rate > held_seconds || 8 * (4 * side) * (4 * side) > room) break;
  }
  return rate;
}

}  // namespace

Ceilings Ceilings::measure(Device& device, const Profile& profile, int64_t room) {
  Ceilings ceilings;
  ceilings.bytes = rate_of_largest(device, room, bytes_of, [](Graph& graph, int64_t side) {
    const Tensor x = random_matrix(graph, DType::f32, side, side);
    copy_into(graph.temporary_like(x), x);
  });
  for (const auto& [name, op] : profile) {
    if (op.flops == 0 || ceilings.flops.contains(op.type)) continue;
    const bool in_fp8 = op.type == DType::e4m3;
    const DType type = in_fp8 ? DType::bf16 : op.type;
    ceilings.flops[op.type] = rate_of_largest(device, room, flops_of, [&](Graph& graph, int64_t side) {
      matmul(random_matrix(graph, type, side, side / 2), random_matrix(graph, type, side, side / 2),
             {.transpose_b = true, .in_fp8 = in_fp8});
    });
  }
  return ceilings;
}

double Ceilings::seconds_of_flops(const OpTime& op) const {
  return op.flops > 0 ? op.flops / flops.at(op.type) : 0;
}

}  // namespace hone
