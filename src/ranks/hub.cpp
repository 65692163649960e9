#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <set>

#include "base/console.h"
#include "base/units.h"
#include "ranks/channel.h"
#include "ranks/verdict.h"

namespace hone::control {
namespace {

// One failure brings others, and the hub waits for them so as to name the cause. After a death it must be
// quicker than the launcher, which is about to kill the rest.
constexpr double wait_after_death = 0.02;
constexpr double wait_after_abandon = 0.25;

// Most warnings come from every rank, and read best as rank 0's own.
constexpr double wait_after_warning = 1;

class Hub : public Channel {
 public:
  Hub(Meeting meeting, double patience, Copies& copies)
      : Channel(std::move(meeting), patience, copies), states_(roster_.size()) {}

 private:
  struct State {
    int64_t progress = 0;
    bool is_waiting = false;
    bool has_left = false;
    bool has_abandoned = false;
  };

  struct Complaint {
    int rank;
    Verdict verdict;
  };

  struct Warning {
    int rank;
    std::string line;
    double due;
  };

  [[nodiscard]] int count() const { return static_cast<int>(roster_.size()); }

  template <typename Test>
  [[nodiscard]] std::vector<int> ranks_where(Test test) const {
    std::vector<int> ranks;
    for (int rank = 0; rank < count(); ++rank) {
      if (test(rank)) ranks.push_back(rank);
    }
    return ranks;
  }

  [[nodiscard]] std::string attributed(int rank, const std::string& message) const {
    return rank == 0 ? message : fmt::format("{}: {}", roster_[rank].name(), message);
  }

  void post(const Frame& frame) override { take(0, frame); }

  void take(int rank, const Frame& frame) override {
    switch (frame.kind) {
      case Kind::beat: return take_beat(states_[rank], frame);
      case Kind::exchange:
      case Kind::first_of:
      case Kind::leave: return take_call(rank, frame);
      case Kind::warning: return take_warning(rank, frame.text(0));
      case Kind::abandon: return take_complaint({rank, {static_cast<int>(frame.number(0)), frame.text(1)}});
      default: return;
    }
  }

  void take_beat(State& state, const Frame& beat) {
    if (std::exchange(state.progress, beat.number(0)) != beat.number(0)) last_progress_ = time_;
    state.is_waiting = beat.number(1) != 0;
  }

  void take_call(int rank, const Frame& call) {
    const std::string key = key_of(call);
    std::map<int, std::string>& texts = rounds_[key];
    texts[rank] = call.text(1);
    if (call.kind == Kind::leave) states_[rank].has_left = true;
    if (std::ssize(texts) < count() || end_) return;

    Frame answer{Kind::answer};
    for (auto& [from, text] : texts) {
      if (call.kind == Kind::exchange || (answer.fields.empty() && !text.empty())) {
        answer.fields.push_back(std::move(text));
      }
    }
    answer.fields.push_back(key);
    rounds_.erase(key);
    for (Link& link : links_) link.send(answer);
    deliver(std::move(answer));
    if (have_all_left_) print_warnings(true);
  }

  void take_warning(int rank, const std::string& line) {
    if (rank != 0) {
      held_.push_back({rank, line, time_ + wait_after_warning});
    } else if (warned_.insert(line).second) {
      console::warn_undiverted(line);
    }
  }

  void print_warnings(bool all) {
    for (; !held_.empty() && (all || held_.front().due <= time_); held_.pop_front()) {
      const Warning& warning = held_.front();
      if (warned_.insert(warning.line).second)
        console::warn_undiverted(attributed(warning.rank, warning.line));
    }
  }

  void take_complaint(const Complaint& complaint) {
    states_[complaint.rank].has_abandoned = true;
    if (!complaint_ ||
        (complaint.rank < complaint_->rank && complaint.verdict.message == complaint_->verdict.message)) {
      complaint_ = complaint;
    }
    end_within(std::ranges::all_of(states_, &State::has_abandoned) ? 0 : wait_after_abandon);
  }

  // A link that closed with words unread would be reset, and might lose the last answer. So the spokes close
  // first.
  void lose(int /*rank*/) override {
    if (!have_all_left_) return end_within(wait_after_death);
    is_over_ = std::ranges::none_of(links_, &Link::is_open);
  }

  void end_within(double seconds) {
    end_ = std::min(end_.value_or(time_ + seconds), time_ + seconds);
    check_within(*end_ - time_);
  }

  void check() override {
    if (have_all_left_) {
      is_over_ = time_ - std::ranges::max(last_heard_) > longest_silence_;
      return;
    }
    const Frame beat = heartbeat();
    take(0, beat);
    for (Link& link : links_) link.send(beat);
    print_warnings(false);
    if (end_) {
      if (time_ >= *end_) end(failure());
      return check_within(*end_ - time_);
    }
    const bool has_hung = time_ - last_progress_ > patience_;
    // A rank that is stopped holds up the rest, which may look like a hang first.
    if (!silent_for(longest_silence_ / (has_hung ? 2 : 1)).empty()) {
      end({1, silence_of(silent_for(longest_silence_ / 2))});
    }
    if (has_hung) end({1, hang()});
    if (const std::optional<std::string> message = desertion()) end({1, *message});
  }

  [[nodiscard]] bool is_silent(int rank, double seconds) const {
    return rank != 0 && time_ - last_heard_[rank] > seconds;
  }

  [[nodiscard]] std::vector<int> silent_for(double seconds) const {
    return ranks_where([&](int rank) { return is_silent(rank, seconds); });
  }

  [[nodiscard]] bool is_gone(int rank) const { return rank != 0 && !links_[rank].is_open(); }

  // A death comes first: it makes the collectives of other ranks fail.
  Verdict failure() {
    const std::vector<int> dead =
        ranks_where([&](int rank) { return is_gone(rank) && !states_[rank].has_abandoned; });
    if (dead.empty())
      return {complaint_->verdict.status, attributed(complaint_->rank, complaint_->verdict.message)};
    std::optional<std::string> cause;
    if (dead.front() <= copies_.count()) cause = copies_.failure_of(dead.front() - 1, 0.5);
    return {1, fmt::format("{} died{}", names_of(roster_, dead), cause ? ": " + *cause : "")};
  }

  [[nodiscard]] std::string hang() const {
    const std::vector<int> busy = ranks_where([&](int rank) { return !states_[rank].is_waiting; });
    const std::string who = busy.empty() ? "the ranks hang, each waiting for another"
                            : std::ssize(busy) == count()
                                ? "all ranks hang"
                                : names_of(roster_, busy) + (busy.size() == 1 ? " hangs" : " hang");
    return fmt::format("{}: the run has made no progress for {}\n  If it is only slow, raise --ddp_timeout.",
                       who, format_duration(patience_));
  }

  [[nodiscard]] std::optional<std::string> desertion() const {
    for (const auto& [key, texts] : rounds_) {
      const auto& callers = texts;
      const std::vector<int> gone =
          ranks_where([&](int rank) { return states_[rank].has_left && !callers.contains(rank); });
      if (gone.empty()) continue;
      return fmt::format("a bug in hone: {} finished, but {} waits at \"{}\"", names_of(roster_, gone),
                         roster_[texts.begin()->first].name(), key.substr(1));
    }
    return std::nullopt;
  }

  [[noreturn]] void end(const Verdict& verdict) {
    print_warnings(true);
    std::vector<bool> is_lost(count());
    for (int rank = 0; rank < count(); ++rank) {
      is_lost[rank] = is_gone(rank) || is_silent(rank, longest_silence_ / 2);
    }
    pronounce(verdict, roster_, links_, is_lost, copies_);
  }

  std::vector<State> states_;
  double last_progress_ = 0;
  std::map<std::string, std::map<int, std::string>> rounds_;  // the texts so far, by key and rank
  std::set<std::string> warned_;
  std::deque<Warning> held_;
  std::optional<Complaint> complaint_;
  std::optional<double> end_;
};

}  // namespace

std::unique_ptr<Channel> make_hub(Meeting meeting, double patience, Copies& copies) {
  return std::make_unique<Hub>(std::move(meeting), patience, copies);
}

}  // namespace hone::control
