#include "ranks/team.h"

#include "base/console.h"
#include "base/error.h"
#include "base/process.h"
#include "base/system.h"
#include "base/threads.h"
#include "ranks/channel.h"

namespace hone {
namespace {

using control::Kind;

// This rank among those of its node that pass the test.
template <typename Test>
Ranks among_neighbours(const control::Roster& roster, int own, Test test) {
  const std::vector<int> nodes = control::nodes_of(roster);
  Ranks ranks{0, 0};
  for (int rank = 0; rank < std::ssize(roster); ++rank) {
    if (nodes[rank] != nodes[own] || !test(roster[rank])) continue;
    if (rank == own) ranks.own = ranks.count;
    ++ranks.count;
  }
  return ranks;
}

control::Frame call_of(Kind kind, std::string_view topic, std::string_view text, int texts_in_answer) {
  expect((topic.size() + text.size() + 16) * texts_in_answer < control::largest_frame / 2,
         "a short text for the control channel");
  return {kind, {std::string(topic), std::string(text)}};
}

}  // namespace

Team::Team() = default;

Team::Team(const Launch& launch, std::span<const std::string> arguments, double patience) : launch_(launch) {
  if (!launch.ranks.are_many()) return;
  copies_ = std::make_unique<Copies>();
  control::Meeting meeting = control::meet(launch_, arguments, patience, *copies_);

  const int own = launch.ranks.own;
  if (!launch.knows_node) {
    launch_.on_node = among_neighbours(meeting.roster, own, [](const control::Seat&) { return true; });
    launch_.knows_node = true;
  }
  const Ranks sharers = among_neighbours(meeting.roster, own, [&](const control::Seat& seat) {
    return seat.cores == meeting.roster[own].cores;
  });

  channel_ = leads() ? control::make_hub(std::move(meeting), patience, *copies_)
                     : control::make_spoke(std::move(meeting), own, patience, *copies_);
  set_thread_count(available_cores() / sharers.count);
  console::set_muted(!leads());
  console::divert_warnings([this](std::string_view line) {
    if (!channel_->tell({Kind::warning, {std::string(line)}})) console::warn_undiverted(line);
  });
  channel_->start();
}

Team::~Team() {
  if (!channel_) return;
  console::divert_warnings({});
  console::set_muted(false);
  channel_->stop();
}

std::string Team::name_of(int rank) const {
  return (channel_ ? channel_->roster().at(rank) : control::Seat::of(launch_)).name();
}

std::vector<std::string> Team::exchange(std::string_view topic, std::string_view text) {
  if (!channel_) return {std::string(text)};
  return channel_->ask(call_of(Kind::exchange, topic, text, ranks().count));
}

std::string Team::first_of(std::string_view topic, std::string_view text) {
  if (!channel_) return std::string(text);
  std::vector<std::string> texts = channel_->ask(call_of(Kind::first_of, topic, text, 1));
  return texts.empty() ? "" : std::move(texts.front());
}

void Team::leave(int status) {
  if (!channel_) return;
  channel_->leave();
  for (int i = 0; i < copies_->count(); ++i) {
    if (const std::optional<std::string> cause = copies_->failure_of(i, 0, status)) {
      console::warn(
          fmt::format("{} had done its part, but ended with {}", name_of(ranks().own + 1 + i), *cause));
    }
  }
  copies_->kill();
}

void Team::abandon(int status, std::string_view message) {
  if (channel_ && channel_->tell({Kind::abandon, {std::to_string(status), std::string(message)}})) {
    while (true) sleep_for(60);  // until the channel's thread ends the process
  }
  console::error(message);
  exit_at_once(status);
}

}  // namespace hone
