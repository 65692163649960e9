// A checkpoint is a run's result so far, with all that it takes to go on. docs/checkpoints.md gives the
// format.
#pragma once

#include <optional>

#include "base/fields.h"
#include "train/contents.h"
#include "train/network.h"
#include "train/settings.h"

namespace hone {

constexpr int64_t checkpoint_format = 1;

// The N of "checkpoint-N".
std::optional<int64_t> step_of_checkpoint(std::string_view name);

// Those of a folder, by their steps.
std::map<int64_t, Path> checkpoints_in(const Path& folder);

// One to be written.
class CheckpointDraft {
 public:
  // `progress` is a JSON object, whose fields go into the manifest.
  CheckpointDraft(Contents result, Network& network, Json progress);

  [[nodiscard]] int64_t bytes() const;

  // After this it reads nothing from the network.
  void detach();

  // The folder appears whole or not at all. Throws RunError.
  void write(const Path& folder) const;

 private:
  // A part of the state, and the tensor of the result or of `state_` that holds it.
  struct Holding {
    std::string role, parameter, tensor;
    bool is_in_result;
  };

  Contents result_;
  std::vector<SavedTensor> state_;
  std::vector<Holding> holdings_;
  std::shared_ptr<const Json> progress_;
};

// One whose files have their checksums.
class Checkpoint {
 public:
  // That of --resume_from_checkpoint, if there is any to go on from. Damaged ones are named and passed over,
  // unless there is no other: then it throws InputError.
  static std::optional<Checkpoint> find(const OutputSettings& settings);

  [[nodiscard]] const Path& folder() const { return folder_; }
  [[nodiscard]] const Fields& manifest() const { return manifest_; }
  [[nodiscard]] bool is_named() const { return is_named_; }  // and not found as a folder's newest
  [[nodiscard]] bool lies_in(const Path& folder) const;

  // Gives the network its trained weights and its optimizer's state.
  void restore(Network& network) const;

 private:
  Checkpoint(Path folder, bool is_named);

  Path folder_;
  bool is_named_;
  Fields manifest_;
};

}  // namespace hone
