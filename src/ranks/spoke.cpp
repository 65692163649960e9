#include "ranks/channel.h"
#include "ranks/verdict.h"

namespace hone::control {
namespace {

class Spoke : public Channel {
 public:
  Spoke(Meeting meeting, int rank, double patience, Copies& copies)
      : Channel(std::move(meeting), patience, copies), rank_(rank) {}

 private:
  Link& hub() { return links_.front(); }

  void post(const Frame& frame) override { hub().send(frame); }

  void take(int /*rank*/, const Frame& frame) override {
    if (frame.kind == Kind::verdict) obey(frame, hub(), copies_);
    if (frame.kind == Kind::answer) deliver(frame);
    if (have_all_left_) is_over_ = true;
  }

  void lose(int /*rank*/) override {
    if (!have_all_left_) give_up(roster_.front().name() + " died");
  }

  void check() override {
    hub().send(heartbeat());
    if (time_ - last_heard_.front() <= longest_silence_) return;
    // Should it wake, it will know why it is alone.
    hub().send({Kind::abandon, {"1", silence_of({0})}});
    give_up(silence_of({0}));
  }

  [[noreturn]] void give_up(const std::string& message) {
    std::vector<bool> is_lost(roster_.size());
    is_lost.front() = true;
    end_unled({1, message}, speakers_of(roster_, is_lost)[rank_], copies_);
  }

  int rank_;
};

}  // namespace

std::unique_ptr<Channel> make_spoke(Meeting meeting, int rank, double patience, Copies& copies) {
  return std::make_unique<Spoke>(std::move(meeting), rank, patience, copies);
}

}  // namespace hone::control
