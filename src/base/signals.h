#pragma once

#include <string_view>

namespace hone {

// While it lives, SIGINT, SIGTERM and SIGUSR1 only ask for a stop. A second SIGINT ends the process at once.
class StopSignals {
 public:
  StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals();

  // The number of the first that came, or 0.
  [[nodiscard]] static int received();
};

std::string_view name_of_signal(int number);

}  // namespace hone
