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
            const Learner<NextToken> learner(network, options, plan);
          }};
}

void allocate_for_training(Network& network, Device& device) {
  network.engine.allocate(device, disk_folder());
  console::say(fmt::format("training {} of {} parameters in {}{} on {}",
                           format_count(network.parameters.trained_count()),
                           format_count(network.parameters.count()), name_of(network.form.precision()),
                           network.form.quantization ? ", over 4-bit weights," : "", device.name()));
}

}  // namespace hone
