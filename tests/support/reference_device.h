// The reference as a device, for tests that run whole programs on it or plant a fault in it.
#pragma once

#include <cstring>
#include <functional>

#include "backend/device.h"
#include "backend/reference/reference.h"
#include "base/memory.h"
#include "base/system.h"

namespace hone::test {

class ReferenceDevice : public Device {
 public:
  using Runner = std::function<void(const Op&)>;

  explicit ReferenceDevice(Runner runner = run_reference) : runner_(std::move(runner)) {}

  [[nodiscard]] std::string name() const override { return "the reference"; }
  [[nodiscard]] bool is_gpu() const override { return false; }
  [[nodiscard]] bool has_fp8() const override { return true; }
  [[nodiscard]] int64_t free_bytes() const override { return available_memory(); }
  std::shared_ptr<std::byte> allocate(int64_t bytes) override { return allocate_pages(bytes); }

  void write(std::byte* destination, std::span<const std::byte> source) override {
    std::memcpy(destination, source.data(), source.size());
  }
  void read(std::span<std::byte> destination, const std::byte* source) override {
    std::memcpy(destination.data(), source, destination.size());
  }
  std::unique_ptr<Executable> prepare(std::vector<Op> ops) override {
    return std::make_unique<Sequence>(std::move(ops), runner_);
  }

 private:
  class Sequence : public Executable {
   public:
    Sequence(std::vector<Op> ops, Runner runner) : ops_(std::move(ops)), runner_(std::move(runner)) {}

    void run() override { run_timed(); }
    std::vector<double> run_timed() override {
      std::vector<double> seconds;
      for (const Op& op : ops_) {
        const double start = now();
        runner_(op);
        seconds.push_back(now() - start);
      }
      return seconds;
    }

   private:
    std::vector<Op> ops_;
    Runner runner_;
  };

  Runner runner_;
};

}  // namespace hone::test
