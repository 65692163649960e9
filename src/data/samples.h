// What a recommender is given.
#pragma once

#include <cstdint>
#include <vector>

namespace hone {

struct Samples {
  Samples(int64_t count, int64_t dense_features, int64_t slots_of_each)
      : slots(slots_of_each), labels(count), dense(count * dense_features), ids(count * slots, -1) {}

  [[nodiscard]] int64_t size() const { return static_cast<int64_t>(labels.size()); }

  int64_t slots;
  std::vector<float> labels;  // 0 or 1
  std::vector<float> dense;
  std::vector<int32_t> ids;  // for each sample, the bag of one feature after another, each filled up with -1
};

}  // namespace hone
