#include "train/diffusion/frozen_files.h"

#include <set>

#include "base/model_files.h"

namespace hone {

FrozenFiles::FrozenFiles(Source& source, const DiffusionModel& model) {
  std::set<std::pair<Path, std::string>> files;
  const std::vector<std::string> parts = parts_of_pipeline(source.config());
  for (const std::string& part : std::span(parts).subspan(1)) {
    files.emplace(source.part({.config = true, .folder = part}) / config_file_of_part(part), part);
    if (part == "scheduler") continue;
    const TensorFiles weights = source.weights_of(part);
    files.emplace(weights.path(), part);
    for (const StoredTensor& tensor : weights.tensors()) files.emplace(tensor.file, part);
  }
  for (const TextEncoder& encoder : model.text_encoders) {
    const Path folder = source.part({.tokenizer = true, .folder = encoder.tokenizer});
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      if (is_file(entry.path())) files.emplace(entry.path(), encoder.tokenizer);
    }
  }
  files_.assign(files.begin(), files.end());
  files_.emplace_back(source.part({.config = true}) / pipeline_index_file, "");
}

void FrozenFiles::copy_to(const Path& folder) const {
  for (const auto& [file, part] : files_) {
    const Path target = folder / part / file.filename();
    if (std::error_code ignored; std::filesystem::equivalent(file, target, ignored)) continue;
    make_folder(target.parent_path());
    AtomicFile copy(target);
    copy.write(MappedFile(file).bytes());
    copy.commit();
  }
}

}  // namespace hone
