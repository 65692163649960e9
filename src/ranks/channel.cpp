#include "ranks/channel.h"

#include <algorithm>

#include "base/error.h"
#include "base/progress.h"
#include "base/units.h"

namespace hone::control {

Channel::Channel(Meeting meeting, double patience, Copies& copies)
    : roster_(std::move(meeting.roster)),
      links_(std::move(meeting.links)),
      copies_(copies),
      patience_(patience),
      longest_silence_(std::min(patience, 60.0)),
      last_heard_(links_.size()) {
  for (int rank = 0; rank < std::ssize(links_); ++rank) {
    if (links_[rank].is_open()) poller_.watch(links_[rank].socket(), rank);
  }
}

void Channel::start() {
  thread_ = background_thread([this] { run(); });
}

void Channel::stop() {
  if (!thread_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    is_over_ = true;
  }
  poller_.wake();
  thread_.join();
}

bool Channel::tell(const Frame& frame) {
  const std::scoped_lock lock(mutex_);
  if (have_all_left_) return false;
  post(frame);
  return true;
}

std::vector<std::string> Channel::ask(const Frame& frame) {
  const progress::Waiting waiting;
  const std::string key = key_of(frame);
  std::unique_lock lock(mutex_);
  answered_.wait(lock, [&] { return !calls_.contains(key); });
  expect(!have_all_left_, "no call on a team after leave");
  const auto call = calls_.try_emplace(key).first;
  post(frame);
  answered_.wait(lock, [&] { return call->second.has_value(); });
  std::vector<std::string> texts = *std::move(call->second);
  calls_.erase(call);
  answered_.notify_all();
  progress::note();
  return texts;
}

void Channel::leave() {
  if (!thread_.joinable()) return;
  ask({Kind::leave});
  thread_.join();
  copies_.wait(longest_silence_);
}

Frame Channel::heartbeat() {
  return {Kind::beat, {std::to_string(progress::count()), progress::is_waiting() ? "1" : "0"}};
}

void Channel::deliver(Frame answer) {
  const auto call = answer.fields.empty() ? calls_.end() : calls_.find(answer.fields.back());
  if (call == calls_.end()) return;
  if (call->first == key_of({Kind::leave})) have_all_left_ = true;
  answer.fields.pop_back();
  call->second = std::move(answer.fields);
  answered_.notify_all();
}

void Channel::check_within(double seconds) {
  next_check_ = std::min(next_check_, time_ + seconds);
  poller_.wake();
}

std::string Channel::silence_of(const std::vector<int>& ranks) const {
  return fmt::format(
      "{} fell silent, with no heartbeat for {}\n  A process has been stopped, or a node or its network is "
      "down.",
      names_of(roster_, ranks), format_duration(longest_silence_));
}

void Channel::run() {
  const double beat = std::min(longest_silence_ / 10, 0.5);
  AwakeClock clock(2 * beat);
  std::unique_lock lock(mutex_);
  // The meeting may have read ahead.
  for (int rank = 0; rank < std::ssize(links_); ++rank) serve(rank);
  while (!is_over_) {
    const double pause = next_check_ - time_;
    lock.unlock();
    const std::vector<int> ready = poller_.wait(pause);
    lock.lock();
    time_ = clock.read();
    for (const int rank : ready) serve(rank);
    if (time_ < next_check_ || is_over_) continue;
    next_check_ = time_ + beat;
    check();
  }
  for (Link& link : links_) link.close();
}

void Channel::serve(int rank) {
  Link& link = links_[rank];
  if (!link.is_open()) return;
  while (const std::optional<Frame> frame = link.next()) {
    last_heard_[rank] = time_;
    take(rank, *frame);
  }
  if (!link.is_open()) lose(rank);
}

}  // namespace hone::control
