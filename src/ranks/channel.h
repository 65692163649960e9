// The control channel of ranks that have met: a star, with the hub on rank 0 and a spoke on each other.
#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "base/process.h"
#include "ranks/meeting.h"

namespace hone::control {

// What the two have in common: a thread that serves the links, and callers that wait for its answers. The
// virtual functions are called with the mutex held.
class Channel {
 public:
  Channel(Meeting meeting, double patience, Copies& copies);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  virtual ~Channel() = default;

  void start();
  // Before the object goes. The links close, which other ranks take for a death unless all have left.
  void stop();

  [[nodiscard]] const Roster& roster() const { return roster_; }

  // To the hub. The first returns false once all ranks have left.
  bool tell(const Frame& frame);
  std::vector<std::string> ask(const Frame& frame);
  void leave();

 protected:
  // What matches the calls of different ranks, and their answer.
  static std::string key_of(const Frame& call) { return static_cast<char>(call.kind) + call.text(0); }
  static Frame heartbeat();

  virtual void post(const Frame& frame) = 0;
  virtual void take(int rank, const Frame& frame) = 0;
  virtual void lose(int rank) = 0;
  // Once a beat.
  virtual void check() = 0;

  void deliver(Frame answer);
  void check_within(double seconds);
  [[nodiscard]] std::string silence_of(const std::vector<int>& ranks) const;

  const Roster roster_;
  std::vector<Link> links_;
  Copies& copies_;
  const double patience_;
  const double longest_silence_;
  double time_ = 0;  // without the time for which the job was suspended
  std::vector<double> last_heard_;
  bool have_all_left_ = false;
  bool is_over_ = false;

 private:
  void run();
  void serve(int rank);

  Poller poller_;
  double next_check_ = 0;
  std::mutex mutex_;
  std::condition_variable answered_;
  std::map<std::string, std::optional<std::vector<std::string>>> calls_;
  std::thread thread_;
};

std::unique_ptr<Channel> make_hub(Meeting meeting, double patience, Copies& copies);
std::unique_ptr<Channel> make_spoke(Meeting meeting, int rank, double patience, Copies& copies);

}  // namespace hone::control
