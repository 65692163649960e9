// Rows whose neighbouring columns belong together. Here `Columns` counts pairs.
#if defined(HONE_CPU_PAIRS) == defined(HWY_TARGET_TOGGLE)
#ifdef HONE_CPU_PAIRS
#undef HONE_CPU_PAIRS
#else
#define HONE_CPU_PAIRS
#endif

#include "backend/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {

struct Pairs {
  Floats first, second;
};

HWY_INLINE Pairs pairs_at(Row row, Columns at) {
  std::array<float, 2 * lanes> both{};
  for_each_vector(0, 2 * at.count, [&](Columns part) {
    hn::StoreU(row[{2 * at.first + part.first, part.count}], floats, both.data() + part.first);
  });
  Pairs pairs;
  hn::LoadInterleaved2(floats, both.data(), pairs.first, pairs.second);
  return pairs;
}

HWY_INLINE void set_pairs(Row row, Columns at, const Pairs& pairs) {
  std::array<float, 2 * lanes> both;
  hn::StoreInterleaved2(pairs.first, pairs.second, floats, both.data());
  for_each_vector(0, 2 * at.count, [&](Columns part) {
    row.set({2 * at.first + part.first, part.count}, hn::LoadU(floats, both.data() + part.first));
  });
}

}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
