#include "cli/on_ranks.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/console.h"
#include "base/error.h"
#include "base/threads.h"
#include "cli/command.h"
#include "train/agreement.h"

namespace hone::cli {
namespace {

Launch launch_of(const Settings& settings) {
  if (settings.scale.gpus != ScaleSettings::all_gpus) return read_launch(settings.scale.gpus);
  const Launch given = read_launch({});
  return given.on_node.are_many() ? given : read_launch(std::max(count_cards(settings.device.device), 1));
}

// Paths and limits may differ from node to node. What lies at those paths is compared later.
Json common_options(const Request& request) {
  Json options(request.given);
  for (const char* own :
       {"device", "threads", "gpus", "memory", "host_memory", "json", "plain", "output_dir", "csv"})
    options.erase(own);
  for (const char* path : {"model", "tokenizer", "adapter", "chat_template", "dataset", "eval_dataset",
                           "resume_from_checkpoint"}) {
    if (options.contains(path) && options[path] != "false") options[path] = "given";
  }
  return options;
}

std::unique_ptr<Device> device_for(const Request& request, Team& team) {
  require_agreement(team, {{"the command", request.arguments.front()}});
  require_agreement(team, common_options(request), "--");
  std::unique_ptr<Device> device = open_device(request.settings.device.device, team.launch().on_node);
  if (request.settings.device.deterministic) device->fix_kernels();
  if (!team.ranks().are_many()) return device;
  const std::string target = device->target();
  require_agreement(team, {{"the device", target == "cpu"             ? "a CPU"
                                          : target.starts_with("gfx") ? "AMD's"
                                                                      : "NVIDIA's"}});
  console::say(fmt::format("{} ranks have met, over {}", team.ranks().count, device->join(team)));
  return device;
}

}  // namespace

int on_ranks(const Request& request, const std::function<int(Device&, Team&)>& work) {
  const Settings& settings = request.settings;
  const Launch launch = launch_of(settings);
  for (const std::string& word : request.arguments) {
    if (launch.starts_node && (word.find("/dev/fd/") != std::string::npos || word.ends_with("/dev/stdin")))
      refuse("{}: only one rank could read it\n  With --gpus, give a file and not a pipe.", word);
  }
  Team team(launch, request.arguments, settings.scale.ddp_timeout);
  if (settings.device.threads) set_thread_count(static_cast<int>(*settings.device.threads));
  std::unique_ptr<Device> device;
  try {
    device = device_for(request, team);
    const int status = work(*device, team);
    device->leave();
    team.leave(status);
    return status;
  } catch (const std::exception& error) {
    if (!team.ranks().are_many()) throw;
    const auto [status, message] = failure_of(error);
    team.abandon(status, message);
  }
}

}  // namespace hone::cli
