// What the rest of hone knows of a CPU or a GPU. Work on a device happens in the order it was asked for.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/ranks.h"
#include "graph/op.h"

namespace hone {

class Team;

// A list of bound ops, made ready to run many times. It must not outlive its device.
class Executable {
 public:
  virtual ~Executable() = default;

  // May return before the work is done.
  virtual void run() = 0;

  // Runs the ops once, and returns the seconds that each took.
  virtual std::vector<double> run_timed() = 0;
};

// The host memory that a GPU takes for the transfers from disk, if there are any.
constexpr int64_t disk_staging_bytes = 512 << 20;

class Device {
 public:
  virtual ~Device() = default;

  // For people: "NVIDIA H200 (cuda:0)", "CPU (16 threads)".
  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual bool is_gpu() const = 0;

  // "cpu", or the card's own target, such as gfx1101 or sm_90.
  [[nodiscard]] virtual std::string target() const { return "cpu"; }

  // Whether it runs the ops of which needs_fp8 holds.
  [[nodiscard]] virtual bool has_fp8() const { return false; }

  // From now on the kernel of an op depends on its shapes and the card alone, and not on timing or libraries.
  virtual void fix_kernels() {}

  // From now on its collectives are with the team's other ranks, which all call this. Until then it is one
  // rank alone. Returns the engine's name, for people, or nothing for a team of one. Throws InputError if
  // there is none to be had. The team must outlive the device, and a process may join once.
  virtual std::string join(Team& /*team*/) { return ""; }

  // All ranks call this after a run that went well, and before they leave the team. A device that is
  // destroyed without it waits for no other rank.
  virtual void leave() {}

  // How much more could be allocated now, less a margin for what the driver and libraries take later.
  [[nodiscard]] virtual int64_t free_bytes() const = 0;

  // Zeroed, and aligned to 256 bytes. It must be released before the device. Throws InputError if there is
  // no room.
  virtual std::shared_ptr<std::byte> allocate(int64_t bytes) = 0;

  // The same, in host memory that transfers and kernels can reach. The caller may use it after `wait`.
  virtual std::shared_ptr<std::byte> allocate_host(int64_t bytes) { return allocate(bytes); }

  // Returns when all earlier work is done.
  virtual void wait() {}

  // The caller may reuse `source` at once, and a small write does not wait for the device.
  virtual void write(std::byte* destination, std::span<const std::byte> source) = 0;

  // Waits for all earlier work.
  virtual void read(std::span<std::byte> destination, const std::byte* source) = 0;

  // Changes no memory of the caller's: it may be called in the middle of a step. Throws InputError, naming
  // the limit, for a shape that the device has no kernel for.
  virtual std::unique_ptr<Executable> prepare(std::vector<Op> ops) = 0;

  // Where `prepare` chooses among kernels, these are all that it might choose for the op.
  struct Way {
    std::string name;
    std::unique_ptr<Executable> executable;
  };
  virtual std::vector<Way> other_ways(const Op& /*op*/) { return {}; }
};

// As choose_device does, and then a card that is new here must pass the quick checks, or RunError is thrown.
std::unique_ptr<Device> open_device(std::string_view spec, Ranks on_node = {});

// How many cards `spec` has for the ranks of this node: 0 if it means the CPU or the simulator. Throws as
// choose_device does.
int count_cards(std::string_view spec);

}  // namespace hone
