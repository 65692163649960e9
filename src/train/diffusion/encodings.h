// What the frozen parts make of pictures and captions, kept on disk. Each file is named for all that went
// into it, so nothing there is ever stale, and whatever a run has encoded serves the next.
#pragma once

#include "data/pictures.h"
#include "text/prompt.h"
#include "train/diffusion/part_program.h"

namespace hone {

// One for each text encoder. Throws InputError.
std::vector<PromptTokenizer> tokenizers_of(Source& source, const DiffusionModel& model);

// Whether the encoder that reads the most loses the end of a caption.
bool is_cut(const std::vector<PromptTokenizer>& tokenizers, const DiffusionModel& model,
            std::string_view caption);

class Encodings {
 public:
  // The arguments must outlive it. It opens the parts' files, and loads each only once it has work for it.
  Encodings(Source& source, const Settings& settings, const DiffusionModel& model, Device& device);

  // Gives the name of a picture's latent, and if `encodes`, sees that it will be there after
  // `finish_pictures`.
  std::string add_picture(CaptionedPicture picture, const Framing& framing, bool encodes);
  void finish_pictures();
  [[nodiscard]] bool has_latent(const std::string& name, ImageSize size) const;

  // Encodes those that are not there yet.
  void add_captions(std::span<const std::string> captions);

  // For each pixel, the means of its channels and then the logarithms of their variances.
  [[nodiscard]] std::vector<float> latent(const std::string& name, ImageSize size) const;
  [[nodiscard]] Caption caption(const std::string& text) const;

  // What stands for no caption. Unless that is zeros, "" must have been added.
  [[nodiscard]] Caption no_caption() const;

  [[nodiscard]] const std::vector<PromptTokenizer>& tokenizers() const { return tokenizers_; }

 private:
  struct Waiting {
    CaptionedPicture picture;
    Framing framing;
    std::string name;
  };

  [[nodiscard]] std::string mark_of_part(const Part& part) const;
  [[nodiscard]] int64_t latent_size(ImageSize size) const;
  [[nodiscard]] std::vector<Token> tokens_of(size_t encoder, const std::string& text) const;
  [[nodiscard]] std::string name_of_text(size_t encoder, std::span<const Token> tokens) const;
  void encode_waiting();
  void encode_captions(size_t index, std::span<const std::string> captions);

  Source& source_;
  const Settings& settings_;
  const DiffusionModel& model_;
  Device& device_;
  Path folder_;
  std::vector<PromptTokenizer> tokenizers_;
  std::vector<std::string> text_marks_;
  std::string picture_mark_;
  std::vector<Waiting> waiting_;
  std::unique_ptr<FrozenPart> autoencoder_;
  int64_t encoded_ = 0;
};

}  // namespace hone
