#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/units.h"
#include "base/words.h"
#include "cli/reports.h"
#include "train/commands.h"

namespace hone::cli {
namespace {

constexpr std::array kind_names{"weights", "gradients", "optimizer", "activations", "other"};

Json breakdown_json(const Breakdown& bytes) {
  Json json = Json::object();
  for (size_t i = 0; i < bytes.size(); ++i) json[kind_names.at(i)] = bytes.at(i);
  return json;
}

std::string breakdown_line(std::string_view place, const Breakdown& bytes) {
  std::vector<std::string> parts;
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (bytes.at(i) > 0) parts.push_back(fmt::format("{} {}", kind_names.at(i), format_bytes(bytes.at(i))));
  }
  return parts.empty() ? ""
                       : fmt::format("\n{}, {}: {}", place, format_bytes(total_of(bytes)), list_of(parts));
}

}  // namespace

int run_plan(const Request& request) {
  const PlanResult result = plan_training(request.settings);
  const Footprint& footprint = result.plan.footprint;
  const auto [ranks, shard] = result.plan.sharding;
  const std::string summary = result.plan.describe();
  Json json{{"fits", !result.shortfall},
            {"device_bytes", footprint.bytes(Home::device)},
            {"host_bytes", footprint.bytes(Home::host)},
            {"disk_bytes", footprint.bytes(Home::disk)},
            {"world_size", ranks.count},
            {"shard", name_of(shard)},
            {"sent_bytes", footprint.sent_bytes},
            {"margin_bytes", result.margins[Home::device]},
            {"host_margin_bytes", result.margins[Home::host]},
            {"parameters", result.parameters},
            {"trainable_parameters", result.trainable_parameters},
            {"breakdown", breakdown_json(footprint.kinds[Home::device])},
            {"host_breakdown", breakdown_json(footprint.kinds[Home::host])},
            {"plan", summary}};
  if (result.shortfall) json["remedies"] = result.shortfall->remedies;

  std::string text = fmt::format(
      "the run {} on {}: training {} of {} parameters in {}\n{}{}",
      result.shortfall ? "does not fit" : "fits",
      ranks.are_many() ? fmt::format("{} ranks of {}", ranks.count, result.machine) : result.machine,
      format_count(result.trainable_parameters), format_count(result.parameters), name_of(result.precision),
      result.shortfall ? "the leanest " : "", summary);
  if (result.shortening) mention(*result.shortening, json, text);
  text += breakdown_line("on the device", footprint.kinds[Home::device]);
  text += breakdown_line("on the host", footprint.kinds[Home::host]);
  text += breakdown_line("on disk", footprint.kinds[Home::disk]);
  if (ranks.are_many())
    text += fmt::format("\neach rank sends {} a step", format_bytes(footprint.sent_bytes));
  if (result.margins[Home::device] > 0)
    text += fmt::format("\nthe driver and its libraries take up to {} more of the card",
                        format_bytes(result.margins[Home::device]));
  const DeviceSettings& options = request.settings.device;
  if (options.target && !options.memory) text += "\nno limit was checked: --memory gives the card's";
  if (options.target && !options.host_memory && footprint.bytes(Home::host) > 0)
    text += "\nthe host was not limited: with --host_memory, a slower plan may need far less of it";
  report(request, json, text);
  if (result.shortfall) throw InputError(result.shortfall->message());
  return 0;
}

}  // namespace hone::cli
