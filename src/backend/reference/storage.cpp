// Buffers that are kept elsewhere, or in fewer bits.
#include <algorithm>
#include <cmath>
#include <span>

#include "backend/reference/ops.h"
#include "base/mxfp4.h"
#include "base/nf4.h"

namespace hone::reference {

namespace {

void unpack_mxfp4(const Dequantize& op) {
  const auto byte_at = [&](int64_t offset) { return element<uint8_t>(op.packed, 0, offset); };
  for_each_element(op.out, [&](int64_t row, int64_t col) {
    const int64_t i = row * op.out.cols + col;
    const int code = (byte_at(i / 2) >> (i % 2 == 0 ? 0 : 4)) & 15;
    const int scale = byte_at(mxfp4::scales_at(op.out.size()) + i / mxfp4::block);
    set(op.out, row, col, std::ldexp(mxfp4::value_of(code), scale - mxfp4::bias));
  });
}

}  // namespace

void run(const Dequantize& op) {
  if (op.packing == Packing::mxfp4) return unpack_mxfp4(op);
  const bool nested = op.packing == Packing::nested;
  const nf4::Layout layout(op.out.size(), nested);
  const auto& header = element<nf4::Header>(op.packed, 0, 0);
  const auto byte_at = [&](int64_t offset) { return element<uint8_t>(op.packed, 0, offset); };
  const auto float_at = [&](int64_t offset) { return element<float>(op.packed, 0, offset / 4); };
  for_each_element(op.out, [&](int64_t row, int64_t col) {
    const int64_t i = row * op.out.cols + col;
    const int64_t block = i / nf4::block;
    const int code = (byte_at(nf4::Layout::codes + i / 2) >> (i % 2 == 0 ? 4 : 0)) & 15;
    const float scale = nested ? header.scale_values[byte_at(layout.scales + block)] *
                                         float_at(layout.maxima + block / nf4::group * 4) +
                                     header.offset
                               : float_at(layout.scales + block * 4);
    set(op.out, row, col, header.values[code] * scale);
  });
}

void run(const Quantize& op) {
  for (int64_t row = 0; row < op.x.rows; ++row) {
    uint32_t most = 0;
    for (int64_t col = 0; col < op.x.cols; ++col)
      most = std::max(most, fp8::magnitude_of(static_cast<float>(get(op.x, row, col))));
    const float scale = fp8::scale_for(most);
    set(op.out.scales, 0, row, scale);
    for (int64_t col = 0; col < op.out.codes.cols; ++col)
      set(op.out.codes, row, col, col < op.x.cols ? get(op.x, row, col) / scale : 0);
  }
}

void run(const Transpose& op) {
  const auto* scales = &element<float>(op.x.scales, 0, 0);
  const float scale = std::ranges::max(std::span(scales, op.x.scales.cols), {}, fp8::magnitude_of);
  run(Fill{op.out.scales, scale});
  for_each_element(op.out.codes, [&](int64_t i, int64_t j) {
    set(op.out.codes, i, j, j < op.x.codes.rows ? get(op.x.codes, j, i) * scales[j] / scale : 0);
  });
}

void run(const Transfer& op) { std::memcpy(op.to.data, op.from.data, op.from.extent_bytes()); }

void run(const Await& /*op*/) {}

// The reference is one rank alone.
void run(const Collective& op) {
  if (op.part) std::copy_n(op.part.data, op.part.bytes(), op.whole.data);
}

void run(const AwaitCollective& /*op*/) {}

}  // namespace hone::reference
