// Signs of life, by which ranks tell one that hangs from one that is slow.
#pragma once

#include <cstdint>

namespace hone::progress {

// Some work has been done. It is cheap, and any thread may call it.
void note();
uint64_t count();

// While one lives, the process may be held up by other ranks.
class Waiting {
 public:
  Waiting();
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;
  ~Waiting();
};

bool is_waiting();

}  // namespace hone::progress
