// Drawing a picture: the denoiser's steps, and then the autoencoder's decoder, which shares the denoiser's
// arena.
#pragma once

#include "train/diffusion/part_program.h"

namespace hone {

class Painter {
 public:
  // Reserves its memory. The model must outlive it.
  Painter(Network& network, const DiffusionModel& model, ImageSize size, const Savings& savings);

  static std::shared_ptr<PartGraph> build_step(Network& network, const DiffusionModel& model, ImageSize size,
                                               const Savings& savings);

  // Once the network is allocated.
  void load(Source& source);

  struct Order {
    Caption caption;
    Caption contrast;  // if the model guides by one
    int steps;
    double guidance;
    random::Key key;
  };

  // Empty if it is not finite.
  std::optional<Image> paint(const Order& order);

 private:
  [[nodiscard]] std::shared_ptr<PartGraph> build_decoder() const;
  std::vector<float> predict(std::span<const float> tokens, const Caption& caption,
                             const Conditions& conditions);
  std::optional<Image> decode(std::span<const float> tokens);

  Network& network_;
  const DiffusionModel& model_;
  ImageSize size_;
  Savings savings_;
  NetworkForm decoder_form_;
  Parameters decoder_;
  std::optional<PartProgram> step_, decoding_;
};

}  // namespace hone
