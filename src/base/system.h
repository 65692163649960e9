// What the process can learn from the operating system.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace hone {

std::string_view version();

// An empty variable counts as unset.
std::optional<std::string> environment(const char* name);

// For the libraries that read them. The second leaves a variable that the user has set.
void set_environment(const char* name, const std::string& value);
void default_environment(const char* name, const std::string& value);

// Seconds on a clock that never goes back.
double now();

// The cores that the process may run on: its affinity, within its cgroup's quota.
int available_cores();

}  // namespace hone
