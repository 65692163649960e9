// The `plan` command.
#include <algorithm>

#include "backend/choice.h"
#include "base/error.h"
#include "train/commands.h"
#include "train/task.h"

namespace hone {
namespace {

void check_target(std::string_view target) {
  if (target == "cpu" || doctor::code_for(target, gpu::known_targets()) != nullptr) return;
  refuse(
      "--target is \"{}\", which hone has no kernels for\n  Give a card's target, such as gfx1101 or sm_90, "
      "or cpu.",
      target);
}

}  // namespace

PlanResult plan_training(const Settings& settings) {
  const std::optional<std::string>& target = settings.device.target;
  if (target) check_target(*target);
  const std::unique_ptr<Device> device = target ? nullptr : choose_device(settings.device.device).device;
  const ScaleSettings& scale = settings.scale;
  if (target && scale.gpus == ScaleSettings::all_gpus)
    refuse("--gpus is all, but --target names a card of another machine\n  Give their number.");
  const int on_node = scale.gpus == ScaleSettings::all_gpus ? std::max(count_cards(settings.device.device), 1)
                                                            : scale.gpus.value_or(1);
  if (on_node > scale.world_size.value_or(on_node))
    refuse("--world_size counts the ranks of all nodes, so it cannot be less than --gpus");
  const Limits limits(settings.device, device.get(), {0, scale.world_size.value_or(on_node)}, on_node);
  Source source(settings.model, Source::Needs::shape);
  const std::unique_ptr<Task> task = task_for(source, settings);
  const Job job = task->job(limits);

  const Network network(job.form);
  PlanResult result{target ? *target : device->name(),  job.form.precision(), network.parameters.count(),
                    network.parameters.trained_count(), limits.margins,       find_plan(job, limits)};
  if (!result.plan.fits(limits)) result.shortfall.emplace(job, limits, result.plan);
  result.shortening = shortening_of(job.form);
  return result;
}

}  // namespace hone
