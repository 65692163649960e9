// The ops that bring a buffer from where and how it is kept. The CPU has nothing to run beside a transfer.
#include <cstring>

#include "backend/cpu/kernels.h"
#include "base/memory.h"
#include "base/nf4.h"

namespace hone::cpu {
namespace {

// A block has only 16 different values, so they are made once and looked up.
template <typename T, typename Round>
void dequantize(const Dequantize& op, Round round) {
  const int64_t elements = op.out.size();
  const nf4::Layout layout(elements, (op.packing == Packing::nested));
  const auto* packed = row_of<const uint8_t>(op.packed, 0);
  const auto& header = *reinterpret_cast<const nf4::Header*>(packed);
  const uint8_t* const pairs = packed + nf4::Layout::codes;
  T* const out = row_of<T>(op.out, 0);
  spread(layout.blocks, 4 * least_work / nf4::block, [&](int64_t first_block, int64_t end_block) {
    for (int64_t block = first_block; block < end_block; ++block) {
      const float scale = layout.scale_of(packed, block);
      std::array<T, 16> values;
      for (size_t code = 0; code < values.size(); ++code) values[code] = round(header.values[code] * scale);
      const int64_t end = std::min((block + 1) * nf4::block, elements);
      for (int64_t pair = block * nf4::block / 2; pair < end / 2; ++pair) {
        const uint8_t codes = pairs[pair];
        out[2 * pair] = values[codes >> 4];
        out[2 * pair + 1] = values[codes & 15];
      }
      if (end % 2 != 0) out[end - 1] = values[pairs[end / 2] >> 4];
    }
  });
}

}  // namespace

void run(const Dequantize& op) {
  if (op.out.dtype == DType::bf16)
    return dequantize<uint16_t>(op, [](float value) { return to_bf16(value); });
  dequantize<float>(op, std::identity());
}

void run(const Transfer& op) {
  spread(op.from.extent_bytes(), 1 << 20, [&](int64_t begin, int64_t end) {
    std::memcpy(op.to.data + begin, op.from.data + begin, end - begin);
  });
  if (op.route == Transfer::Route::from_disk)
    release_disk_pages({op.from.data, op.from.data + op.from.extent_bytes()});
}

void run(const Await& /*op*/) {}

}  // namespace hone::cpu
