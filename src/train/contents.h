// The files of a run's result or of a checkpoint, before they are written.
#pragma once

#include <map>

#include "formats/safetensors.h"
#include "train/companion_files.h"
#include "train/parameters.h"

namespace hone {

struct SavedTensor {
  std::string name;
  DType dtype;
  std::vector<int64_t> shape;
  std::function<void(const Parameters::Sink&)> read;  // from the device, or from a copy

  [[nodiscard]] int64_t bytes() const;
};

// A part of the state as it is kept. Reading it throws RunError if it is not finite.
SavedTensor saved_as(std::string name, Engine& engine, const StatePart& part);

// Gives each a copy on the host, so that it can be written while training goes on.
void detach(std::vector<SavedTensor>& tensors);

std::vector<TensorToWrite> to_write(const std::vector<SavedTensor>& tensors);

// Further lines for an error in writing: the bytes that `what` needs, and those that are free. None for an
// error of another kind.
std::string advice_on_room(const std::exception& error, std::string_view what, int64_t bytes,
                           const Path& folder);

struct Contents {
  std::vector<SavedTensor> weights;
  bool is_adapter = false;
  Metadata metadata;                         // of an adapter
  std::map<std::string, std::string> texts;  // by file name
  const CompanionFiles* companions = nullptr;

  [[nodiscard]] int64_t bytes() const;  // a little more than it takes on disk
  void write(const Path& folder) const;
};

}  // namespace hone
