#include "ranks/slurm.h"

#include <charconv>

namespace hone::slurm {
namespace {

bool skip(std::string_view& text, std::string_view start) {
  if (!text.starts_with(start)) return false;
  text.remove_prefix(start.size());
  return true;
}

// 0 if there is none.
int take_count(std::string_view& text) {
  int count = 0;
  text.remove_prefix(std::from_chars(text.data(), text.data() + text.size(), count).ptr - text.data());
  return count;
}

}  // namespace

std::optional<std::string> first_host(std::string_view nodes) {
  std::string host;
  while (!nodes.empty() && nodes.front() != ',') {
    if (skip(nodes, "[")) {
      const size_t end = nodes.find(']');
      if (end == std::string_view::npos) return std::nullopt;
      host += nodes.substr(0, nodes.find_first_of("-,]"));
      nodes.remove_prefix(end + 1);
    } else {
      host += nodes.front();
      nodes.remove_prefix(1);
    }
  }
  return host.empty() ? std::nullopt : std::optional(host);
}

std::optional<int> tasks_on_node(std::string_view counts, int node) {
  do {
    const int tasks = take_count(counts);
    int repeats = 1;
    if (skip(counts, "(x")) {
      repeats = take_count(counts);
      if (!skip(counts, ")")) return std::nullopt;
    }
    if (tasks < 1 || repeats < 1) return std::nullopt;
    if (node < repeats) return tasks;
    node -= repeats;
  } while (skip(counts, ","));
  return std::nullopt;
}

}  // namespace hone::slurm
