#include "backend/gpu/driver.h"

#include "backend/gpu/watchdog.h"

namespace hone::gpu {

Work in_turn(std::vector<Work> steps) {
  return [steps = std::move(steps)] {
    for (const Work& step : steps) step();
  };
}

Work load_all(Driver& driver, const std::vector<Launch>& launches) {
  std::vector<Work> steps;
  for (const Launch& launch : launches) {
    for (Launch& piece : short_launches(launch, driver.target()))
      steps.push_back(driver.load(std::move(piece)));
  }
  return in_turn(std::move(steps));
}

}  // namespace hone::gpu
