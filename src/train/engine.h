// The memory of one run on one device, and the programs that share it. It is used in two phases: reserve
// what every program will need, which takes no device, then allocate once and run. So a run that starts
// cannot run out of memory.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backend/device.h"
#include "plan/program.h"

namespace hone {

struct OpTime {
  int64_t calls = 0;
  double seconds = 0;
  double flops = 0;
  double bytes = 0;
  DType type = DType::f32;  // of its first operand
};

// By the op's name, and a product's shape.
using Profile = std::map<std::string, OpTime>;

// A program, ready to run.
struct Runnable {
  struct Part {
    std::vector<Op> ops;
    std::unique_ptr<Executable> executable;
    double flops = 0;
    int64_t sent_bytes = 0;
  };
  std::vector<Part> segments;
};

struct Footprint {
  ByHome<Breakdown> kinds{};
  int64_t sent_bytes = 0;  // to other ranks, in a step

  [[nodiscard]] int64_t bytes(Home home) const { return total_of(kinds[home]); }
};

// Reserving or loading a graph uses it up.
class Engine {
 public:
  explicit Engine(Ranks ranks = {}) : layout_(ranks) {}

  StateLayout& layout() { return layout_; }

  void reserve(Graph& graph, int64_t runs_in_a_step = 0);
  [[nodiscard]] Footprint footprint() const;

  // `disk_folder` is needed only if some state is on disk.
  void allocate(Device& device, const std::optional<std::string>& disk_folder = {});

  // Empty if the graph needs more scratch than was reserved.
  std::optional<Runnable> try_load(Graph& graph);
  Runnable load(Graph& graph);
  void run(const Runnable& program, size_t segment = 0);

  // Offsets are in bytes, from the start of the named state. Of a divided one, a write passes over what
  // other ranks hold.
  void write_bytes(const std::string& name, std::span<const std::byte> bytes, int64_t offset = 0);
  void read_bytes(const std::string& name, std::span<std::byte> bytes, int64_t offset = 0);

  template <typename Values>
  void write(const std::string& name, const Values& values) {
    write_bytes(name, std::as_bytes(std::span(values)));
  }
  float read_float(const std::string& name);

  double flops = 0;                // of all that has run
  int64_t sent_bytes = 0;          // and what that has sent to other ranks
  std::optional<Profile> profile;  // while there is one, ops run singly and are timed into it

 private:
  std::byte* address(const std::string& name, int64_t offset, size_t bytes);

  Device* device_ = nullptr;
  StateLayout layout_;
  ByHome<int64_t> scratch_bytes_{};
  int64_t sent_in_a_step_ = 0;
  ByHome<std::shared_ptr<std::byte>> memory_;
};

}  // namespace hone
