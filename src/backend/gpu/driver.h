// What the GPU back end needs of a vendor's runtime, or of the simulator. A driver serves one card. It has a
// main queue, two for transfers and one for collectives, and the work of each happens in order. A call that
// fails throws RunError.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "backend/collectives/engine.h"
#include "backend/gpu/launch.h"
#include "graph/ops/matmul.h"

namespace hone::gpu {

// Puts some work on the queue, each time that it is called. It must not outlive its driver.
using Work = std::function<void()>;

enum class Queue : uint8_t { main, uploads, downloads, collectives };

// A point in a queue.
class Event {
 public:
  virtual ~Event() = default;

  // Moves it to the queue's present end.
  virtual void record() = 0;

  // Returns when the work before it is done, and at once if it was never recorded.
  virtual void wait() = 0;

  // The present queue's later work waits for the point where it is now.
  virtual void hold_queue() = 0;

  // Both must have been reached.
  [[nodiscard]] virtual double seconds_since(const Event& earlier) const = 0;
};

// A vendor's library of matrix products.
class Blas {
 public:
  virtual ~Blas() = default;

  [[nodiscard]] virtual std::string name() const = 0;

  // A few of its ways to do the op within its workspace, its favourite first. It touches none of the op's
  // memory.
  virtual std::vector<Work> prepare(const Matmul& op) = 0;
};

class Driver {
 public:
  virtual ~Driver() = default;

  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual const Target& target() const = 0;
  [[nodiscard]] virtual std::string card_target() const { return std::string(target().name); }
  [[nodiscard]] virtual int64_t free_bytes() const = 0;

  // Aligned to 256 bytes, or null if there is no room. Releasing it waits for the queue.
  virtual std::shared_ptr<std::byte> allocate(int64_t bytes) = 0;

  // Host memory that the card can copy to and from while the host does something else. Kernels reach it at
  // the same address.
  virtual std::shared_ptr<std::byte> allocate_pinned(int64_t bytes) = 0;

  // These four are queued, so the host's side of a copy must be pinned, and left alone until it is done.
  virtual void zero(std::byte* destination, int64_t bytes) = 0;
  virtual void upload(std::byte* destination, std::span<const std::byte> source) = 0;
  virtual void download(std::span<std::byte> destination, const std::byte* source) = 0;
  virtual void copy(std::byte* destination, const std::byte* source, int64_t bytes) = 0;

  // Copies, collectives and events go to this queue while `work` is called, and to the main one otherwise. It
  // is not for use in a capture.
  virtual void on(Queue queue, const Work& work) = 0;

  // Finds the kernel, and loads its code if this is the first use.
  virtual Work load(Launch launch) = 0;

  // Work that does all that `work` does, as one graph if it can be. Nothing runs meanwhile, and what `work`
  // refers to must outlive the result.
  virtual Work capture(const Work& work) = 0;

  // Events may be recorded in captured work too.
  virtual std::unique_ptr<Event> make_event() = 0;

  // Returns when the main queue is empty.
  virtual void wait() = 0;

  // Null if the vendor's library is not installed, or is of no use on this card.
  virtual std::unique_ptr<Blas> open_blas() = 0;

  // All ranks call it. Throws InputError if the library is not installed.
  virtual std::unique_ptr<CollectiveEngine> open_engine(Team& team) = 0;
};

Work in_turn(std::vector<Work> steps);

// The work that runs some launches in order, the long ones in pieces.
Work load_all(Driver& driver, const std::vector<Launch>& launches);

}  // namespace hone::gpu
