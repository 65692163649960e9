#include "ranks/verdict.h"

#include "base/console.h"

namespace hone::control {
namespace {

constexpr double time_to_print = 3;

// Standard error may be a pipe that nobody reads.
void exit_soon_anyway(int status) {
  background_thread([status] {
    sleep_for(4 * time_to_print);
    exit_at_once(status);
  }).detach();
}

[[noreturn]] void exit_with(int status, Copies& copies) {
  copies.kill();
  exit_at_once(status);
}

void await_frame(Link& link, Kind kind, AwakeClock& clock, double deadline) {
  while (link.is_open() && clock.read() < deadline) {
    if (const std::optional<Frame> frame = link.await(0.1); frame && frame->kind == kind) return;
  }
}

}  // namespace

void pronounce(const Verdict& verdict, const Roster& roster, std::vector<Link>& links,
               const std::vector<bool>& is_lost, Copies& copies) {
  exit_soon_anyway(verdict.status);
  const std::vector<bool> speaks = speakers_of(roster, is_lost);
  for (size_t i = 1; i < links.size(); ++i) {
    links[i].send({Kind::verdict, {std::to_string(verdict.status), verdict.message, speaks[i] ? "1" : "0"}});
  }
  console::error(verdict.message);
  AwakeClock clock(1);
  for (size_t i = 1; i < links.size(); ++i) {
    if (!is_lost[i]) await_frame(links[i], Kind::printed, clock, time_to_print);
  }
  links.clear();
  exit_with(verdict.status, copies);
}

void obey(const Frame& verdict, Link& link, Copies& copies) {
  const auto status = static_cast<int>(verdict.number(0));
  exit_soon_anyway(status);
  if (verdict.number(2) != 0) console::error(verdict.text(1));
  link.send({Kind::printed});
  // Rank 0 closes the link when all have printed.
  for (AwakeClock clock(1); link.is_open() && clock.read() < 2 * time_to_print;) link.await(0.1);
  exit_with(status, copies);
}

// The ranks cannot hear each other now, so each gives the others a moment.
void end_unled(const Verdict& verdict, bool speaks, Copies& copies) {
  exit_soon_anyway(verdict.status);
  if (speaks) console::error(verdict.message);
  sleep_for(0.5);
  exit_with(verdict.status, copies);
}

}  // namespace hone::control
