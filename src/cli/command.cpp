#include "cli/command.h"

#include <algorithm>
#include <new>

#include "base/console.h"
#include "base/system.h"
#include "base/threads.h"
#include "cli/options.h"
#include "cli/recommenders.h"
#include "cli/reports.h"

namespace hone::cli {
namespace {

std::vector<Command> make_commands() {
  const std::vector<Group> training{
      model_options(),     mode_options(),    data_options(),   step_options(),       batch_options(),
      optimizer_options(), lora_options(),    output_options(), device_options(),     memory_options(),
      scale_options(),     picture_options(), sample_options(), recommender_options()};
  std::vector<Group> timing = training;
  timing.insert(timing.end(), {shortening_options(), bench_options()});
  std::vector<Group> planning = training;
  planning.insert(planning.end(), {shortening_options(), plan_options()});
  std::vector<Command> all{
      {"train", "fine-tune or pretrain a model",
       "--model HuggingFaceTB/SmolLM2-135M --dataset rows.jsonl --output_dir result", training, run_train},
      {"eval",
       "measure the mean loss of a model on a data set",
       "--adapter result --dataset held-out.jsonl",
       {model_options(), mode_options(), data_options(), batch_options(), device_options(), memory_options(),
        scale_options(), picture_options(), scoring_options()},
       run_eval},
      {"generate",
       "continue a prompt, chat, or draw a picture",
       "--adapter result --prompt \"Once upon a time\"",
       {model_options(), generation_options(), drawing_options(), device_options(), memory_options()},
       run_generate},
      {"recommend",
       "list the best items that a user has not met",
       "--model result --user 42",
       {recommendation_options(), batch_options(), device_options(), memory_options()},
       run_recommend},
      {"predict",
       "score each row of a file with a recommender",
       "--model result --dataset rows.csv",
       {prediction_options(), batch_options(), device_options(), memory_options()},
       run_predict},
      {"export",
       "merge an adapter into its model, for other tools to load",
       "--adapter result --output merged",
       {model_options(), export_options(), device_options(), memory_options()},
       run_export},
      {"inspect",
       "show each row as the model will see it",
       "--model HuggingFaceTB/SmolLM2-135M --dataset rows.jsonl",
       {model_options(), mode_options(), data_options(), picture_options(), inspection_options()},
       run_inspect},
      {"plan", "say whether and how a training run fits, from the model's config alone",
       "--model meta-llama/Llama-3.1-8B --mode qlora --target gfx1101 --memory 11GiB", planning, run_plan},
      {"prepare", "download and tokenize for a training run, so that it can run offline",
       "--model HuggingFaceTB/SmolLM2-135M --dataset rows.jsonl", training, run_prepare},
      {"bench", "time training steps on random weights and tokens",
       "--model HuggingFaceTB/SmolLM2-135M --per_device_train_batch_size 2 --max_seq_length 256", timing,
       run_bench},
      {"models", "list the models that plan, bench and pretraining know by name", "--json", {}, run_models},
      {"report",
       "draw a run's folder as one HTML page, report.html",
       "result",
       {report_options()},
       run_report},
      {"doctor",
       "list the cards, and say how to mend what keeps one from training",
       "--json",
       {doctor_options()},
       run_doctor},
      {"selftest",
       "check every kernel of a device against the reference",
       "--device hip:0",
       {selftest_options(), device_options()},
       run_selftest}};
  for (Command& command : all)
    command.groups.insert(command.groups.end(), {general_options(), unimplemented_options()});
  return all;
}

const Command& find_command(const std::string& name) {
  std::vector<std::string> names;
  for (const Command& command : commands()) {
    if (command.name == name) return command;
    names.emplace_back(command.name);
  }
  const auto nearest = nearest_word(name, names);
  refuse("\"{}\" is not a command\n  {}", name,
         nearest ? fmt::format("Did you mean {}?", *nearest) : fmt::format("They are {}.", list_of(names)));
}

bool asks_for_help(const std::string& word) { return word == "--help" || word == "-h"; }

int print(const std::string& text) {
  put(text);
  return 0;
}

int dispatch(std::span<const std::string> arguments) {
  const double started = now();
  if (arguments.empty()) refuse("no command was given\n\n{}", help());
  const std::string& first = arguments.front();
  const std::span rest = arguments.subspan(1);
  if (first == "--version") return print(fmt::format("hone {}\n", version()));
  if (first == "help" || asks_for_help(first))
    return print(rest.empty() ? help() : help(find_command(rest.front())));
  const Command& command = find_command(first);
  if (std::ranges::any_of(rest, asks_for_help)) return print(help(command));

  Request request = parse(command, rest);
  request.started = started;
  request.arguments.assign(arguments.begin(), arguments.end());
  console::set_plain(request.plain);
  if (const auto threads = request.settings.device.threads) set_thread_count(static_cast<int>(*threads));
  suit_to_model(command.name, request);
  return command.run(request);
}

}  // namespace

const std::vector<Command>& commands() {
  static const std::vector<Command> all = make_commands();
  return all;
}

Failure failure_of(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return {1, "the host ran out of memory"};
  return {dynamic_cast<const InputError*>(&error) != nullptr ? 2 : 1, error.what()};
}

int run(std::span<const std::string> arguments) {
  try {
    return dispatch(arguments);
  } catch (const std::exception& error) {
    const auto [status, message] = failure_of(error);
    console::error(message);
    return status;
  }
}

}  // namespace hone::cli
