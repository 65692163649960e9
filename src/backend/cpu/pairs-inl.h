// Rows whose neighbouring columns belong together. Here `Columns` counts pairs.
#if defined(HONE_CPU_PAIRS) == defined(HWY_TARGET_TOGGLE)
#ifdef HONE_CPU_PAIRS
#undef HONE_CPU_PAIRS
#else
#define HONE_CPU_PAIRS
#endif

#include <algorithm>

#include "backend/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {

struct Neighbours {
  Floats first, second;
};

// Calls visit(columns, place among the pairs' elements) for the one or two vectors that hold them.
template <typename Visit>
HWY_INLINE void for_each_half(Columns pairs, const Visit& visit) {
  visit(Columns{2 * pairs.first, std::min(2 * pairs.count, lanes)}, 0);
  if (2 * pairs.count > lanes) visit(Columns{2 * pairs.first + lanes, 2 * pairs.count - lanes}, lanes);
}

HWY_INLINE Neighbours pairs_at(Row row, Columns at) {
  std::array<float, 2 * lanes> both{};
  for_each_half(at, [&](Columns half, int64_t i) { hn::StoreU(row[half], floats, both.data() + i); });
  Neighbours pairs;
  hn::LoadInterleaved2(floats, both.data(), pairs.first, pairs.second);
  return pairs;
}

HWY_INLINE void set_pairs(Row row, Columns at, const Neighbours& pairs) {
  std::array<float, 2 * lanes> both;
  hn::StoreInterleaved2(pairs.first, pairs.second, floats, both.data());
  for_each_half(at, [&](Columns half, int64_t i) { row.set(half, hn::LoadU(floats, both.data() + i)); });
}

}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
