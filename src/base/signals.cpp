#include "base/signals.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>

#include "base/console.h"

namespace hone {
namespace {

constexpr std::array stop_signals{SIGINT, SIGTERM, SIGUSR1};

std::array<struct sigaction, stop_signals.size()> earlier_actions;
std::atomic<int> first_signal;
std::atomic<bool> was_interrupted;

void note_signal(int number) {
  if (number == SIGINT && was_interrupted.exchange(true)) _exit(128 + SIGINT);
  int none = 0;
  if (!first_signal.compare_exchange_strong(none, number) || number != SIGINT || console::is_muted()) return;
  constexpr std::string_view words =
      "\nstopping after this step; Ctrl+C again stops at once, without saving\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, words.data(), words.size());
}

}  // namespace

StopSignals::StopSignals() {
  first_signal = 0;
  was_interrupted = false;
  struct sigaction action{};
  action.sa_handler = note_signal;
  action.sa_flags = SA_RESTART;
  for (size_t i = 0; i < stop_signals.size(); ++i) sigaction(stop_signals[i], &action, &earlier_actions[i]);
}

StopSignals::~StopSignals() {
  for (size_t i = 0; i < stop_signals.size(); ++i) sigaction(stop_signals[i], &earlier_actions[i], nullptr);
}

int StopSignals::received() { return first_signal; }

std::string_view name_of_signal(int number) {
  return number == SIGINT ? "SIGINT" : number == SIGTERM ? "SIGTERM" : "SIGUSR1";
}

}  // namespace hone
