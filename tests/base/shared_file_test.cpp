#include "base/shared_file.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/error.h"
#include "base/folder.h"
#include "base/process.h"
#include "base/progress.h"
#include "support/errors.h"
#include "support/files.h"

namespace hone::test {
namespace {

constexpr double brief_term = 0.05;
constexpr double endless_term = 3600;
constexpr std::string_view far_lease = "another machine\n7\n3\n";

void refuse_to_wait() { refuse("it is held"); }

std::string attempt_on(const Path& path, double term) {
  return refusal([&] { const FileLock lock(path, refuse_to_wait, term); });
}

pid_t in_process(const std::function<void()>& work) {
  const pid_t id = fork();
  if (id != 0) return id;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    work();
  } catch (const std::exception&) {
    _exit(99);
  }
  _exit(0);
}

int await_process(pid_t id, int options = 0) {
  int status = 0;
  waitpid(id, &status, options);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

// As on Lustre without its flock option. Nothing then tells this process from one on another node.
void lose_flock() {
  std::array<sock_filter, 4> steps{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_flock, 0, 1),
                                    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
                                    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog program{steps.size(), steps.data()};
  expect(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
             prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0,
         "a filter of system calls");
}

// It stops itself when it has the lock, and holds it for good.
pid_t stopped_holder(const Path& path, bool has_flock, double term) {
  const pid_t id = in_process([&] {
    if (!has_flock) lose_flock();
    dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
    const FileLock lock(path, [] {}, term);
    raise(SIGSTOP);
    while (true) pause();
  });
  await_process(id, WUNTRACED);
  return id;
}

void kill_process(pid_t id) {
  kill(id, SIGKILL);
  await_process(id);
}

class Locks : public testing::Test {
 protected:
  TempFolder folder;
  Path file = folder / "blob.lock";
};

TEST_F(Locks, ASecondHolderIsRefusedUntilTheFirstLetsGo) {
  for (const Path& path : {folder.path(), file}) {
    {
      const FileLock first(path, refuse_to_wait);
      EXPECT_EQ(attempt_on(path, endless_term), "it is held");
    }
    EXPECT_NO_THROW(FileLock(path, refuse_to_wait));
  }
  remove(file);
  EXPECT_TRUE(is_empty(folder.path()));
}

TEST_F(Locks, OnItsOwnMachineAStoppedHolderKeepsItAndAKilledOneLosesItAtOnce) {
  for (const Path& path : {folder.path(), file}) {
    const pid_t holder = stopped_holder(path, true, brief_term);
    EXPECT_EQ(attempt_on(path, brief_term), "it is held");
    kill_process(holder);
    EXPECT_NO_THROW(FileLock(path, refuse_to_wait, endless_term));
  }
}

TEST_F(Locks, AFolderThatADeadNodeHeldIsTakenWithoutRefusal) {
  folder.write(".hone.lease", far_lease);
  EXPECT_NO_THROW(FileLock(folder.path(), refuse_to_wait, brief_term));
  EXPECT_TRUE(is_empty(folder.path()));
}

TEST_F(Locks, ANodeThatDiedWhileTakingOverHoldsUpNobody) {
  folder.write(".hone.lease", far_lease);
  folder.write(".hone.lease.1", "");
  EXPECT_NO_THROW(FileLock(folder.path(), refuse_to_wait, brief_term));
  EXPECT_TRUE(is_empty(folder.path()));
}

TEST_F(Locks, TheSystemsLockThatADeadNodeStillHasIsLeftBehind) {
  const pid_t holder = stopped_holder(file, true, endless_term);
  folder.write("blob.lock.lease", far_lease);
  EXPECT_NO_THROW(FileLock(file, refuse_to_wait, brief_term));
  EXPECT_NO_THROW(FileLock(file, refuse_to_wait, endless_term));
  kill_process(holder);
}

TEST_F(Locks, PythonIsWaitedForThoughItNeverRenews) {
  kill_process(stopped_holder(file, true, endless_term));
  const int python = open(file.c_str(), O_RDWR | O_TRUNC);
  ASSERT_EQ(flock(python, LOCK_EX | LOCK_NB), 0);
  std::atomic<bool> is_held = true;
  std::thread releaser;
  const auto release_later = [&] {
    releaser = std::thread([&] {
      sleep_for(4 * brief_term);
      is_held = false;
      close(python);
    });
  };
  const FileLock lock(file, release_later, brief_term);
  EXPECT_FALSE(is_held);
  releaser.join();
}

TEST_F(Locks, AHolderOnAnotherNodeIsKnownByItsRenewalsWhichCountAsProgress) {
  const pid_t holder = stopped_holder(folder.path(), false, brief_term);
  kill(holder, SIGCONT);
  const uint64_t before = progress::count();
  EXPECT_EQ(attempt_on(folder.path(), endless_term), "it is held");
  EXPECT_GT(progress::count(), before);
  kill_process(holder);
}

TEST_F(Locks, AHolderThatWakesToFindItTakenEnds) {
  const pid_t holder = stopped_holder(file, false, brief_term);
  const FileLock lock(file, refuse_to_wait, brief_term);
  kill(holder, SIGCONT);
  EXPECT_EQ(await_process(holder), 1);
}

TEST_F(Locks, ManyWaitersForAKilledHolderWriteOneAtATimeWithOrWithoutFlock) {
  for (const bool has_flock : {true, false}) {
    const Path count = folder.write("count", "");
    if (has_flock) kill_process(stopped_holder(file, true, endless_term));
    std::array<pid_t, 6> writers{};
    for (pid_t& writer : writers) {
      writer = in_process([&] {
        if (!has_flock) lose_flock();
        const FileLock lock(file, [] {}, endless_term);
        const std::string before = read_file(count);
        sleep_for(0.005);
        write_file(count, before + "x");
      });
    }
    for (const pid_t writer : writers) EXPECT_EQ(await_process(writer), 0);
    EXPECT_EQ(read_file(count), "xxxxxx");
  }
}

TEST(Drafts, TwoWritersWithOneProcessIdKeepApart) {
  const TempFolder folder;
  AtomicFile first(folder / "file");
  AtomicFile second(folder / "file");
  first.write("the first");
  second.write("2nd");
  first.commit();
  EXPECT_EQ(read_file(folder / "file"), "the first");

  const AtomicFolder one(folder / "folder");
  const AtomicFolder other(folder / "folder");
  EXPECT_NE(one.draft(), other.draft());
  remove(folder / "file");
  remove_drafts_in(folder.path());
  EXPECT_TRUE(is_empty(folder.path()));
}

}  // namespace
}  // namespace hone::test
