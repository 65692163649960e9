#include "backend/gpu/sim/block.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "backend/gpu/sim/fiber.h"
#include "base/error.h"

namespace hone::gpu::sim {

namespace {

struct Position {
  int thread, threads;
  int block_x, block_y, block_z;
  int blocks_x;
};

// Of the lane that is running.
constinit thread_local Position position{};

// Why a lane gave way.
struct Stop {
  enum class Kind { exchange, wave_barrier, yield, barrier, end, fault } kind;
  int detail = 0;  // the bytes of an exchange, or the line of a barrier

  bool operator==(const Stop&) const = default;
};

std::string describe(Stop stop) {
  if (stop.kind == Stop::Kind::exchange) return fmt::format("exchanges {} bytes with its wave", stop.detail);
  if (stop.kind == Stop::Kind::wave_barrier) return "waits for its wave";
  if (stop.kind == Stop::Kind::yield) return "waits for an mbarrier";
  if (stop.kind == Stop::Kind::barrier) return fmt::format("waits at the barrier on line {}", stop.detail);
  return "has returned";
}

struct alignas(1024) Line {
  std::array<std::byte, 1024> bytes;
};

std::byte* room_for(std::vector<Line>& lines, size_t bytes) {
  lines.resize(ceil_div(bytes, sizeof(Line)));
  return reinterpret_cast<std::byte*>(lines.data());
}

constexpr std::byte poison{0xff};  // NaN in f32 and in bf16

// Each host thread has one, and its fibers serve block after block.
class Block {
 public:
  void run(const Kernel& kernel, const Launch& launch, const Card& card, bool backwards) {
    kernel_ = &kernel;
    launch_ = &launch;
    target_ = &card.target;
    wave_width_ = card.target.wave;
    backwards_ = backwards;
    while (std::ssize(fibers_) < launch.threads) fibers_.push_back(std::make_unique<Fiber>(serve));
    exchanged_ = room_for(exchanged_lines_, 2 * most_block_threads * most_exchanged_bytes);
    shared_ = room_for(shared_lines_, launch.shared_bytes);
    parameters_ = room_for(parameter_lines_, launch.parameters.size());
    std::ranges::copy(launch.parameters, parameters_);
    std::fill_n(shared_, launch.shared_bytes, poison);
    watch_.start_block({shared_, shared_ + launch.shared_bytes}, card.allocations,
                       {parameters_, launch.parameters.size()});

    while (run_to_barrier().kind == Stop::Kind::barrier) watch_.pass_barrier();
  }

  // The rest is for the lane that is running.

  void stop(Stop why, const char* cause = nullptr) {
    stop_ = why;
    cause_ = cause;
    fibers_[position.thread]->suspend();
  }

  [[nodiscard]] int wave_width() const { return wave_width_; }
  [[nodiscard]] const Target& target() const { return *target_; }
  Watch& watch() { return watch_; }

  [[nodiscard]] void* shared_memory(int bytes) const {
    require(bytes <= launch_->shared_bytes, "it uses more shared memory than the launch asked for");
    return shared_;
  }

  // A wave's exchanges take turns on two buffers, since a lane may leave its next operands while others
  // still read its last.
  const void* exchange(const void* mine, int bytes) {
    const int lane = position.thread - first_thread_;
    std::byte* all =
        exchanged_ + (2 * first_thread_ + turns_[first_thread_] * wave_width_) * most_exchanged_bytes;
    std::memcpy(all + lane * bytes, mine, bytes);
    stop({Stop::Kind::exchange, bytes});
    return all;
  }

 private:
  static void serve();

  [[nodiscard]] int in_order(int index, int count) const { return backwards_ ? count - 1 - index : index; }

  // Waves that yield get further turns, until all are at one barrier or have returned.
  Stop run_to_barrier() {
    const int count = launch_->threads / wave_width_;
    std::vector<int> waves(count);
    for (int i = 0; i < count; ++i) waves[i] = in_order(i, count);
    std::optional<Stop> reached;
    while (!waves.empty()) {
      bool has_moved = false;
      std::erase_if(waves, [&](int wave) {
        has_moved |= run_wave(wave);
        if (stop_.kind == Stop::Kind::yield) return false;
        if (reached) require_same(*reached);
        reached = stop_;
        return true;
      });
      if (!has_moved) abandon("each of its waves waits for an mbarrier that nothing will end");
    }
    return stop_;
  }

  // Returns whether it did more than look at its mbarrier again.
  bool run_wave(int wave) {
    first_thread_ = wave * wave_width_;
    watch_.start_wave(first_thread_, wave_width_);
    for (bool has_moved = false;; has_moved = true) {
      step_wave();
      if (stop_.kind == Stop::Kind::wave_barrier) {
        watch_.pass_wave_barrier();
      } else if (stop_.kind != Stop::Kind::exchange) {
        return has_moved || stop_.kind != Stop::Kind::yield;
      }
    }
  }

  void step_wave() {
    for (int i = 0; i < wave_width_; ++i) {
      const Stop previous = stop_;
      position.thread = first_thread_ + in_order(i, wave_width_);
      Fiber& fiber = *fibers_[position.thread];
      watch_.enter(position.thread, fiber.stack());
      fiber.resume();
      Watch::leave();
      if (stop_.kind == Stop::Kind::fault) abandon(fmt::format("in thread {}, {}", position.thread, cause_));
      if (i > 0) require_same(previous);
    }
    turns_[first_thread_] ^= 1;
  }

  void require_same(Stop other) {
    if (stop_ == other) return;
    abandon(fmt::format("its threads have diverged: thread {} {}, but another {}", position.thread,
                        describe(stop_), describe(other)));
  }

  [[noreturn]] void abandon(const std::string& cause) {
    fibers_.clear();  // some are in the middle of the kernel
    fail("the kernel {} failed on sim:{}, in block ({}, {}, {}): {}", kernel_->name, target_->name,
         position.block_x, position.block_y, position.block_z, cause);
  }

  const Kernel* kernel_ = nullptr;
  const Launch* launch_ = nullptr;
  const Target* target_ = nullptr;
  int wave_width_ = 0;
  bool backwards_ = false;

  std::vector<std::unique_ptr<Fiber>> fibers_;
  int first_thread_ = 0;  // of the wave that is running
  Stop stop_{};           // of the lane that ran last
  const char* cause_ = nullptr;

  Watch watch_;
  std::vector<Line> shared_lines_, exchanged_lines_, parameter_lines_;
  std::byte* parameters_ = nullptr;
  std::byte* shared_ = nullptr;
  std::byte* exchanged_ = nullptr;
  std::array<uint8_t, most_block_threads> turns_{};  // by a wave's first thread
};

constinit thread_local Block* running = nullptr;

void Block::serve() {
  for (;;) {
    running->kernel_->run(running->parameters_);
    running->stop({Stop::Kind::end});
  }
}

}  // namespace

int thread_index() { return position.thread; }
int block_threads() { return position.threads; }
int block_x() { return position.block_x; }
int block_y() { return position.block_y; }
int block_z() { return position.block_z; }
int blocks_x() { return position.blocks_x; }

void fault(const char* cause) {
  for (;;) running->stop({Stop::Kind::fault}, cause);
}

void barrier(int line) { running->stop({Stop::Kind::barrier, line}); }
void wave_barrier() { running->stop({Stop::Kind::wave_barrier}); }

void yield_wave() { running->stop({Stop::Kind::yield}); }
uint32_t release_accesses() { return running->watch().release(); }
void acquire_accesses(uint32_t time) { running->watch().acquire(time); }

const Target& card() { return running->target(); }

uint32_t shuffle_bits(uint32_t bits, int lane) {
  require(lane >= 0 && lane < running->wave_width(), "a shuffle names a lane outside the wave");
  return exchange(bits)[lane];
}

uint64_t ballot(bool holds) {
  const bool* votes = exchange(holds);
  uint64_t lanes = 0;
  for (int lane = 0; lane < running->wave_width(); ++lane) lanes |= uint64_t{votes[lane]} << lane;
  return lanes;
}

int uniform(int value) {
  require(exchange(value)[0] == value, "a uniform value differs within a wave");
  return value;
}

void* shared_memory(int bytes) { return running->shared_memory(bytes); }

const void* exchange_bytes(const void* mine, int bytes) { return running->exchange(mine, bytes); }

void run_block(const Kernel& kernel, const Launch& launch, const Card& card, int64_t block) {
  thread_local Block of_this_thread;
  running = &of_this_thread;
  const Grid& grid = launch.grid;
  position = {.threads = launch.threads,
              .block_x = static_cast<int>(block % grid.x),
              .block_y = static_cast<int>(block / grid.x % grid.y),
              .block_z = static_cast<int>(block / grid.x / grid.y),
              .blocks_x = static_cast<int>(grid.x)};
  running->run(kernel, launch, card, block % 2 == 0);
}

}  // namespace hone::gpu::sim
