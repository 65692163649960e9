#include "backend/collectives/worker.h"

#include <algorithm>

#include "base/progress.h"

namespace hone {

CollectiveWorker::CollectiveWorker(std::unique_ptr<CollectiveEngine> engine)
    : engine_(std::move(engine)), thread_([this] { serve(); }) {}

CollectiveWorker::~CollectiveWorker() {
  cancel();
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void CollectiveWorker::start(const Collective& op) {
  {
    const std::scoped_lock lock(mutex_);
    if (failure_) std::rethrow_exception(failure_);
    queue_.push_back(op);
  }
  changed_.notify_all();
}

void CollectiveWorker::await(const Collective& op) {
  const progress::Waiting waiting;
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return std::ranges::count(queue_, op.ticket, &Collective::ticket) == 0; });
  if (failure_) std::rethrow_exception(failure_);
}

void CollectiveWorker::cancel() {
  std::unique_lock lock(mutex_);
  if (!queue_.empty()) engine_->interrupt();
  changed_.wait(lock, [&] { return queue_.empty(); });
}

void CollectiveWorker::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return is_stopping_ || !queue_.empty(); });
    if (is_stopping_) return;
    const Collective op = queue_.front();
    lock.unlock();
    try {
      engine_->run(op);
      lock.lock();
      queue_.pop_front();
    } catch (...) {
      lock.lock();
      failure_ = std::current_exception();
      queue_.clear();
    }
    changed_.notify_all();
  }
}

}  // namespace hone
