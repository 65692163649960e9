#include "train/agreement.h"

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace hone {

void require_agreement(Team& team, const Json& facts, std::string_view prefix) {
  if (!team.ranks().are_many()) return;
  const Json own = Json::parse(json_line(facts));
  const Json leaders = Json::parse(team.first_of("agreement", json_line(own)));
  Json both = leaders;
  both.update(own);
  std::string differences;
  for (const auto& [name, value] : both.items()) {
    const Json there = leaders.value(name, Json());
    const Json here = own.value(name, Json());
    const auto words = [](const Json& fact) { return fact.is_null() ? "not given" : json_excerpt(fact); };
    if (here != there)
      differences += fmt::format("\n  {}{} is {} on rank 0, and {} on that one", prefix, name, words(there),
                                 words(here));
  }
  if (!differences.empty())
    differences =
        fmt::format("{} was not given the same run as rank 0{}", team.name_of(team.ranks().own), differences);
  if (const std::string first = team.first_of("agreement", differences); !first.empty())
    throw InputError(first);
}

}  // namespace hone
