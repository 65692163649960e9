// Real training steps, on random weights and on fresh random tokens in rows of the full length.
#include <algorithm>
#include <cmath>

#include "base/console.h"
#include "base/error.h"
#include "base/system.h"
#include "train/commands.h"
#include "train/datasets.h"
#include "train/learner.h"
#include "train/weights_in.h"

namespace hone {
namespace {

constexpr int64_t warm_up_steps = 3;
constexpr int64_t fewest_timed_steps = 5;
constexpr double timed_seconds = 5;

class RandomRows {
 public:
  RandomRows(const StepSettings& sizes, Ranks ranks, int64_t length, int64_t vocabulary)
      : vocabulary_(vocabulary),
        examples_(sizes.step_size(ranks), {std::vector<Token>(length), {{1, static_cast<int32_t>(length)}}}),
        batches_(sizes.gradient_accumulation_steps * ranks.count) {
    for (int64_t i = 0; i < std::ssize(examples_); ++i)
      batches_[i / sizes.per_device_train_batch_size].push_back(examples_[i].view(i));
  }

  void renew(random::Key key) {
    uint64_t counter = 0;
    for (Example& example : examples_) {
      for (Token& token : example.tokens)
        token = static_cast<Token>(random::draw_long(key, counter++) % vocabulary_);
    }
  }

  [[nodiscard]] std::span<const Batch> batches() const { return batches_; }

 private:
  int64_t vocabulary_;
  std::vector<Example> examples_;
  std::vector<Batch> batches_;
};

bool is_enough(const std::vector<double>& seconds, double total, int64_t max_steps) {
  if (max_steps > 0) return std::ssize(seconds) >= max_steps;
  return std::ssize(seconds) >= warm_up_steps + fewest_timed_steps && total >= timed_seconds;
}

BenchResult time_steps(const Settings& settings, Device& device, Team& team, double started, bool profile) {
  Source source(settings.model, Source::Needs::shape);
  const int64_t length = max_length_for(settings.data, read_model(source.config()));
  const Limits limits(settings.device, device, team);
  const Job job = training_job(network_form(source, settings, limits, length, true), settings);
  const Plan plan = require_plan(job, limits);
  Network network(plan.sharded(job.form), plan.placement);
  Learner learner(network, settings, plan);
  learner.allocate(device);
  start_network(network, source, settings, true);

  RandomRows rows(settings.steps, team.ranks(), length, network.form.model.vocabulary);
  const LearningRate rate(settings, int64_t{1} << 40);
  const auto take_step = [&](int64_t step) {
    const StepResult result = learner.step(step, rows.batches(), rate.at(step));
    if (!std::isfinite(result.grad_norm)) fail("the gradients of step {} are not finite", step + 1);
    return result;
  };

  // The ranks' clocks differ, and they must take the same steps.
  const auto for_any_rank = [&](bool holds) {
    return !team.first_of("timing", holds ? "holds" : "").empty();
  };
  const int64_t sent_before = network.engine.sent_bytes;

  BenchResult result{.device_bytes = network.engine.footprint().bytes(Home::device),
                     .host_bytes = plan.footprint.bytes(Home::host),
                     .length = length,
                     .precision = job.form.precision(),
                     .shortening = shortening_of(job.form)};
  std::vector<double> seconds;
  StepResult last;
  for (double total = 0; for_any_rank(!is_enough(seconds, total, settings.steps.max_steps));) {
    const int64_t step = std::ssize(seconds);
    rows.renew(random::draw_long(seed_key(settings, "tokens"), step));
    const double start = now();
    last = take_step(step);
    seconds.push_back(now() - start);
    if (step == 0) result.first_step_s = now() - started;
    if (step >= warm_up_steps) total += seconds.back();
    console::status(fmt::format("step {}, {:.3f} s", step + 1, seconds.back()));
  }
  console::clear_status();

  const int64_t steps = std::ssize(seconds);
  const std::span timed = std::span(seconds).subspan(std::min(warm_up_steps, steps - 1));
  std::ranges::sort(timed);
  result.steps = std::ssize(timed);
  result.step_s = (timed[(timed.size() - 1) / 2] + timed[timed.size() / 2]) / 2;
  result.tokens_per_s = static_cast<double>(last.loss.tokens) / result.step_s;
  result.tflops = network.engine.flops / static_cast<double>(steps) / result.step_s / 1e12;
  result.sent_bytes = (network.engine.sent_bytes - sent_before) / steps;
  result.loss = last.loss.mean();
  result.grad_norm = last.grad_norm;
  if (profile) {
    // The first has its timed graphs to make, and a card that has been idle is faster than it can stay.
    const double start = now();
    for (int64_t step = steps; for_any_rank(step < steps + 2 || (device.is_gpu() && now() - start < 1));
         ++step) {
      const Profile& times = network.engine.profile.emplace();
      take_step(step);
      result.profile = times;
    }
  }
  return result;
}

}  // namespace

BenchResult bench(const Settings& settings, Device& device, Team& team, double started, bool profile) {
  BenchResult result = time_steps(settings, device, team, started, profile);
  const int64_t room = settings.device.memory ? result.device_bytes : INT64_MAX;
  if (profile) result.ceilings = Ceilings::measure(device, result.profile, room);
  return result;
}

}  // namespace hone
