// The files of a pipeline beside its denoiser's, which make a result a whole pipeline.
#pragma once

#include "models/diffusion/pipeline.h"
#include "train/source.h"

namespace hone {

// How the names of a denoiser's weight files start.
inline constexpr const char* denoiser_stem = "diffusion_pytorch_model";

class FrozenFiles {
 public:
  // Fetches them. Of a part's weights, it takes only the kind that is read.
  FrozenFiles(Source& source, const DiffusionModel& model);

  // The index comes last, so a folder that has one is whole.
  void copy_to(const Path& folder) const;

 private:
  std::vector<std::pair<Path, std::string>> files_;  // each with its part's folder
};

}  // namespace hone
