// Hopper's wgmma. Each lane works out its own values of the result.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>
#include <map>
#include <vector>

#include "backend/gpu/sim/fp8.h"
#include "backend/gpu/sim/hopper.h"
#include "backend/gpu/sim/matrix.h"

namespace hone::gpu::sim::ptx {
namespace {

constexpr int deepest = 32;
using Line = std::array<float, deepest>;  // the depth of one row of a, or of one column of b

// "Matrix Descriptor Format", and the canonical layouts for a swizzle of 128 bytes.
Line line_of(uint64_t descriptor, bool is_turned, bool in_fp8, uint32_t index) {
  const auto field = [&](int first) { return static_cast<uint32_t>(descriptor >> first & 0x3fff) * 16; };
  require(descriptor >> 46 == 1 << 16, "a descriptor has another swizzle than that of 128 bytes");
  const uint32_t start = field(0), leading = field(16), stride = field(32);
  const uint32_t first =
      start + (is_turned ? index / 64 * leading + index % 64 * 2 : index / 8 * stride + index % 8 * 128);
  const auto* memory =
      static_cast<const uint8_t*>(shared_memory(static_cast<int>(first + (is_turned ? stride : 0))));
  Line line{};
  for (uint32_t k = 0; k < (in_fp8 ? 32 : 16); ++k) {
    const uint8_t* bytes = memory + swizzled(first + (is_turned ? k / 8 * stride + k % 8 * 128
                                                      : in_fp8  ? k
                                                                : 2 * k));
    line[k] = in_fp8 ? codes::value_of(bytes[0]) : from_bf16(bytes[0] | bytes[1] << 8);
  }
  return line;
}

struct Product {
  Wgmma form;
  int64_t group;
  std::array<uint32_t, 4> registers;  // as they were at the start
  std::array<Line, 2> rows;           // that those make, with the wave's
};

struct Products {
  std::deque<Product> under_way;
  int64_t groups = 0;                               // committed so far
  std::map<const float*, std::vector<float>> sums;  // the true values of the registers that are in use

  void finish(Product& product) {
    const Wgmma& form = product.form;
    const int lane = thread_index() % 32;
    if (form.a_registers != nullptr) {
      require(std::ranges::equal(product.registers, std::span(form.a_registers, 4)),
              "it changes a factor of a wgmma that is under way");
    } else {
      for (int i = 0; i < 2; ++i)
        product.rows[i] =
            line_of(form.a, form.turns_a, form.in_fp8, thread_index() % 128 / 32 * 16 + lane / 4 + 8 * i);
    }
    std::vector<float>& d = sums[form.d.data()];
    for (size_t pair = 0; pair < d.size() / 2; ++pair) {
      const Line col = line_of(form.b, form.turns_b, form.in_fp8, pair / 2 * 8 + lane % 4 * 2 + pair % 2);
      for (int i = 0; i < 2; ++i) {
        float sum = 0;
        for (int k = 0; k < (form.in_fp8 ? 32 : 16); ++k) sum += product.rows[i][k] * col[k];
        float& value = d[pair / 2 * 4 + 2 * i + pair % 2];
        value = form.adds ? value + sum : sum;
      }
    }
  }
};

Products& products_of_lane() {
  thread_local std::vector<Products> all(most_block_threads);
  return all[thread_index()];
}

}  // namespace

void wgmma(const Wgmma& product) {
  Products& mine = products_of_lane();
  Product started{product, mine.groups, {}, {}};
  if (product.a_registers != nullptr) {
    std::copy_n(product.a_registers, 4, started.registers.begin());
    const auto* quad = exchange(started.registers) + thread_index() % 32 / 4 * 4;
    for (int i = 0; i < 2; ++i) {
      for (int k = 0; k < 16; ++k)
        started.rows[i][k] = from_bf16(quad[k % 8 / 2][k / 8 * 2 + i] >> (k % 2 * 16));
    }
  }
  mine.sums.try_emplace(product.d.data(), product.d.begin(), product.d.end());
  std::ranges::fill(product.d, NAN);
  mine.under_way.push_back(started);
}

void wgmma_commit() { ++products_of_lane().groups; }

void wgmma_wait(int pending) {
  Products& mine = products_of_lane();
  while (!mine.under_way.empty() && mine.under_way.front().group < mine.groups - pending) {
    const std::span<float> d = mine.under_way.front().form.d;
    mine.finish(mine.under_way.front());
    mine.under_way.pop_front();
    if (std::ranges::any_of(mine.under_way,
                            [&](const Product& later) { return later.form.d.data() == d.data(); }))
      continue;
    std::ranges::copy(mine.sums.extract(d.data()).mapped(), d.begin());
  }
  wave_barrier();
}

}  // namespace hone::gpu::sim::ptx
