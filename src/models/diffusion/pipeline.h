// A diffusion model, as far as its configs go: a denoiser, which is what trains, and the frozen parts around
// it.
#pragma once

#include <optional>

#include "base/fields.h"
#include "models/diffusion/schedule.h"
#include "models/part.h"
#include "nn/pictures.h"

namespace hone {

struct Autoencoder {
  Part encoder, decoder;
  std::function<Tensor(const Scope&, const Pictures&)> encode;  // to means, and then logarithms of variances
  std::function<Tensor(const Scope&, const Pictures&)> decode;
  int shrinkage = 1;  // of each side
  int64_t channels = 0;

  // The denoiser sees (latent - shift) * scale.
  float shift = 0, scale = 1;
};

// It reads one caption at a time. Either result may be absent, and its width is then 0.
struct TextEncoder {
  struct Result {
    Tensor states, pooled;
  };

  Part part;
  std::function<Result(const Scope&, const Tensor& tokens, const Tensor& end)> encode;
  std::string tokenizer;  // its folder
  int length = 0;
  int64_t vocabulary = 0;
  int64_t width = 0, pooled_width = 0;
  std::optional<int64_t> end_token;  // that is pooled at; by default, the highest
};

// What a denoiser is told of a picture, beside its caption. Sizes are in pixels, the height first.
struct Conditions {
  double timestep = 0;
  double guidance = 0;
  std::array<int, 2> original{}, corner{}, target{};
};

struct NoisyBatch {
  Pictures latents;  // each `patch` by `patch` of their pixels is one row
  Tensor text, pooled, features;
};

struct Denoiser {
  Part part;
  std::function<Tensor(const Scope&, const NoisyBatch&)> predict;
  std::function<std::vector<float>(const Conditions&)> features;
  int64_t channels = 0;  // of a row of latents
  int64_t text_width = 0, pooled_width = 0;
  int64_t width = 0;  // of its widest layers
  int patch = 1;
  int multiple = 1;  // that the sides of latents must be
  bool takes_guidance = false;

  // Inputs for the least batch, from temporaries.
  [[nodiscard]] NoisyBatch least_batch(const Context& context) const;
};

struct DiffusionModel {
  std::string type;  // "sdxl"
  Denoiser denoiser;
  Autoencoder autoencoder;
  std::vector<TextEncoder> text_encoders;  // their results lie side by side
  int text_length = 0;
  NoiseSchedule schedule;

  // Sampling.
  int usual_steps = 0;
  double usual_guidance = 0;
  bool contrasts = false;       // guidance moves away from the prediction for an empty caption
  bool empty_is_zeros = false;  // and not what the encoders make of ""

  [[nodiscard]] int side_multiple() const { return autoencoder.shrinkage * denoiser.multiple; }  // in pixels
};

// A pipeline's config is its model_index.json, with the config of each network, and the scheduler's, in
// place of the entry that names it.
inline bool is_pipeline(const Fields& config) { return config.has("_class_name"); }

// Each throws InputError for what is broken or not implemented. The first gives the folders with such
// configs.
std::vector<std::string> parts_of_pipeline(const Fields& index);
DiffusionModel read_pipeline(const Fields& config, std::optional<int64_t> text_length = {});

// The parts.
enum class ClipUse : uint8_t { states, pooled, states_and_projection };
TextEncoder read_clip(const Fields& config, ClipUse use);
TextEncoder read_t5(const Fields& config, int length);
Autoencoder read_autoencoder(const Fields& config);
Denoiser read_unet(const Fields& config);
Denoiser read_flux(const Fields& config);

// One for each level. A number stands for them all, and 0 levels take any length of list.
std::vector<int> read_levels(const Fields& config, std::string_view key, size_t levels, int64_t most,
                             std::optional<int> fallback = {});
ChannelGroups read_groups(const Fields& config, const std::vector<int>& widths, float epsilon);

}  // namespace hone
