#include "ranks/job.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/process.h"

namespace hone::test {

ReservedPorts::ReservedPorts(int count) {
  while (std::ssize(descriptors_) < count) {
    const int port = descriptors_.empty() ? 0 : first_ + static_cast<int>(descriptors_.size());
    const int descriptor = descriptors_.emplace_back(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    if (bind(descriptor, reinterpret_cast<sockaddr*>(&address), size) != 0) {
      expect(port != 0, "a free port");
      release();
      continue;
    }
    const int yes = 1;
    setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
    getsockname(descriptor, reinterpret_cast<sockaddr*>(&address), &size);
    if (port == 0) first_ = ntohs(address.sin_port);
  }
}

void ReservedPorts::release() {
  for (const int descriptor : descriptors_) close(descriptor);
  descriptors_.clear();
}

Job::~Job() {
  for (int process = 0; process < std::ssize(processes_); ++process) signal(process, SIGKILL);
  statuses();
}

Launch Job::launch_of(int rank) const {
  return {.launcher = Launch::Launcher::variables,
          .ranks = {rank, count_},
          .on_node = {rank % on_node_, on_node_},
          .address = "127.0.0.1",
          .port = port_.first(),
          .job = std::to_string(port_.first())};
}

void Job::start(const Launch& launch, const Work& work, double patience,
                const std::vector<std::string>& arguments) {
  const Path printed = folder_.write(std::to_string(processes_.size()), "");
  const pid_t id = fork();
  expect(id >= 0, "a new process");
  if (id > 0) return processes_.push_back({id});

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(open(printed.c_str(), O_WRONLY | O_APPEND), STDERR_FILENO);
  dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
  try {
    Team team(launch, arguments, patience);
    work(team);
    team.leave();
  } catch (const std::exception& error) {
    report(error.what());
    _exit(99);
  }
  _exit(0);
}

void Job::start_all(const Work& work, double patience) {
  for (int rank = 0; rank < count_; ++rank) start(launch_of(rank), work, patience);
}

void Job::signal(int process, int number) const {
  if (!processes_.at(process).status) kill(processes_[process].id, number);
}

void Job::await_stop(int process) const {
  siginfo_t event{};
  waitid(P_PID, processes_.at(process).id, &event, WSTOPPED | WEXITED | WNOWAIT);
}

int Job::status_of(int process) {
  auto& [id, status] = processes_.at(process);
  if (int found = 0; !status && waitpid(id, &found, 0) == id) {
    status = WIFSIGNALED(found) ? 128 + WTERMSIG(found) : WEXITSTATUS(found);
  }
  return status.value_or(-1);
}

std::vector<int> Job::statuses() {
  std::vector<int> all(processes_.size());
  for (int process = 0; process < std::ssize(all); ++process) all[process] = status_of(process);
  return all;
}

std::string Job::printed_by(int process) {
  status_of(process);
  return read_file(folder_ / std::to_string(process));
}

std::vector<std::string> Job::printed() {
  std::vector<std::string> all(processes_.size());
  for (int process = 0; process < std::ssize(all); ++process) all[process] = printed_by(process);
  return all;
}

void report(std::string_view text) { fmt::print(stderr, "{}", text); }

void hang() {
  while (true) pause();
}

std::string here(std::string_view ranks) { return fmt::format("{} (on {})", ranks, host_name()); }

}  // namespace hone::test
