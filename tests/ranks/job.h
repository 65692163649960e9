// Ranks as real processes, which meet on loopback.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "ranks/team.h"
#include "support/files.h"

namespace hone::test {

// Long enough never to run out on a loaded machine.
constexpr double long_patience = 120;

// Ports in a row that the system gives to nobody else, though a rank can listen on them.
class ReservedPorts {
 public:
  explicit ReservedPorts(int count = 1);
  ReservedPorts(const ReservedPorts&) = delete;
  ReservedPorts& operator=(const ReservedPorts&) = delete;
  ~ReservedPorts() { release(); }

  [[nodiscard]] int first() const { return first_; }

 private:
  void release();

  int first_ = 0;
  std::vector<int> descriptors_;
};

class Job {
 public:
  using Work = std::function<void(Team&)>;

  explicit Job(int count, int nodes = 1) : count_(count), on_node_(count / nodes) {}
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job();

  [[nodiscard]] Launch launch_of(int rank) const;

  // Processes are numbered as they are started. Each joins, works and leaves; an exception ends it with
  // status 99.
  void start(const Launch& launch, const Work& work, double patience = long_patience,
             const std::vector<std::string>& arguments = {});
  void start_all(const Work& work, double patience = long_patience);

  void signal(int process, int number) const;
  void await_stop(int process) const;

  // These wait for the end. A death by signal has the status of a shell.
  int status_of(int process);
  std::vector<int> statuses();
  std::string printed_by(int process);
  std::vector<std::string> printed();

 private:
  struct Process {
    pid_t id;
    std::optional<int> status;
  };

  int count_;
  int on_node_;
  ReservedPorts port_;
  TempFolder folder_;
  std::vector<Process> processes_;
};

// To standard error, whichever rank it is.
void report(std::string_view text);

[[noreturn]] void hang();

// "rank 3 (on this-host)"
std::string here(std::string_view ranks);

}  // namespace hone::test
