// What turns a convolution into products.
#include <cstring>

#include "backend/cpu/kernels.h"

namespace hone::cpu {
namespace {

template <typename Element>
void sort_taps_of(const SortTaps& op, int64_t output) {
  const Element* const weight = row_of<Element>(op.weight, output);
  for (int tap = 0; tap < op.taps; ++tap) {
    Element* const sorted = row_of<Element>(op.sorted, 0) + output * op.output_step() + tap * op.tap_step();
    for (int64_t input = 0, inputs = op.inputs(); input < inputs; ++input)
      sorted[input] = weight[input * op.taps + tap];
  }
}

void add_taps_of(const SortTaps& op, int64_t output) {
  const float* sorted = row_of<float>(op.sorted, output);
  for (int tap = 0; tap < op.taps; ++tap) {
    for (int64_t j = tap; j < op.weight.cols; j += op.taps, ++sorted) {
      if (op.weight.dtype == DType::f32) {
        row_of<float>(op.weight, output)[j] += *sorted;
      } else {
        uint16_t& bits = row_of<uint16_t>(op.weight, output)[j];
        bits = to_bf16(from_bf16(bits) + *sorted);
      }
    }
  }
}

}  // namespace

void run(const Patches& op) {
  const int64_t bytes = op.x.cols * size_of(op.x.dtype);
  for_each_row(op.out.rows, op.out.cols, [&](int64_t row) {
    const auto pixel = static_cast<int>(op.first + row);
    for (int tap = 0; tap < op.form.taps(); ++tap) {
      std::byte* const out = row_of<std::byte>(op.out, row) + tap * bytes;
      if (const int other = op.backwards ? op.form.destination(pixel, tap) : op.form.source(pixel, tap);
          other < 0) {
        std::memset(out, 0, bytes);
      } else {
        std::memcpy(out, row_of<std::byte>(op.x, other), bytes);
      }
    }
  });
}

void run(const SortTaps& op) {
  const auto move = op.way == SortTaps::Way::back   ? add_taps_of
                    : op.weight.dtype == DType::f32 ? sort_taps_of<float>
                                                    : sort_taps_of<uint16_t>;
  for_each_row(op.weight.rows, op.weight.cols, [&](int64_t output) { move(op, output); });
}

}  // namespace hone::cpu
