#include <gmock/gmock.h>

#include <csignal>

#include "base/process.h"
#include "base/progress.h"
#include "ranks/job.h"

namespace hone::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

constexpr double short_patience = 1;
constexpr int killed = 128 + SIGKILL;

Job::Work signalling(int rank, int number) {
  return [=](Team& team) {
    team.meet("start");
    if (team.ranks().own == rank) raise(number);
    hang();
  };
}

TEST(Failure, ADeathEndsTheOthersAndIsToldOnceOnEachNode) {
  Job job(6, 2);
  job.start_all(signalling(3, SIGKILL));
  const std::string message = "error: " + here("rank 3") + " died\n";
  EXPECT_THAT(job.statuses(), ElementsAre(1, 1, 1, killed, 1, 1));
  EXPECT_THAT(job.printed(), ElementsAre(message, "", "", "", message, ""));
}

TEST(Failure, TheDeathOfRankZeroIsSeenByAll) {
  Job job(6, 2);
  job.start_all(signalling(0, SIGKILL));
  const std::string message = "error: " + here("rank 0") + " died\n";
  EXPECT_THAT(job.statuses(), ElementsAre(killed, 1, 1, 1, 1, 1));
  EXPECT_THAT(job.printed(), ElementsAre("", message, "", message, "", ""));
}

TEST(Failure, AStoppedRankIsNamedEvenWithItsConnectionFull) {
  Job job(3);
  job.start_all(
      [](Team& team) {
        if (team.ranks().own == 1) {
          background_thread([] {
            sleep_for(0.1);
            raise(SIGSTOP);
          }).detach();
        } else {
          sleep_for(0.2);
        }
        team.exchange("long", team.leads() ? std::string(16 << 20, 'x') : "");
        hang();
      },
      short_patience);
  EXPECT_EQ(job.status_of(0), 1);
  EXPECT_EQ(job.status_of(2), 1);
  EXPECT_THAT(job.printed_by(0), StartsWith("error: " + here("rank 1") + " fell silent"));
}

TEST(Failure, AStoppedRankZeroIsNamedAndLearnsOfItWhenItWakes) {
  Job job(2);
  job.start_all(signalling(0, SIGSTOP), short_patience);
  EXPECT_EQ(job.status_of(1), 1);
  job.signal(0, SIGCONT);
  EXPECT_EQ(job.status_of(0), 1);
  EXPECT_THAT(job.printed(), Each(HasSubstr(here("rank 0") + " fell silent")));
}

TEST(Failure, AHangNamesTheRankThatTheOthersWaitFor) {
  Job job(3);
  job.start_all([](Team& team) { team.ranks().own == 2 ? hang() : team.meet("step"); }, short_patience);
  EXPECT_THAT(job.statuses(), Each(1));
  EXPECT_THAT(job.printed(), ElementsAre(AllOf(StartsWith("error: " + here("rank 2") + " hangs"),
                                               HasSubstr("--ddp_timeout")),
                                         "", ""));
}

TEST(Failure, OneRankAtWorkKeepsTheRunAlive) {
  Job job(2);
  job.start_all(
      [](Team& team) {
        for (int i = 0; i < 150 && !team.leads(); ++i) {
          sleep_for(short_patience / 100);
          progress::note();
        }
      },
      short_patience);
  EXPECT_THAT(job.statuses(), Each(0));
}

TEST(Failure, AJobThatIsSuspendedAndResumedGoesOn) {
  Job job(2);
  job.start_all(
      [](Team& team) {
        raise(SIGSTOP);
        sleep_for(short_patience / 5);
        team.meet("step");
      },
      short_patience);
  for (const int rank : {0, 1}) job.await_stop(rank);
  sleep_for(1.2 * short_patience);
  for (const int rank : {0, 1}) job.signal(rank, SIGCONT);
  EXPECT_THAT(job.statuses(), Each(0));
}

TEST(Failure, ARankThatAbandonsGivesAllItsStatusAndItsMessage) {
  Job job(4, 2);
  job.start_all([](Team& team) {
    if (team.ranks().own == 3) team.abandon(2, "rows.jsonl: cannot be read");
  });
  const std::string message = "error: " + here("rank 3") + ": rows.jsonl: cannot be read\n";
  EXPECT_THAT(job.statuses(), Each(2));
  EXPECT_THAT(job.printed(), ElementsAre(message, "", message, ""));
}

TEST(Failure, WhatAllRanksRefuseIsPrintedOnce) {
  Job job(3);
  job.start_all([](Team& team) {
    team.meet("start");
    team.abandon(2, "no such model");
  });
  EXPECT_THAT(job.statuses(), Each(2));
  EXPECT_THAT(job.printed(), ElementsAre(testing::EndsWith(": no such model\n"), "", ""));
}

TEST(Failure, ARankThatLeavesEarlyIsNotWaitedFor) {
  Job job(2);
  job.start_all([](Team& team) {
    if (team.leads()) team.meet("step");
  });
  EXPECT_THAT(job.statuses(), Each(1));
  EXPECT_THAT(job.printed_by(0), HasSubstr(here("rank 1") + " finished"));
}

}  // namespace
}  // namespace hone::test
