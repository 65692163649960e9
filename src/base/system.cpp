#include "base/system.h"

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>

#include "base/dtype.h"

namespace hone {

std::string_view version() { return HONE_VERSION; }

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

void set_environment(const char* name, const std::string& value) { setenv(name, value.c_str(), 1); }

void default_environment(const char* name, const std::string& value) {
  if (!environment(name)) set_environment(name, value);
}

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

int available_cores() {
  cpu_set_t allowed;
  int64_t cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  std::ifstream limit("/sys/fs/cgroup/cpu.max");
  int64_t quota = 0;
  int64_t period = 0;
  if (limit >> quota >> period && period > 0) cores = std::min(cores, ceil_div(quota, period));
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

}  // namespace hone
