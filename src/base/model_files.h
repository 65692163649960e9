// The names in a Hugging Face model's folder, for both the code that fetches one and the code that reads it.
#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>

#include "base/file.h"

namespace hone {

inline constexpr const char* weights_file = "model.safetensors";
inline constexpr const char* weight_index_file = "model.safetensors.index.json";

// Where the weights may be, the preferred first. The last two are torch.save's, from before safetensors.
inline constexpr std::array weight_sources{weights_file, weight_index_file, "pytorch_model.bin",
                                           "pytorch_model.bin.index.json"};
inline constexpr std::array adapter_sources{"adapter_model.safetensors", "adapter_model.bin"};

// A diffusers pipeline has an index, and a folder for each part.
inline constexpr const char* pipeline_index_file = "model_index.json";
inline constexpr const char* pipeline_adapter_file = "pytorch_lora_weights.safetensors";
inline constexpr std::array part_weight_sources{"diffusion_pytorch_model.safetensors",
                                                "diffusion_pytorch_model.safetensors.index.json",
                                                weights_file,
                                                weight_index_file,
                                                "diffusion_pytorch_model.fp16.safetensors",
                                                "model.fp16.safetensors",
                                                "diffusion_pytorch_model.bin",
                                                "pytorch_model.bin",
                                                "pytorch_model.bin.index.json"};

constexpr const char* config_file_of_part(std::string_view folder) {
  return folder == "scheduler" ? "scheduler_config.json" : "config.json";
}

constexpr bool is_weight_index(std::string_view name) { return name.ends_with(".index.json"); }

// Whether `folder / name` lies inside the folder on every system, whatever the folder.
bool stays_in_folder(std::string_view name);

// The shard of each tensor. Throws InputError if the index is broken or a shard is outside its folder.
std::map<std::string, std::string> read_weight_index(const Path& index);

}  // namespace hone
