#include "train/checkpoint.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <ranges>
#include <set>
#include <sstream>

#include "base/console.h"
#include "base/error.h"
#include "base/folder.h"
#include "base/model_files.h"
#include "base/system.h"
#include "formats/crc32.h"
#include "train/adapter.h"

namespace hone {
namespace {

constexpr std::string_view checkpoint_prefix = "checkpoint-";
constexpr const char* manifest_file = "checkpoint.json";
constexpr const char* checksums_file = "checksums.txt";
constexpr const char* optimizer_file = "optimizer.safetensors";

std::string checksum_line(const Path& folder, const std::string& name) {
  const MappedFile file(folder / name);
  return fmt::format("{:08x} {} {}", crc32_of(file), file.bytes().size(), name);
}

// The manifest comes last, so that a list which is cut short shows. A resume needs neither the model card,
// which people edit, nor the times.
std::string checksums_of(const Path& folder) {
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) names.insert(entry.path().lexically_relative(folder).generic_string());
  }
  for (const char* name : {"README.md", "run.json", manifest_file}) names.erase(name);
  std::string text;
  for (const std::string& name : names) text += checksum_line(folder, name) + '\n';
  return text + checksum_line(folder, manifest_file) + '\n';
}

// What is wrong with its files, if anything is.
std::optional<std::string> damage_in(const Path& folder) {
  if (!is_file(folder / checksums_file)) return fmt::format("{} is missing", checksums_file);
  std::istringstream lines(read_file(folder / checksums_file));
  std::string name;
  for (std::string line; std::getline(lines, line);) {
    name = line.substr(line.rfind(' ') + 1);
    if (!stays_in_folder(name)) return fmt::format("{} is not as it was written", checksums_file);
    if (!is_file(folder / name)) return fmt::format("{} is missing", name);
    if (checksum_line(folder, name) != line) return fmt::format("{} does not match its checksum", name);
  }
  if (name != manifest_file) return fmt::format("{} is cut short", checksums_file);
  return std::nullopt;
}

// A run of a tensor's elements, in one file.
struct Slice {
  int64_t first;
  StoredTensor stored;
};
using Slices = std::map<std::pair<std::string, std::string>, std::vector<Slice>>;  // by role and parameter

Slices slices_in(const Path& folder, const Fields& manifest) {
  std::map<std::string, TensorFiles> files;
  Slices slices;
  for (const Json& entry : manifest.json().value("slices", Json::array())) {
    const Fields slice(entry, manifest.place());
    const std::string name = slice.text("file");
    if (!stays_in_folder(name)) slice.reject("file", "it must be in the checkpoint's folder");
    if (!files.contains(name)) files.emplace(name, TensorFiles::open(folder / name));
    const StoredTensor* stored = files.at(name).find(slice.text("tensor"));
    if (stored == nullptr) slice.reject("tensor", fmt::format("{} does not hold it", name));
    slices[{slice.text("role"), slice.text("parameter")}].push_back(
        {slice.integer("first", 0, INT64_MAX / 8), *stored});
  }
  return slices;
}

bool make_up(std::vector<Slice>& slices, const StatePart& part) {
  std::ranges::sort(slices, {}, &Slice::first);
  int64_t bytes = 0;
  for (const auto& [first, stored] : slices) {
    if ((stored.type == "U8" ? DType::u8 : stored.dtype) != part.dtype ||
        first * size_of(part.dtype) != bytes)
      return false;
    bytes += std::ssize(stored.bytes);
  }
  return bytes == part.bytes();
}

}  // namespace

std::optional<int64_t> step_of_checkpoint(std::string_view name) {
  if (!name.starts_with(checkpoint_prefix)) return std::nullopt;
  int64_t step = 0;
  std::from_chars(name.data() + checkpoint_prefix.size(), name.data() + name.size(), step);
  return name == fmt::format("{}{}", checkpoint_prefix, step) ? std::optional(step) : std::nullopt;
}

std::map<int64_t, Path> checkpoints_in(const Path& folder) {
  std::map<int64_t, Path> all;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    if (const auto step = step_of_checkpoint(entry.path().filename().string())) all[*step] = entry.path();
  }
  return all;
}

// Weights that the result holds exactly are not written twice.
CheckpointDraft::CheckpointDraft(Contents result, Network& network, Json progress)
    : result_(std::move(result)), progress_(std::make_shared<Json>(std::move(progress))) {
  std::map<std::string, DType> types;
  for (const SavedTensor& tensor : result_.weights) types[tensor.name] = tensor.dtype;
  for (const StatePart& part : network.parameters.state()) {
    const std::string in_result = std::string(result_.is_adapter ? adapter_key_prefix : "") + part.parameter;
    const bool is_in_result = part.role == "weights" && types.at(in_result) == part.dtype;
    holdings_.push_back({part.role, part.parameter,
                         is_in_result ? in_result : fmt::format("{} of {}", part.role, part.parameter),
                         is_in_result});
    if (!is_in_result) state_.push_back(saved_as(holdings_.back().tensor, network.engine, part));
  }
}

int64_t CheckpointDraft::bytes() const {
  return result_.bytes() +
         Contents{.weights = state_, .texts = {{manifest_file, json_document(*progress_)}}}.bytes();
}

void CheckpointDraft::detach() {
  hone::detach(result_.weights);
  hone::detach(state_);
}

void CheckpointDraft::write(const Path& folder) const {
  AtomicFolder whole(folder);
  const Path& draft = whole.draft();
  result_.write(draft);
  if (!state_.empty()) write_safetensors(draft / optimizer_file, to_write(state_));

  const TensorFiles weights =
      result_.is_adapter ? TensorFiles::open(draft / adapter_weights_file) : TensorFiles::open_model(draft);
  Json manifest{{"format", checkpoint_format}, {"hone", version()}};
  manifest.update(*progress_);
  Json& slices = manifest["slices"];
  for (const auto& [role, parameter, tensor, is_in_result] : holdings_) {
    const std::string file = is_in_result ? weights.find(tensor)->file.filename().string() : optimizer_file;
    slices.push_back(
        {{"role", role}, {"parameter", parameter}, {"first", 0}, {"file", file}, {"tensor", tensor}});
  }
  write_file(draft / manifest_file, json_document(manifest));
  write_file(draft / checksums_file, checksums_of(draft));
  whole.commit();
}

Checkpoint::Checkpoint(Path folder, bool is_named)
    : folder_(std::move(folder)), is_named_(is_named), manifest_(Fields::read(folder_ / manifest_file)) {
  if (manifest_.integer("format", 1, INT64_MAX) > checkpoint_format)
    manifest_.reject("format", fmt::format("hone {} reads up to {}\n  A later hone wrote it.", version(),
                                           checkpoint_format));
}

std::optional<Checkpoint> Checkpoint::find(const OutputSettings& settings) {
  if (!settings.resume_from_checkpoint) return std::nullopt;
  const Path named = *settings.resume_from_checkpoint;
  std::map<int64_t, Path> all = checkpoints_in(named.empty() ? Path(settings.output_dir) : named);
  if (all.empty() && named.empty()) {
    console::say(fmt::format("{} holds no checkpoint, so the run starts afresh", settings.output_dir));
    return std::nullopt;
  }
  if (all.empty() && !is_file(named / manifest_file) && !is_file(named / checksums_file))
    refuse("--resume_from_checkpoint: {} is neither a checkpoint of hone's nor a folder that holds one",
           named.string());
  if (all.empty()) all[0] = named;

  for (const auto& [step, folder] : std::views::reverse(all)) {
    const std::optional<std::string> damage = damage_in(folder);
    if (!damage) return Checkpoint(folder, folder == named);
    const std::string finding = fmt::format("{}: is damaged: {}", folder.string(), *damage);
    if (step == all.begin()->first)
      refuse(
          "{}\n  Name a sound checkpoint, or start afresh with --overwrite_output_dir and no "
          "--resume_from_checkpoint.",
          finding);
    console::warn(finding + "; trying the checkpoint before it");
  }
  return std::nullopt;
}

bool Checkpoint::lies_in(const Path& folder) const {
  return std::ranges::any_of(checkpoints_in(folder), [&](const auto& entry) {
    std::error_code ignored;
    return std::filesystem::equivalent(entry.second, folder_, ignored);
  });
}

void Checkpoint::restore(Network& network) const {
  Slices slices = slices_in(folder_, manifest_);
  const auto refuse_for = [&](std::string_view what, const std::pair<std::string, std::string>& key) {
    refuse("{}: {} {} of {}\n  It is of a run with another model, or other LoRA options.", folder_.string(),
           what, key.first, key.second);
  };
  for (const StatePart& part : network.parameters.state()) {
    auto found = slices.extract({part.role, part.parameter});
    if (!found || !make_up(found.mapped(), part))
      refuse_for(found ? "has another size or type for the" : "lacks the", {part.role, part.parameter});
    for (const auto& [first, stored] : found.mapped()) {
      network.engine.write_bytes(part.buffer, stored.bytes, part.offset + first * size_of(part.dtype));
      stored.mapping.release(stored.bytes);
    }
  }
  if (!slices.empty()) refuse_for("has, and this run has no place for, the", slices.begin()->first);
  network.parameters.finish();
}

}  // namespace hone
