#include "train/history.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/console.h"
#include "base/error.h"
#include "base/json.h"
#include "base/units.h"

namespace hone {

void History::add_step(int64_t step, const StepResult& result, double learning_rate, double seconds) {
  tokens_ += result.loss.tokens;
  seconds_ += seconds;
  if (++timed_.steps == 2) timed_ = {.steps = 2};
  timed_.tokens += result.loss.tokens;
  timed_.seconds += seconds;
  if (!std::isfinite(result.grad_norm)) {
    skip(step);
    return;
  }
  skipped_in_a_row_ = 0;
  run_.add(result.loss.mean());
  since_entry_.add(result.loss.mean());

  const bool logs = step % form_.logging_steps == 0 || step == form_.steps;
  if (logs && (!console::is_live() || step == form_.steps)) {
    console::clear_status();
    console::say(progress(step));
  } else {
    console::status(progress(step));
  }
  if (logs)
    entries_.push_back(
        {step, std::exchange(since_entry_, {}).mean(), false, result.grad_norm, learning_rate});
}

void History::skip(int64_t step) {
  constexpr int64_t patience = 5;
  ++skipped_;
  console::warn(fmt::format("step {} was skipped, because its gradients are not finite", step));
  if (++skipped_in_a_row_ < std::min(patience, form_.steps)) return;
  fail("the gradients were not finite for {} in a row, so nothing was saved\n  {}",
       count_of(skipped_in_a_row_, "step"),
       run_.count == 0 ? "They never were finite: do the model's weights hold NaN or infinity?"
                       : "Lower --learning_rate, or add --warmup_steps.");
}

void History::add_evaluation(int64_t step, double loss) {
  if (step == form_.steps && !std::isfinite(loss))
    fail(
        "the held-out loss is not finite, so nothing was saved\n  The run has diverged. Lower "
        "--learning_rate.");
  eval_loss_ = loss;
  entries_.push_back({step, loss, true});
  console::say(fmt::format("step {} of {}, held-out loss {:.3f}", format_count(step),
                           format_count(form_.steps), loss));
}

std::string History::progress(int64_t step) const {
  constexpr double gibibyte = 1 << 30;
  const double left = timed_.seconds / static_cast<double>(std::max<int64_t>(timed_.steps - 1, 1)) *
                      static_cast<double>(form_.steps - step);
  return fmt::format(
      "step {} of {}, loss {:.3f}, {} tokens/s, {:.1f} of {:.1f} GiB, {}", format_count(step),
      format_count(form_.steps), since_entry_.mean(), format_count(std::llround(tokens_per_s())),
      static_cast<double>(form_.device_bytes) / gibibyte, static_cast<double>(form_.room) / gibibyte,
      step == form_.steps ? format_duration(seconds_) + " in all" : format_duration(left) + " left");
}

// Only fields of transformers' TrainerState, so that it can load the file.
std::string History::trainer_state() const {
  const auto epoch_of = [&](int64_t step) {
    return static_cast<double>(step) / static_cast<double>(form_.steps_per_epoch);
  };
  Json log = Json::array();
  for (const Entry& entry : entries_) {
    Json& line = log.emplace_back(Json{{"step", entry.step}, {"epoch", epoch_of(entry.step)}});
    if (entry.is_evaluation) {
      line["eval_loss"] = entry.loss;
    } else {
      line.update(
          {{"loss", entry.loss}, {"grad_norm", entry.grad_norm}, {"learning_rate", entry.learning_rate}});
    }
  }
  return json_document({{"global_step", form_.steps},
                        {"max_steps", form_.steps},
                        {"epoch", epoch_of(form_.steps)},
                        {"logging_steps", form_.logging_steps},
                        {"num_input_tokens_seen", tokens_},
                        {"log_history", std::move(log)}});
}

}  // namespace hone
