// Buffers that are kept in fewer bits, on the host, or by several ranks.
#include <cstring>

#include "backend/check/check.h"
#include "base/error.h"
#include "base/mxfp4.h"
#include "base/nf4.h"

namespace hone {
namespace {

// Random bytes, and random numbers wherever the layout has floats.
Tensor packed_tensor(Case& c, int64_t elements, bool nested) {
  const nf4::Layout layout(elements, nested);
  std::vector<std::byte> bytes = c.random_bytes(layout.bytes);
  const auto put_floats = [&](int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end; at += 4) {
      const float value = 2 * random::uniform(random::draw_long(5, at)) - 1;
      std::memcpy(&bytes[at], &value, 4);
    }
  };
  put_floats(0, sizeof(nf4::Header));
  put_floats(nested ? layout.maxima : layout.scales, layout.bytes);
  return c.input(DType::u8, 1, layout.bytes, bytes);
}

void add_dequantize_check(Checks& checks, int64_t rows, int64_t cols, bool nested) {
  const char* scales = nested ? "nested" : "plain";
  checks.add(fmt::format("4-bit weights with {} scales, {}x{}", scales, rows, cols), [=](Case& c) {
    // The second lies below the first, and so is not always aligned.
    const Tensor both = c.graph.temporary(c.dtype, 2 * rows, cols);
    for (const int64_t first : {int64_t{0}, rows})
      c.graph.add(Dequantize{packed_tensor(c, rows * cols, nested), both.row_range(first, rows),
                             nested ? Packing::nested : Packing::plain});
  });
}

void add_mxfp4_check(Checks& checks, int64_t rows, int64_t cols) {
  checks.add(fmt::format("MXFP4 weights, {}x{}", rows, cols), [=](Case& c) {
    const int64_t elements = rows * cols;
    std::vector<std::byte> bytes = c.random_bytes(mxfp4::bytes_of(elements));
    for (std::byte& scale : std::span(bytes).subspan(mxfp4::scales_at(elements)))
      scale = static_cast<std::byte>(mxfp4::bias - 2 + static_cast<int>(scale) % 4);
    const Tensor packed = c.input(DType::u8, 1, std::ssize(bytes), bytes);
    const Tensor unaligned = c.graph.temporary(c.dtype, 1, elements + 1).col_range(1, elements);
    for (const Tensor& out : {c.graph.temporary(c.dtype, rows, cols), unaligned})
      c.graph.add(Dequantize{packed, out, Packing::mxfp4});
  });
}

}  // namespace

void add_storage_checks(Checks& checks) {
  for (const bool nested : {true, false}) {
    add_dequantize_check(checks, 131, 267, nested);
    add_dequantize_check(checks, checks.large ? 4096 : 8, checks.large ? 1024 : 512, nested);
  }
  add_mxfp4_check(checks, 3, 96);
  add_mxfp4_check(checks, checks.large ? 2880 : 47, 2880);
  checks.add("a round trip through the host", [](Case& c) {
    const Tensor x = c.normal(37, 301);
    const Tensor away = c.on_host(c.graph.temporary_like(x));
    c.graph.add(Transfer{x, away, Transfer::Route::to_host});
    c.graph.add(Transfer{away, c.graph.temporary_like(x), Transfer::Route::from_host});
  });
  checks.add("collectives of one rank alone", [](Case& c) {
    using enum Collective::Kind;
    for (const Collective::Kind kind : {sum, sum_of_part, gather})
      c.graph.add(Collective{kind, c.normal(1, 301)});
    for (const Tensor& part : {c.normal(1, 301), c.input(DType::u8, 1, 37, c.random_bytes(37))})
      c.graph.add(Collective{gather, c.graph.temporary_like(part), part});
  });
  checks.add("an embedding on the host",
             [](Case& c) { gather(c.on_host(c.normal(50, 72)), c.indices({3, 49, -1, 0, 3})); });
}

}  // namespace hone
