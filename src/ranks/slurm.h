// Slurm's compressed lists.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace hone::slurm {

// "gpu01" of "gpu[01-04,07],x2".
std::optional<std::string> first_host(std::string_view nodes);

// The entry for a node, counted from 0, in a list such as "8(x3),4".
std::optional<int> tasks_on_node(std::string_view counts, int node);

}  // namespace hone::slurm
