#include "backend/gpu/collectives.h"

#include "base/error.h"

namespace hone::gpu {

std::string Collectives::join(Team& team) {
  engine_ = driver_.open_engine(team);
  return engine_->name();
}

void Collectives::leave() {
  if (!engine_) return;
  driver_.wait();
  engine_->leave();
  engine_.reset();
}

Work Collectives::work_of(const Collective& op) {
  return [this, op, done = done_[op.ticket] = driver_.make_event()] {
    started_->record();
    driver_.on(Queue::collectives, [&] {
      started_->hold_queue();
      run(op);
      done->record();
    });
  };
}

Work Collectives::work_of(const AwaitCollective& op) {
  const auto entry = done_.extract(op.collective.ticket);
  expect(!entry.empty(), "a collective before its await");
  return [done = entry.mapped()] { done->hold_queue(); };
}

void Collectives::run(const Collective& op) {
  if (engine_) {
    engine_->run(op);
  } else if (op.part) {
    driver_.copy(op.whole.data, op.part.data, op.part.bytes());
  }
}

}  // namespace hone::gpu
