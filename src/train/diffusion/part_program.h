// The programs of a pipeline's parts.
#pragma once

#include "train/diffusion/studio.h"
#include "train/part_graph.h"

namespace hone {

// A loaded graph, with the constants for its shape.
class PartProgram {
 public:
  PartProgram(Runnable runnable, const PartGraph& built);

  // All its segments, once each.
  void run(Engine& engine) const;

 private:
  Runnable runnable_;
  std::vector<std::pair<std::string, std::vector<float>>> constants_;
};

// An encoded caption.
struct Caption {
  std::vector<float> states, pooled;
};

// The inputs of a denoiser, and what it predicts from them.
Tensor add_denoiser(PartGraph& built, const DiffusionModel& model, Frames frames);
void write_denoiser_inputs(Network& network, const DiffusionModel& model, int picture,
                           std::span<const float> tokens, const Caption& caption,
                           const Conditions& conditions);

// An encoder, with the device to itself. It is planned like any other run, so what does not fit is offloaded.
class FrozenPart {
 public:
  // For one of its shapes. The first is the largest.
  using Build = std::function<void(PartGraph&, int shape)>;

  FrozenPart(Source& source, const Settings& settings, Device& device, const Part& part, int shapes,
             Build build);

  [[nodiscard]] Engine& engine() { return network_->engine; }
  [[nodiscard]] DType type() const { return network_->form.storage.working; }
  void run(int shape);

 private:
  [[nodiscard]] std::shared_ptr<PartGraph> graph_for(Network& network, const Savings& savings,
                                                     int shape) const;

  Build build_;
  Savings savings_;
  std::unique_ptr<Network> network_;
  std::map<int, PartProgram> programs_;
};

}  // namespace hone
