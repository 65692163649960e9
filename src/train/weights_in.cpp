#include "train/weights_in.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/console.h"
#include "base/error.h"
#include "base/units.h"
#include "formats/bitsandbytes.h"
#include "formats/nf4.h"
#include "train/learner.h"

namespace hone {
namespace {

// A parameter in the files.
struct Found {
  const StoredTensor* stored;
  std::optional<FourBitTensor> four_bit;  // if it is one; `stored` is then its codes
  bool is_transposed = false;
};

struct Match {
  const Weight* weight;
  const Parameter* parameter;
  Found found;
};

// The names that a parameter may have in the files, the usual one first.
using Spellings = std::function<std::vector<std::string>(const std::string&)>;

Found find_parameter(const TensorFiles& files, const Parameter& parameter, const Spellings& spellings,
                     std::string_view config) {
  const std::vector<std::string> names = spellings(parameter.name);
  for (const std::string& name : names) {
    const StoredTensor* stored = files.find(name);
    if (stored == nullptr) continue;
    Found found{stored, FourBitTensor::find(files, name)};
    found.is_transposed =
        parameter.is_conv1d && found.four_bit.has_value() != (parameter.packing != Packing::none);
    const std::vector<int64_t>& shape = found.four_bit ? found.four_bit->shape : stored->shape;
    std::vector<int64_t> wanted = parameter.shape;
    if (found.is_transposed) std::ranges::reverse(wanted);
    if (shape != wanted) {
      refuse("{}: {} has the shape [{}], but {} calls for [{}]", stored->file.string(), name,
             fmt::join(shape, ", "), config, fmt::join(wanted, ", "));
    }
    if (!found.four_bit && (!stored->dtype || stored->dtype == DType::i32)) {
      refuse("{}: {} is of type {}, but weights must be F32, F16 or BF16", stored->file.string(), name,
             stored->type);
    }
    return found;
  }
  refuse("{}: the tensor {} is missing, and {} calls for it", files.path().string(), names.front(), config);
}

// The plan goes by config.json, and so does transformers.
void check_packing(const LanguageModel& model, const Parameter& parameter, const Found& found) {
  const Packing in_file = !found.four_bit          ? Packing::none
                          : found.four_bit->nested ? Packing::nested
                                                   : Packing::plain;
  const bool agrees = model.quantization ? parameter.packing == Packing::none || parameter.packing == in_file
                                         : in_file == Packing::none;
  if (agrees) return;
  constexpr std::array words{"not quantized", "in 4 bits without double quantization",
                             "in 4 bits with double quantization"};
  refuse("{}: {} is {}, but config.json has {}", found.stored->file.string(), found.stored->name,
         words.at(static_cast<size_t>(in_file)),
         model.quantization ? "a quantization_config that says otherwise" : "no quantization_config");
}

std::vector<const StoredTensor*> parts_of(const Found& found) {
  return found.four_bit ? found.four_bit->parts : std::vector{found.stored};
}

std::vector<Match> match_all(const Network& network, bool adapters, const TensorFiles& files,
                             const Spellings& spellings,
                             const std::function<bool(const StoredTensor&)>& is_spare) {
  const std::string_view config = adapters ? "adapter_config.json, on this model," : "config.json";
  std::vector<Match> matches;
  std::set<const StoredTensor*> used;
  for (const Weight& weight : network.parameters.weights()) {
    if (!(adapters ? weight.is_adapter : weight.is_base)) continue;
    for (const Parameter& parameter : weight.parameters) {
      matches.push_back({&weight, &parameter, find_parameter(files, parameter, spellings, config)});
      check_packing(network.form.model, parameter, matches.back().found);
      for (const StoredTensor* part : parts_of(matches.back().found)) used.insert(part);
    }
  }
  for (const StoredTensor& stored : files.tensors()) {
    if (used.contains(&stored) || is_spare(stored)) continue;
    refuse("{}: holds the tensor {}, which {} has no place for{}", stored.file.string(), stored.name, config,
           adapters ? "\n  Was it trained on another model? Low-rank updates of the embedding or the head "
                      "are not implemented."
                    : "");
  }
  return matches;
}

std::vector<float> floats_of(const Found& found, const Parameter& parameter) {
  std::vector<float> values;
  if (found.four_bit) {
    values = nf4::dequantize(found.four_bit->packed(), parameter.size(), found.four_bit->nested);
  } else {
    values.resize(parameter.size());
    convert(found.stored->bytes.data(), found.stored->dtype.value_or(DType::f32), values.data(), DType::f32,
            parameter.size());
  }
  if (!found.is_transposed) return values;
  std::vector<float> turned(values.size());
  const int64_t rows = parameter.shape[0], cols = parameter.shape[1];
  for (int64_t i = 0; i < parameter.size(); ++i) turned[i] = values[i % cols * rows + i / cols];
  return turned;
}

// Only this one tensor is ever in memory in both forms.
void copy_parameter(Parameters& parameters, const Match& match) {
  const auto& [weight, parameter, found] = match;
  const bool is_packed = parameter->packing != Packing::none;
  if (found.four_bit && is_packed)
    return parameters.set(*weight, *parameter, found.four_bit->packed(), DType::u8);
  std::span<const std::byte> values = found.stored->bytes;
  DType type = found.stored->dtype.value_or(DType::f32);
  std::vector<float> floats;
  if (found.four_bit || found.is_transposed) {
    floats = floats_of(found, *parameter);
    values = std::as_bytes(std::span(floats));
    type = DType::f32;
  }
  if (is_packed) return parameters.set(*weight, *parameter, nf4::quantize(values, type), DType::u8);
  parameters.set(*weight, *parameter, values, type);
}

FileTypes copy_to_device(Network& network, const std::vector<Match>& matches) {
  FileTypes types;
  for (const Match& match : matches) {
    console::status(fmt::format("loading tensor {} of {}", types.size() + 1, matches.size()));
    types[match.parameter->name] = match.found.stored->dtype.value_or(DType::f32);
    copy_parameter(network.parameters, match);
    for (const StoredTensor* part : parts_of(match.found)) part->mapping.release(part->bytes);
  }
  console::clear_status();
  return types;
}

// Older checkpoints carry their causal masks and RoPE's frequencies.
bool is_buffer(std::string_view name) {
  return name.ends_with(".attn.bias") || name.ends_with(".attention.bias") ||
         name.ends_with(".masked_bias") || name.ends_with(".rotary_emb.inv_freq");
}

constexpr std::string_view head = "lm_head.weight";

// A checkpoint of the trunk alone, as GPT-2's is, lacks the first part of each name.
std::vector<std::string> spellings_in(const LanguageModel& model, const std::string& name) {
  const std::string embedding = model.embedding + ".weight";
  if (model.tied && name == head) return spellings_in(model, embedding);
  std::vector<std::string> names{name};
  if (name != head) names.push_back(name.substr(name.find('.') + 1));
  if (model.tied && name == embedding) names.emplace_back(head);
  return names;
}

Storage storage_for(const Settings& settings, bool is_gpu, bool trains) {
  const DType precision = settings.device.precision.value_or(is_gpu ? DType::bf16 : DType::f32);
  Storage storage{.working = precision == DType::e4m3 ? DType::bf16 : precision};
  if (!trains) return storage;
  using enum Storage::Moments;
  const OptimizerKind optim = settings.optimizer.optim;
  storage.trained = trains_adapter(settings.mode) ? Storage::Trained::adapters : Storage::Trained::everything;
  storage.moments = optim == OptimizerKind::sgd     ? none
                    : optim == OptimizerKind::adamw ? as_weights
                                                    : in_8_bits;
  storage.master_weights = settings.optimizer.master_weights;
  return storage;
}

}  // namespace

const StoredTensor* find_table(const LanguageModel& model, const TensorFiles& files,
                               const std::string& module) {
  const Found found = find_parameter(files, {module + ".weight", {model.vocabulary, model.width}},
                                     std::bind_front(spellings_in, std::cref(model)), "config.json");
  return found.four_bit ? nullptr : found.stored;
}

FileTypes load_model(Network& network, const TensorFiles& files) {
  const LanguageModel& model = network.form.model;
  const Spellings spellings = std::bind_front(spellings_in, std::cref(model));
  const auto is_spare = [&](const StoredTensor& stored) {
    if (!model.tied || stored.name != head) return is_buffer(stored.name);
    const StoredTensor* embedding = find_table(model, files, model.embedding);
    if (embedding != nullptr && std::ranges::equal(stored.bytes, embedding->bytes)) return true;
    refuse(
        "{}: {} differs from the embedding, but config.json ties the two\n  Set \"tie_word_embeddings\" to "
        "false.",
        stored.file.string(), head);
  };
  return copy_to_device(network, match_all(network, false, files, spellings, is_spare));
}

void load_adapter(Network& network, const TensorFiles& files) {
  const Spellings spellings = [](const std::string& name) {
    return std::vector{std::string(adapter_key_prefix) + name};
  };
  copy_to_device(network,
                 match_all(network, true, files, spellings, [](const StoredTensor&) { return false; }));
}

NetworkForm network_form(Source& source, const Settings& settings, const Limits& limits, int64_t longest,
                         bool trains) {
  NetworkForm form{.model = read_model(source.config()),
                   .storage = storage_for(settings, limits.hardware.is_gpu, trains),
                   .in_fp8 = settings.device.precision == DType::e4m3,
                   .longest = longest};
  form.lora = source.lora(settings, declarations_of(form), trains);
  form.quantization = source.quantization(settings, form.model, trains);
  return form;
}

FileTypes start_network(Network& network, Source& source, const Settings& settings, bool fresh) {
  const random::Key key = seed_key(settings, "weights");
  FileTypes types;
  if (fresh) {
    network.parameters.initialise(false, key);
  } else {
    types = load_model(network, source.weights());
  }
  if (const auto& adapter = source.adapter()) {
    load_adapter(network, adapter->tensors);
  } else {
    network.parameters.initialise(true, key);
  }
  network.parameters.finish();
  return types;
}

}  // namespace hone
