// What the drivers for NVIDIA and AMD share. Memory, copies, launches and events work alike in both runtimes,
// and their `Api` tables give those calls the same names.
#pragma once

#include <array>
#include <exception>
#include <map>

#include "backend/gpu/driver.h"
#include "backend/gpu/nccl_engine.h"
#include "backend/vendor_call.h"
#include "base/progress.h"

namespace hone::gpu {

template <typename Api>
class VendorDriver : public Driver {
 public:
  [[nodiscard]] std::string name() const override { return name_; }
  [[nodiscard]] const Target& target() const override { return target_; }

  [[nodiscard]] int64_t free_bytes() const override {
    size_t free = 0;
    size_t total = 0;
    api().memory_info(&free, &total);
    return static_cast<int64_t>(free);
  }

  std::shared_ptr<std::byte> allocate(int64_t bytes) override {
    Handle memory = nullptr;
    const int status = api().allocate.status(&memory, bytes);
    if (status == Api::out_of_memory) return nullptr;
    api_.allocate.check(status);
    return std::static_pointer_cast<std::byte>(own(memory, api_.release));
  }

  std::shared_ptr<std::byte> allocate_pinned(int64_t bytes) override {
    Handle memory = nullptr;
    api().allocate_pinned(&memory, bytes, 0);
    return std::static_pointer_cast<std::byte>(own(memory, api_.release_pinned));
  }

  void zero(std::byte* destination, int64_t bytes) override {
    api().set_bytes(destination, 0, bytes, stream());
  }
  void upload(std::byte* destination, std::span<const std::byte> source) override {
    api().upload(destination, source.data(), source.size(), stream());
  }
  void download(std::span<std::byte> destination, const std::byte* source) override {
    api().download(destination.data(), source, destination.size(), stream());
  }
  void copy(std::byte* destination, const std::byte* source, int64_t bytes) override {
    api().copy(destination, source, bytes, stream());
  }

  void on(Queue queue, const Work& work) override {
    Owned& chosen = streams_.at(static_cast<size_t>(queue));
    if (!chosen) chosen = make_stream(queue);
    if (queue == Queue::collectives) awaits_peers_ = has_peers_;
    const std::unique_ptr<Queue, void (*)(Queue*)> restore(&queue_, [](Queue* at) { *at = Queue::main; });
    queue_ = queue;
    work();
  }

  Work load(Launch launch) override {
    Handle found = function_of(launch.kernel);
    return [this, function = found, launch = std::move(launch)]() mutable {
      void* parameters = launch.parameters.data();
      const int status =
          api().launch.status(function, launch.grid.x, launch.grid.y, launch.grid.z, launch.threads, 1, 1,
                              launch.shared_bytes, stream(), &parameters, nullptr);
      if (status != 0) fail("the kernel {} could not be launched: {}", launch.kernel, api_.describe(status));
    };
  }

  std::unique_ptr<Event> make_event() override { return std::make_unique<VendorEvent>(*this); }
  void wait() override {
    const progress::Waiting waiting;
    api().wait_for_stream(stream());
    awaits_peers_ = false;
    progress::note();
  }

 protected:
  // `select` makes the card the calling thread's, and returns a status. It may own what that needs.
  VendorDriver(const Api& calls, std::function<int()> select, std::string name, const Target& target)
      : api_(calls), select_(std::move(select)), name_(std::move(name)), target_(target) {
    streams_[0] = make_stream(Queue::main);
  }

  // Called once for each kernel.
  virtual Handle function_named(const std::string& kernel) = 0;
  virtual void record(Handle event) = 0;

  Handle function_of(const std::string& kernel) {
    Handle& known = functions_[kernel];
    if (known == nullptr) known = function_named(kernel);
    return known;
  }

  // The API, for this card. The choice of a card belongs to the thread, and any thread may call.
  [[nodiscard]] const Api& api() const {
    api_.select.check(select_());
    return api_;
  }
  [[nodiscard]] Handle stream() const { return streams_.at(static_cast<size_t>(queue_)).get(); }

  std::unique_ptr<CollectiveEngine> engine_of(const Library& library, std::string name, Team& team) {
    has_peers_ = true;
    return open_nccl(library, std::move(name), team, [this] {
      api_.select.check(select_());
      return stream();
    });
  }

  // Once a kernel has faulted, every call fails. The next read reports that, so a destructor need not. A rank
  // that is failing keeps what it owns, rather than wait behind a collective that the others may never start.
  [[nodiscard]] Owned own(Handle handle, const VendorCall<Handle>& destroy) const {
    return {handle, [this, &destroy](Handle owned) {
              if ((awaits_peers_ && std::uncaught_exceptions() > 0) || select_() != 0) return;
              const progress::Waiting waiting;
              std::ignore = api_.wait_for_stream.status(stream());
              std::ignore = destroy.status(owned);
            }};
  }

  // `graphs` has the runtime's calls for them. Whatever is thrown, the capture has ended.
  template <typename Graphs>
  Work graph_of(const Work& work, const Graphs& graphs) {
    api_.select.check(select_());
    graphs.begin_capture(stream(), Api::relaxed_capture);
    capturing_ = true;
    std::exception_ptr failure;
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    capturing_ = false;
    Handle handle = nullptr;
    const int status = graphs.end_capture.status(stream(), &handle);
    const Owned captured(handle, [&](Handle graph) {
      if (graph != nullptr) std::ignore = graphs.destroy_capture.status(graph);
    });
    if (failure) std::rethrow_exception(failure);
    graphs.end_capture.check(status);

    graphs.make_graph(&handle, captured.get(), 0);
    return [this, &graphs, graph = own(handle, graphs.destroy_graph)] {
      api_.select.check(select_());
      graphs.launch_graph(graph.get(), stream());
    };
  }
  [[nodiscard]] bool is_capturing() const { return capturing_; }

 private:
  class VendorEvent final : public Event {
   public:
    explicit VendorEvent(VendorDriver& driver) : driver_(driver) {
      Handle event = nullptr;
      driver.api().make_event(&event, 0);
      event_ = driver.own(event, driver.api_.destroy_event);
    }

    void record() override { driver_.record(event_.get()); }
    void wait() override {
      const progress::Waiting waiting;
      driver_.api().wait_for_event(event_.get());
      progress::note();
    }
    void hold_queue() override { driver_.api().hold_stream(driver_.stream(), event_.get(), 0); }

    [[nodiscard]] double seconds_since(const Event& earlier) const override {
      float milliseconds = 0;
      driver_.api().milliseconds_between(&milliseconds, static_cast<const VendorEvent&>(earlier).event_.get(),
                                         event_.get());
      return milliseconds * 1e-3;
    }

   private:
    VendorDriver& driver_;
    Owned event_;
  };

  // Other ranks wait for a collective, so its blocks go ahead of the kernels'.
  [[nodiscard]] Owned make_stream(Queue queue) const {
    Handle handle = nullptr;
    api().make_stream(&handle, Api::non_blocking_stream, queue == Queue::collectives ? -1 : 0);
    return {handle, [&calls = api_](Handle owned) { std::ignore = calls.destroy_stream.status(owned); }};
  }

  const Api& api_;
  std::function<int()> select_;
  std::string name_;
  Target target_;
  std::array<Owned, 4> streams_;  // by queue, from its first use on
  Queue queue_ = Queue::main;
  bool capturing_ = false;
  bool has_peers_ = false;
  bool awaits_peers_ = false;  // from a collective until the queue is seen to be empty
  std::map<std::string, Handle> functions_;
};

}  // namespace hone::gpu
