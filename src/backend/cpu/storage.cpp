// The ops that bring a buffer from where and how it is kept. The CPU has nothing to run beside a transfer.
#include <cmath>
#include <cstring>

#include "backend/cpu/kernels.h"
#include "base/memory.h"
#include "base/mxfp4.h"
#include "base/nf4.h"

namespace hone::cpu {
namespace {

// A block has only 16 different values, so they are made once and looked up.
template <typename T, typename Round>
void unpack_nf4(const Dequantize& op, Round round) {
  const int64_t elements = op.out.size();
  const nf4::Layout layout(elements, op.packing == Packing::nested);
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

// For each scale, the two elements that each byte stands for. A tensor uses few scales, and their part of the
// table stays in the first-level cache.
template <typename T, typename Round>
std::vector<std::array<T, 2>> mxfp4_pairs(Round round) {
  std::vector<std::array<T, 2>> pairs;
  for (int scale = 0; scale < 256; ++scale) {
    const auto value = [&](int code) {
      return round(std::ldexp(mxfp4::value_of(code), scale - mxfp4::bias));
    };
    for (int codes = 0; codes < 256; ++codes) pairs.push_back({value(codes & 15), value(codes >> 4)});
  }
  return pairs;
}

template <typename T, typename Round>
void unpack_mxfp4(const Dequantize& op, Round round) {
  static const auto table = mxfp4_pairs<T>(round);
  const auto* const codes = row_of<const uint8_t>(op.packed, 0);
  const uint8_t* const scales = codes + mxfp4::scales_at(op.out.size());
  auto* const out = row_of<std::array<T, 2>>(op.out, 0);
  spread(op.out.size() / mxfp4::block, 16 * least_work / mxfp4::block, [=](int64_t first, int64_t end) {
    constexpr int64_t bytes = mxfp4::block / 2;
    for (int64_t block = first; block < end; ++block) {
      const auto* const pairs = &table[size_t{256} * scales[block]];
#pragma GCC unroll 16
      for (int64_t i = 0; i < bytes; ++i) out[block * bytes + i] = pairs[codes[block * bytes + i]];
    }
  });
}

template <typename T, typename Round>
void dequantize(const Dequantize& op, Round round) {
  op.packing == Packing::mxfp4 ? unpack_mxfp4<T>(op, round) : unpack_nf4<T>(op, round);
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
