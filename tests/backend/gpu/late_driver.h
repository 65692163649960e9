#pragma once

#include "backend/gpu/sim/driver.h"

namespace hone::test {

// The simulator, but it does its work as late as it may, and its clock moves only when a test says so.
class LateDriver final : public gpu::Driver {
 public:
  [[nodiscard]] std::string name() const override { return inner_->name(); }
  [[nodiscard]] const gpu::Target& target() const override { return inner_->target(); }
  [[nodiscard]] int64_t free_bytes() const override { return inner_->free_bytes(); }
  std::shared_ptr<std::byte> allocate(int64_t bytes) override { return inner_->allocate(bytes); }
  std::shared_ptr<std::byte> allocate_pinned(int64_t bytes) override {
    return inner_->allocate_pinned(bytes);
  }

  void zero(std::byte* destination, int64_t bytes) override {
    enqueue([=, this] { inner_->zero(destination, bytes); });
  }
  void upload(std::byte* destination, std::span<const std::byte> source) override {
    enqueue([=, this] { inner_->upload(destination, source); });
  }
  void download(std::span<std::byte> destination, const std::byte* source) override {
    enqueue([=, this] { inner_->download(destination, source); });
  }
  void copy(std::byte* destination, const std::byte* source, int64_t bytes) override {
    enqueue([=, this] { inner_->copy(destination, source, bytes); });
  }

  void on(gpu::Queue /*queue*/, const gpu::Work& work) override { work(); }

  gpu::Work load(gpu::Launch launch) override {
    const gpu::Work work = is_skipped(launch) ? [] {} : inner_->load(launch);
    return [this, work, launch] { enqueue(work, on_launch(launch)); };
  }
  gpu::Work capture(const gpu::Work& work) override { return work; }
  std::unique_ptr<gpu::Event> make_event() override { return std::make_unique<Mark>(*this); }
  void wait() override { finish(queue_.size()); }
  std::unique_ptr<gpu::Blas> open_blas() override { return nullptr; }
  std::unique_ptr<CollectiveEngine> open_engine(Team& /*team*/) override { return nullptr; }

  void enqueue(gpu::Work work, double seconds = 0) {
    queue_.push_back(std::move(work));
    clock_ += seconds;
  }
  [[nodiscard]] size_t done() const { return done_; }

  std::function<double(const gpu::Launch&)> on_launch = [](const gpu::Launch&) {
    return 1;
  };  // gives seconds
  std::function<bool(const gpu::Launch&)> is_skipped = [](const gpu::Launch&) { return false; };

 private:
  class Mark final : public gpu::Event {
   public:
    explicit Mark(LateDriver& driver) : driver_(driver) {}

    void record() override {
      place_ = driver_.queue_.size();
      time_ = driver_.clock_;
    }
    void wait() override { driver_.finish(place_); }
    void hold_queue() override {}
    [[nodiscard]] double seconds_since(const Event& earlier) const override {
      return time_ - static_cast<const Mark&>(earlier).time_;
    }

   private:
    LateDriver& driver_;
    size_t place_ = 0;
    double time_ = 0;
  };

  void finish(size_t place) {
    while (done_ < place) queue_[done_++]();
  }

  std::unique_ptr<gpu::Driver> inner_ = gpu::sim::open_driver(gpu::simulated_targets().front());
  std::vector<gpu::Work> queue_;
  size_t done_ = 0;
  double clock_ = 0;
};

}  // namespace hone::test
