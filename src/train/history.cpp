#include "train/history.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/console.h"
#include "base/error.h"
#include "base/json.h"
#include "base/units.h"

namespace hone {

std::string speed_in_words(double speed, std::string_view unit) {
  return fmt::format(
      "{} {}s/s", unit == "image" ? fmt::format("{:.2f}", speed) : format_count(std::llround(speed)), unit);
}

std::string speed_key(std::string_view unit) { return unit == "token" ? "tokens_per_s" : "samples_per_s"; }

std::string in_words(const Assessment& assessment, int decimals) {
  std::string text = fmt::format("loss {:.{}f}", assessment.loss, decimals);
  for (const auto& [name, value] : assessment.metrics) {
    const auto* const title =
        std::ranges::find(metric_titles, name, &decltype(metric_titles)::value_type::first);
    text += fmt::format(", {} {:.{}f}", title->second, value, decimals);
  }
  return text;
}

Json History::Entry::figures() const {
  if (is_evaluation) {
    Json all{{"eval_loss", loss}};
    for (const auto& [name, value] : metrics) all["eval_" + name] = value;
    return all;
  }
  Json all{{"loss", loss}, {"grad_norm", grad_norm}, {"learning_rate", learning_rate}};
  if (experts)
    all.update({{"highest_expert_load", experts->highest_load}, {"idle_experts", experts->idle_share}});
  if (experts && experts->balance_loss != 0) all["balance_loss"] = experts->balance_loss;
  return all;
}

void History::add_step(int64_t step, const StepResult& result, double learning_rate, double seconds) {
  done_ = step;
  tokens_ += result.loss.tokens;
  seconds_ += seconds;
  if (++timed_.steps == 2) timed_ = since_speed_ = {.steps = 2};
  for (auto* span : {&timed_, &since_speed_}) {
    span->tokens += result.loss.tokens;
    span->seconds += seconds;
  }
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
    console::say(progress(step, result));
  } else {
    console::status(progress(step, result));
  }
  if (!logs) return;
  speeds_.emplace_back(step, static_cast<double>(since_speed_.tokens) / since_speed_.seconds);
  since_speed_ = {};
  add_entry({step, std::exchange(since_entry_, {}).mean(), false, result.grad_norm, learning_rate,
             result.loss.experts});
}

// The events are a copy of the log, and not worth a run.
void History::add_entry(const Entry& entry) {
  entries_.push_back(entry);
  if (!events_) return;
  try {
    if (entry.is_evaluation) {
      events_->add_scalar("eval/loss", entry.step, entry.loss);
      for (const auto& [name, value] : entry.metrics) events_->add_scalar("eval/" + name, entry.step, value);
    } else {
      const Json figures = entry.figures();
      for (const auto& [name, value] : figures.items())
        events_->add_scalar("train/" + name, entry.step, value.get<double>());
      events_->add_scalar("train/epoch", entry.step, epoch_of(entry.step));
      events_->add_scalar("train/" + speed_key(form_.unit), entry.step, speeds_.back().second);
    }
    events_->flush();
  } catch (const RunError& error) {
    console::warn(fmt::format("TensorBoard gets no more events: {}", error.what()));
    events_.reset();
  }
}

void History::send_events_to(const Path& folder) {
  try {
    make_folder(folder);
    events_.emplace(folder).start_at(done_ + 1);
    events_->flush();
  } catch (const std::runtime_error& error) {
    console::warn(fmt::format("TensorBoard gets no events: {}", error.what()));
    events_.reset();
  }
}

double History::epoch_of(int64_t step) const {
  return static_cast<double>(step) / static_cast<double>(form_.steps_per_epoch);
}

void History::skip(int64_t step) {
  constexpr int64_t patience = 5;
  ++skipped_;
  console::warn(fmt::format("step {} was skipped, because its gradients are not finite", step));
  if (++skipped_in_a_row_ < std::min(patience, form_.steps)) return;
  fail("the gradients were not finite for {} in a row, so no result was saved\n  {}",
       count_of(skipped_in_a_row_, "step"),
       run_.count == 0 ? "They never were finite: do the model's weights hold NaN or infinity?"
                       : "Lower --learning_rate, or add --warmup_steps.");
}

void History::add_evaluation(int64_t step, const Assessment& assessment) {
  if (step == form_.steps && !std::isfinite(assessment.loss))
    fail(
        "the held-out loss is not finite, so no result was saved\n  The run has diverged. Lower "
        "--learning_rate.");
  assessment_ = assessment;
  add_entry({.step = step, .loss = assessment.loss, .is_evaluation = true, .metrics = assessment.metrics});
  console::say(fmt::format("step {} of {}, held-out {}", format_count(step), format_count(form_.steps),
                           in_words(assessment, 3)));
}

std::string History::progress(int64_t step, const StepResult& result) const {
  const std::optional<ExpertReport>& experts = result.loss.experts;
  constexpr double gibibyte = 1 << 30;
  const double left = timed_.seconds / static_cast<double>(std::max<int64_t>(timed_.steps - 1, 1)) *
                      static_cast<double>(form_.steps - step);
  return fmt::format(
      "step {} of {}, loss {:.3f}, {}{}, {:.1f} of {:.1f} GiB, {}", format_count(step),
      format_count(form_.steps), since_entry_.mean(),
      experts ? fmt::format("highest expert load {:.1f}, ", experts->highest_load) : "",
      speed_in_words(tokens_per_s(), form_.unit), static_cast<double>(form_.device_bytes) / gibibyte,
      static_cast<double>(form_.room) / gibibyte,
      step == form_.steps ? format_duration(seconds_) + " in all" : format_duration(left) + " left");
}

// Only fields of transformers' TrainerState, so that it can load the file.
std::string History::trainer_state() const {
  Json log = Json::array();
  for (const Entry& entry : entries_) {
    log.emplace_back(Json{{"step", entry.step}, {"epoch", epoch_of(entry.step)}}).update(entry.figures());
  }
  return json_document({{"global_step", done_},
                        {"max_steps", form_.steps},
                        {"epoch", epoch_of(done_)},
                        {"logging_steps", form_.logging_steps},
                        {"num_input_tokens_seen", form_.unit == "token" ? tokens_ : 0},
                        {"log_history", std::move(log)}});
}

Json History::speeds() const {
  Json list = Json::array();
  for (const auto& [step, speed] : speeds_) list.push_back({{"step", step}, {speed_key(form_.unit), speed}});
  return list;
}

void History::restore_speeds(const Json& speeds) {
  for (const Json& entry : speeds) {
    const Fields fields(entry, "speed");
    speeds_.emplace_back(fields.integer("step", 1, done_), fields.number(speed_key(form_.unit), 0, INFINITY));
  }
}

Json History::state() const {
  Json entries = Json::array();
  for (const Entry& entry : entries_)
    entries.emplace_back(Json{{"step", entry.step}}).update(entry.figures());
  return {{"step", done_},
          {"tokens", tokens_},
          {"skipped", skipped_},
          {"skipped_in_a_row", skipped_in_a_row_},
          {"losses", {{"sum", run_.sum}, {"count", run_.count}}},
          {"losses_since_entry", {{"sum", since_entry_.sum}, {"count", since_entry_.count}}},
          {"entries", std::move(entries)}};
}

void History::restore(const Fields& state) {
  const auto count = [](const Fields& fields, const char* key) { return fields.integer(key, 0, INT64_MAX); };
  const auto number = [](const Fields& fields, const char* key) {
    return fields.number(key, -INFINITY, INFINITY, NAN);
  };
  const auto mean = [&](const char* key) {
    return Mean{number(state.object(key), "sum"), count(state.object(key), "count")};
  };
  done_ = count(state, "step");
  tokens_ = count(state, "tokens");
  skipped_ = count(state, "skipped");
  skipped_in_a_row_ = count(state, "skipped_in_a_row");
  run_ = mean("losses");
  since_entry_ = mean("losses_since_entry");
  for (const Json& line : state.json().value("entries", Json::array())) {
    const Fields entry(line, state.place());
    const bool is_evaluation = line.contains("eval_loss");
    entries_.push_back({count(entry, "step"), number(entry, is_evaluation ? "eval_loss" : "loss"),
                        is_evaluation, number(entry, "grad_norm"), number(entry, "learning_rate")});
    if (line.contains("highest_expert_load")) {
      entries_.back().experts = {number(entry, "highest_expert_load"), number(entry, "idle_experts"),
                                 entry.number("balance_loss", -INFINITY, INFINITY, 0)};
    }
    for (const auto& [name, title] : metric_titles) {
      const std::string key = fmt::format("eval_{}", name);
      if (line.contains(key)) entries_.back().metrics.emplace_back(name, number(entry, key.c_str()));
    }
    if (is_evaluation) assessment_ = {entries_.back().loss, entries_.back().metrics};
  }
}

}  // namespace hone
