// What the checks of the experts' products cannot hold: NaN, and stacks too large for the reference.
#include <cmath>

#include "backend/check/case.h"
#include "backend/gpu/cards.h"

namespace hone {
namespace {

class ExpertsKernels : public test::OnEachGpu {
 protected:
  Tensor offsets_of(const std::vector<int>& list) {
    return built_.input(DType::i32, 1, std::ssize(list), std::as_bytes(std::span(list)));
  }

  // A tensor's bytes after all the ops.
  std::vector<std::byte> bytes_of(const Tensor& tensor) {
    if (!on_device_) run();
    std::vector<std::byte> bytes(tensor.bytes());
    device_->read(bytes, memory_->bind(tensor, on_device_.get()).data);
    return bytes;
  }

  Case built_{DType::bf16, DType::bf16};

 private:
  void run() {
    memory_.emplace(built_);
    on_device_ = device_->allocate(std::ssize(memory_->bytes));
    device_->write(on_device_.get(), memory_->bytes);
    std::vector<Op> ops;
    for (const Op& op : built_.graph.segments.front().ops) ops.push_back(memory_->bind(op, on_device_.get()));
    device_->prepare(ops)->run();
    device_->wait();
  }

  std::optional<CaseMemory> memory_;
  std::shared_ptr<std::byte> on_device_;
};

TEST_P(ExpertsKernels, NanInTheRowsOfItsNeighboursDoesNotReachAnExpertsGradient) {
  constexpr int64_t side = 72;
  std::vector<float> values(3 * side, NAN);
  values.resize(8 * side, 1);
  values.resize(10 * side, NAN);
  const Tensor x = built_.values(DType::bf16, 10, side, values);
  const Tensor out = built_.graph.temporary(DType::bf16, 3, side * side);
  built_.graph.add(GroupedOuterProduct{x, x, offsets_of({0, 3, 8, 10}), out, built_.graph.workspace(1)});
  const Tensor fives = built_.values(DType::bf16, 1, side * side, std::vector<float>(side * side, 5));
  EXPECT_TRUE(bytes_of(out.row_range(1, 1)) == bytes_of(fives));
}

INSTANTIATE_TEST_SUITE_P(Gpu, ExpertsKernels, test::each_gpu(), test::name_of_gpu);

class LargeStacks : public ExpertsKernels {};

// Only the last expert has rows, so only its matrix needs memory.
TEST_P(LargeStacks, TheyMayHaveMoreElementsThanAnIntCounts) {
  constexpr int experts = 2100, slots = 65, side = 1024;
  const auto stack_ending_in = [](Tensor last) {
    last.offset -= (experts - 1) * last.cols;
    last.rows = experts;
    return last;
  };
  std::vector<int> list(experts);
  list.push_back(slots);
  const Tensor many = offsets_of(list), one = offsets_of({0, slots});
  const Tensor x = built_.normal(slots, side);
  const Tensor matrix = built_.normal(1, side * side);
  const Tensor wanted = grouped_matmul(x, matrix, one, {});
  const Tensor got = grouped_matmul(x, stack_ending_in(matrix), many, {});
  EXPECT_TRUE(bytes_of(got) == bytes_of(wanted));
}

INSTANTIATE_TEST_SUITE_P(Gpu, LargeStacks, testing::Values("cuda", "sm_80", "sm_90a"), test::name_of_gpu);

}  // namespace
}  // namespace hone
