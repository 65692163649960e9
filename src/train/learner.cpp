#include "train/learner.h"

#include "base/console.h"
#include "base/error.h"
#include "base/units.h"

namespace hone {

random::Key seed_key(const Settings& settings, std::string_view purpose) {
  return random::draw_long(random::key_of(purpose), settings.seed);
}

Job training_job(NetworkForm form, const Settings& settings) {
  const int64_t length = form.longest;
  return {std::move(form), settings, settings.steps.per_device_train_batch_size, length,
          [](Network& network, const Settings& options, const Plan& plan) {
            const Learner learner(network, options, plan);
          }};
}

Learner::Learner(Network& network, const Settings& settings, const Plan& plan)
    : network_(network),
      key_(seed_key(settings, "steps")),
      task_(network, NextToken::form_of(plan, settings, true)),
      optimizer_(network.engine, network.parameters, settings.optimizer, NextToken::loss_state) {
  if (settings.data.holds_out()) evaluation_.emplace(network, NextToken::form_of(plan, settings, false));
}

void Learner::allocate(Device& device) {
  network_.engine.allocate(device, disk_folder());
  console::say(fmt::format("training {} of {} parameters in {}{} on {}",
                           format_count(network_.parameters.trained_count()),
                           format_count(network_.parameters.count()), name_of(network_.form.precision()),
                           network_.form.quantization ? ", over 4-bit weights," : "", device.name()));
}

Loss Learner::evaluate(const Dataset& dataset, int64_t batch_size) {
  expect(evaluation_.has_value(), "evaluation to have been reserved for");
  return evaluation_ ? evaluation_->run(dataset, batch_size) : Loss{};
}

StepResult Learner::step(int64_t number, std::span<const Batch> batches, double learning_rate) {
  const random::Key key = random::draw_long(key_, number);
  const Loss counts = task_.start(batches, random::draw(key, 0));
  const double grad_norm = optimizer_.step(learning_rate, random::draw(key, 1));
  return {task_.finish(counts), grad_norm};
}

}  // namespace hone
