// How a run that has failed ends. Launchers kill every rank as soon as one exits, so none does until the
// message is out.
#pragma once

#include <string>
#include <vector>

#include "base/process.h"
#include "ranks/link.h"
#include "ranks/roster.h"

namespace hone::control {

struct Verdict {
  int status = 1;
  std::string message;
};

// On rank 0, with an entry for each seat. Its own comes first.
[[noreturn]] void pronounce(const Verdict& verdict, const Roster& roster, std::vector<Link>& links,
                            const std::vector<bool>& is_lost, Copies& copies);

// On the others.
[[noreturn]] void obey(const Frame& verdict, Link& link, Copies& copies);

// On the others, when rank 0 is lost.
[[noreturn]] void end_unled(const Verdict& verdict, bool speaks, Copies& copies);

}  // namespace hone::control
