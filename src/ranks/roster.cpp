#include "ranks/roster.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/process.h"
#include "base/units.h"
#include "base/words.h"

namespace hone::control {

Seat Seat::of(const Launch& launch) {
  return {launch.ranks.own, host_name(), launch.knows_node && launch.on_node.leads(), affinity_mask()};
}

Seat Seat::read(const Frame& frame, size_t first_field) {
  return {static_cast<int>(frame.number(first_field)), frame.text(first_field + 1),
          frame.number(first_field + 2) != 0, frame.text(first_field + 3)};
}

void Seat::write(Frame& frame) const {
  frame.fields.insert(frame.fields.end(), {std::to_string(rank), host, begins_node ? "1" : "0", cores});
}

std::string Seat::name() const { return fmt::format("rank {} (on {})", rank, host); }

std::vector<int> nodes_of(const Roster& roster) {
  std::map<std::string, int> latest;
  std::vector<int> nodes;
  for (const Seat& seat : roster) {
    if (seat.begins_node || !latest.contains(seat.host)) latest[seat.host] = static_cast<int>(nodes.size());
    nodes.push_back(latest[seat.host]);
  }
  return nodes;
}

std::vector<bool> speakers_of(const Roster& roster, const std::vector<bool>& is_lost) {
  std::set<int> spoken_for;
  std::vector<bool> speaks;
  for (const int node : nodes_of(roster)) {
    speaks.push_back(!is_lost[speaks.size()] && spoken_for.insert(node).second);
  }
  return speaks;
}

std::string numbers_of(const std::vector<int>& ranks) {
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    if (last < first + 2) last = first;
    runs.push_back(last == first ? std::to_string(ranks[first])
                                 : fmt::format("{} to {}", ranks[first], ranks[last]));
  }
  return (ranks.size() == 1 ? "rank " : "ranks ") + list_of(runs);
}

std::string names_of(const Roster& roster, const std::vector<int>& ranks) {
  constexpr size_t most_hosts = 4;
  std::vector<std::string> names;
  std::vector<int> rest = ranks;
  while (!rest.empty() && names.size() < most_hosts) {
    const std::string& host = roster.at(rest.front()).host;
    const auto others = std::stable_partition(rest.begin(), rest.end(),
                                              [&](int rank) { return roster.at(rank).host == host; });
    names.push_back(fmt::format("{} (on {})", numbers_of({rest.begin(), others}), host));
    rest.erase(rest.begin(), others);
  }
  if (!rest.empty()) names.push_back(count_of(std::ssize(rest), "other"));
  return list_of(names);
}

}  // namespace hone::control
