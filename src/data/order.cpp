#include "data/order.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/dtype.h"
#include "base/threads.h"

namespace hone {

// A Feistel network permutes the numbers of so many bits. Repeating it until the result is below `count`
// permutes those.
int64_t shuffled(int64_t index, int64_t count, random::Key key) {
  constexpr random::Key rounds = 6;
  const int half = std::max(4, static_cast<int>(std::bit_width(static_cast<uint64_t>(count - 1)) + 1) / 2);
  const uint64_t mask = (uint64_t{1} << half) - 1;
  uint64_t left = static_cast<uint64_t>(index) >> half;
  uint64_t right = static_cast<uint64_t>(index) & mask;
  while (true) {
    for (random::Key round = 0; round < rounds; ++round)
      left = std::exchange(right, left ^ (random::draw_long(random::draw(key, round), right) & mask));
    if (const auto result = static_cast<int64_t>(left << half | right); result < count) return result;
  }
}

int64_t StepOrder::steps_per_epoch() const { return ceil_div(windows, step_size); }

std::vector<int64_t> StepOrder::windows_of(int64_t step) const {
  const random::Key epoch_key = random::draw_long(key, step / steps_per_epoch());
  const int64_t first = step % steps_per_epoch() * step_size;
  std::vector<int64_t> chosen(std::min(step_size, windows - first));
  parallel_for(std::ssize(chosen), 4096, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      chosen[i] = shuffle ? shuffled(first + i, windows, epoch_key) : first + i;
  });
  return chosen;
}

}  // namespace hone
