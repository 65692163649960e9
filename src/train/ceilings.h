// The most that a device does in a second, as measured on a large product and a large copy.
#pragma once

#include <map>

#include "train/engine.h"

namespace hone {

struct Ceilings {
  // For each type that the profile multiplies in. It takes up to `room` bytes, so the run's should be
  // released first.
  static Ceilings measure(Device& device, const Profile& profile, int64_t room);

  // The least seconds that an op's FLOPs allow, and that its bytes allow. Its floor is the larger.
  [[nodiscard]] double seconds_of_flops(const OpTime& op) const;
  [[nodiscard]] double seconds_of_bytes(const OpTime& op) const { return op.bytes / bytes; }

  std::map<DType, double> flops;
  double bytes = 0;  // read and written
};

}  // namespace hone
