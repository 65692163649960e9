#include "backend/gpu/sim/driver.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <new>

#include "backend/collectives/mpi_engine.h"
#include "backend/gpu/sim/block.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/progress.h"
#include "base/system.h"
#include "base/threads.h"

namespace hone::gpu::sim {
namespace {

std::vector<Kernel>& known_kernels() {
  static std::vector<Kernel> kernels;
  return kernels;
}

// What mma's code may count on is what sm_86 has, since it runs there too.
int shared_bytes_of(const CompiledTarget& code) {
  return (code.extras.is_hopper ? 227 : code.family == Family::mma ? 99 : 64) << 10;
}

// Few, so that small tests reach the loops in which a block takes several pieces of work.
constexpr int multiprocessors = 4;

// Kernels run at once. Transfers and collectives run as late as they may, so that one which is not awaited
// leaves wrong results.
class Queues {
 public:
  struct Point {
    Queue queue = Queue::main;
    int64_t count = 0;  // of its works
  };

  void add(Work work) {
    if (present == Queue::main) return work();
    sides_[present].waiting.push_back(std::move(work));
  }

  Point end() { return {present, sides_[present].done + std::ssize(sides_[present].waiting)}; }

  void reach(Point point) {
    for (Side& side = sides_[point.queue]; side.done < point.count; ++side.done, side.waiting.pop_front())
      side.waiting.front()();
  }

  Queue present = Queue::main;

 private:
  struct Side {
    std::deque<Work> waiting;
    int64_t done = 0;
  };
  std::map<Queue, Side> sides_;
};

class HostEvent final : public Event {
 public:
  explicit HostEvent(Queues& queues) : queues_(queues) {}

  void record() override {
    point_ = queues_.end();
    time_ = now();
  }
  void wait() override { queues_.reach(point_); }
  void hold_queue() override {
    queues_.add([&queues = queues_, point = point_] { queues.reach(point); });
  }
  [[nodiscard]] double seconds_since(const Event& earlier) const override {
    return time_ - static_cast<const HostEvent&>(earlier).time_;
  }

 private:
  Queues& queues_;
  Queues::Point point_;
  double time_ = 0;
};

// The card's memory is the host's, so MPI can carry it. Ranks may await in different orders and still meet,
// since an await runs all earlier collectives first.
class QueuedEngine final : public CollectiveEngine {
 public:
  QueuedEngine(Queues& queues, Team& team) : queues_(queues), mpi_(open_mpi_engine(team)) {}

  [[nodiscard]] std::string name() const override { return mpi_->name(); }
  void run(const Collective& op) override {
    queues_.add([this, op] {
      const progress::Waiting waiting;
      mpi_->run(op);
    });
  }
  void leave() override { mpi_->leave(); }

 private:
  Queues& queues_;
  std::unique_ptr<CollectiveEngine> mpi_;
};

// The memory that the card can reach. It is the heap's, and a block of it may outlive the driver.
class Memory : public std::enable_shared_from_this<Memory> {
 public:
  std::shared_ptr<std::byte> allocate(int64_t bytes) {
    auto* const begin = static_cast<std::byte*>(operator new(bytes, alignment));
    const std::scoped_lock lock(mutex_);
    allocations_.emplace_back(begin, bytes);
    return {begin, [self = shared_from_this()](std::byte* address) { self->release(address); }};
  }

  [[nodiscard]] std::vector<Region> allocations() {
    const std::scoped_lock lock(mutex_);
    return allocations_;
  }

 private:
  static constexpr std::align_val_t alignment{256};

  void release(std::byte* begin) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(allocations_, [&](Region allocation) { return allocation.data() == begin; });
    operator delete(begin, alignment);
  }

  std::mutex mutex_;
  std::vector<Region> allocations_;
};

class Simulator final : public Driver {
 public:
  explicit Simulator(const CompiledTarget& code)
      : target_{code.name, code.family, code.wave, multiprocessors, shared_bytes_of(code), code.extras} {}

  [[nodiscard]] std::string name() const override {
    return fmt::format("lane simulator (sim:{})", target_.name);
  }
  [[nodiscard]] const Target& target() const override { return target_; }
  [[nodiscard]] int64_t free_bytes() const override { return available_memory(); }

  std::shared_ptr<std::byte> allocate(int64_t bytes) override {
    return bytes <= free_bytes() ? memory_->allocate(bytes) : nullptr;
  }
  std::shared_ptr<std::byte> allocate_pinned(int64_t bytes) override { return memory_->allocate(bytes); }

  void zero(std::byte* destination, int64_t bytes) override { std::memset(destination, 0, bytes); }
  void upload(std::byte* destination, std::span<const std::byte> source) override {
    queues_.add([=] { std::memcpy(destination, source.data(), source.size()); });
  }
  void download(std::span<std::byte> destination, const std::byte* source) override {
    queues_.add([=] { std::memcpy(destination.data(), source, destination.size()); });
  }
  void copy(std::byte* destination, const std::byte* source, int64_t bytes) override {
    queues_.add([=] { std::memmove(destination, source, bytes); });
  }
  void on(Queue queue, const Work& work) override {
    queues_.present = queue;
    work();
    queues_.present = Queue::main;
  }

  Work load(Launch launch) override {
    const auto found = std::ranges::find_if(known_kernels(), [&](const Kernel& kernel) {
      return kernel.wave == target_.wave && kernel.family.value_or(target_.family) == target_.family &&
             kernel.name == launch.kernel;
    });
    if (found == known_kernels().end()) fail("there is no kernel {} for {}", launch.kernel, target_.name);
    check_limits(launch, *found);
    return [this, kernel = *found, launch = std::move(launch)] {
      const Card card{target_, memory_->allocations()};
      parallel_for(launch.grid.x * launch.grid.y * launch.grid.z, 1,
                   [&](int64_t block, int64_t /*end*/) { run_block(kernel, launch, card, block); });
    };
  }

  Work capture(const Work& work) override { return work; }
  std::unique_ptr<Event> make_event() override { return std::make_unique<HostEvent>(queues_); }
  void wait() override {}
  std::unique_ptr<Blas> open_blas() override { return nullptr; }
  std::unique_ptr<CollectiveEngine> open_engine(Team& team) override {
    return std::make_unique<QueuedEngine>(queues_, team);
  }

 private:
  void check_limits(const Launch& launch, const Kernel& kernel) const {
    const auto check = [&](std::string_view what, int64_t value, int64_t least, int64_t most) {
      if (value >= least && value <= most) return;
      fail("the kernel {} cannot be launched on {}: it has {} {}, and the range is {} to {}", kernel.name,
           target_.name, value, what, least, most);
    };
    const auto parameter_bytes = static_cast<int64_t>(kernel.parameter_bytes);
    check("bytes of parameters", std::ssize(launch.parameters), parameter_bytes, parameter_bytes);
    check("threads in a block", launch.threads, 1, std::min(kernel.most_threads, most_block_threads));
    check("threads outside whole waves", launch.threads % target_.wave, 0, 0);
    check("bytes of shared memory", launch.shared_bytes, 0, target_.shared_bytes);
    check("blocks in a cluster", launch.cluster_blocks, 1, 1);
    check("blocks in x", launch.grid.x, 1, UINT32_MAX / launch.threads);
    check("blocks in y", launch.grid.y, 1, most_blocks_yz);
    check("blocks in z", launch.grid.z, 1, most_blocks_yz);
  }

  Target target_;
  Queues queues_;
  std::shared_ptr<Memory> memory_ = std::make_shared<Memory>();
};

}  // namespace

bool add_kernel(const Kernel& kernel) {
  known_kernels().push_back(kernel);
  return true;
}

std::unique_ptr<Driver> open_driver(const CompiledTarget& target) {
  return std::make_unique<Simulator>(target);
}

}  // namespace hone::gpu::sim
