#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>

#include "backend/collectives/engine.h"

namespace hone {

// A thread that runs the host's collectives in their order, beside the threads that compute.
class CollectiveWorker {
 public:
  explicit CollectiveWorker(std::unique_ptr<CollectiveEngine> engine);
  CollectiveWorker(const CollectiveWorker&) = delete;
  CollectiveWorker& operator=(const CollectiveWorker&) = delete;
  ~CollectiveWorker();

  [[nodiscard]] CollectiveEngine& engine() const { return *engine_; }

  void start(const Collective& op);

  // Throws what the engine threw, for this collective or any other.
  void await(const Collective& op);

  // Gives up those that have not ended, if there are any, and then the engine is of no more use. It waits for
  // no other rank, and afterwards their memory is left alone.
  void cancel();

 private:
  void serve();

  std::unique_ptr<CollectiveEngine> engine_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Collective> queue_;  // the first is running
  std::exception_ptr failure_;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace hone
