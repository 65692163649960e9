#include "nn/rotary.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numbers>

#include "base/error.h"
#include "base/threads.h"

namespace hone {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;
constexpr double most = 1e12;

// Every rule slows each frequency by up to `factor`. `kept` is the share of it that is left as it was.
float slowed(float frequency, double factor, double kept) {
  kept = std::clamp(kept, 0.0, 1.0);
  return static_cast<float>(frequency * (kept + (1 - kept) / factor));
}

// Waves that are long beside the original context are slowed, short ones kept, and those between blended.
void scale_as_llama3(Rotary& rotary, const Fields& rule, double original_positions) {
  const double factor = rule.number("factor", 1, most);
  const double low = rule.number("low_freq_factor", 0, most);
  const double high = rule.number("high_freq_factor", low, most);
  for (float& frequency : rotary.frequencies) {
    const double turns = original_positions * frequency / full_turn;
    frequency = slowed(frequency, factor,
                       turns >= high  ? 1
                       : turns <= low ? 0
                                      : (turns - low) / (high - low));
  }
}

void scale_as_yarn(Rotary& rotary, const Fields& rule, double theta, double original_positions,
                   double positions) {
  const double factor = rule.number("factor", 1, most, positions / original_positions);
  const auto pairs = static_cast<double>(rotary.frequencies.size());
  const auto pair_with_turns = [&](double turns) {
    return pairs * std::log(original_positions / (turns * full_turn)) / std::log(theta);
  };
  double low = pair_with_turns(rule.number("beta_fast", 1e-6, most, 32));
  double high = pair_with_turns(rule.number("beta_slow", 1e-6, most, 1));
  if (rule.flag("truncate", true)) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0);
  high = std::min(high, 2 * pairs - 1);
  if (low == high) high += 0.001;
  for (size_t i = 0; i < rotary.frequencies.size(); ++i) {
    rotary.frequencies[i] =
        slowed(rotary.frequencies[i], factor, (high - static_cast<double>(i)) / (high - low));
  }

  const auto gain = [&](double weight) { return 1 + 0.1 * weight * std::log(std::max(factor, 1.0)); };
  const double mscale = rule.number("mscale", 0, most, 0);
  const double mscale_all = rule.number("mscale_all_dim", 0, most, 0);
  const double usual = mscale > 0 && mscale_all > 0 ? gain(mscale) / gain(mscale_all) : gain(1);
  rotary.gain = static_cast<float>(rule.number("attention_factor", 0, most, usual));
  rotary.score_gain = static_cast<float>(gain(mscale_all) * gain(mscale_all));
}

// transformers takes rope_scaling in place of all rope_parameters, and then falls back to a theta of 10,000.
void check_theta_survives(const Fields& config, const Fields& rule) {
  if (rule.has("rope_theta") || config.has("rope_theta") || !config.has("rope_parameters")) return;
  if (config.object("rope_parameters").has("rope_theta"))
    config.reject("rope_scaling",
                  "it hides the rope_theta of rope_parameters\n  Move its fields into rope_parameters.");
}

Fields rule_in(const Fields& config) {
  for (const char* key : {"rope_scaling", "rope_parameters"}) {
    if (!config.has(key)) continue;
    Fields rule = config.object(key);
    const Json& entries = rule.json();
    if (std::any_of(entries.begin(), entries.end(), std::mem_fn(&Json::is_object))) {
      config.reject(key, "settings for each type of layer are not implemented for this model");
    }
    if (!entries.empty()) return rule;
  }
  return {Json::object(), config.place()};
}

const char* type_key_of(const Fields& rule) {
  return rule.has("type") && !rule.has("rope_type") ? "type" : "rope_type";
}

// As in transformers, an angle is rounded to fp32 before its cosine is taken.
std::vector<float> angle_table(const Rotary& rotary, int64_t positions) {
  const int64_t half = std::ssize(rotary.frequencies);
  std::vector<float> table(positions * 2 * half);
  parallel_for(positions, 256, [&](int64_t begin, int64_t end) {
    for (int64_t position = begin; position < end; ++position) {
      for (int64_t i = 0; i < half; ++i) {
        const float angle = static_cast<float>(position) * rotary.frequencies[i];
        table[2 * half * position + i] = rotary.gain * std::cos(angle);
        table[2 * half * position + half + i] = rotary.gain * std::sin(angle);
      }
    }
  });
  return table;
}

}  // namespace

Rotary Rotary::read(const Fields& config, int64_t head_width, int64_t max_positions, double usual_theta) {
  const Fields rule = rule_in(config);
  check_theta_survives(config, rule);
  for (const Fields& fields : {config, rule}) {
    if (fields.number("partial_rotary_factor", 0, 1, 1) != 1) {
      fields.reject("partial_rotary_factor", "turning a part of each head is not implemented");
    }
  }
  if (head_width % 2 != 0)
    refuse("{}: heads are {} wide, but RoPE needs an even width", config.place(), head_width);

  const double theta =
      rule.number("rope_theta", 1.001, most, config.number("rope_theta", 1.001, most, usual_theta));
  Rotary rotary;
  for (int64_t i = 0; i < head_width; i += 2) {
    const float exponent = static_cast<float>(i) / static_cast<float>(head_width);
    rotary.frequencies.push_back(1 / std::pow(static_cast<float>(theta), exponent));
  }

  const auto positions = static_cast<double>(max_positions);
  constexpr std::string_view original_key = "original_max_position_embeddings";
  const double original = config.number(original_key, 1, most, rule.number(original_key, 1, most, positions));
  const char* type_key = type_key_of(rule);
  const std::string type = rule.has("factor") ? rule.text(type_key) : rule.text(type_key, "default");
  if (type == "linear") {
    for (float& frequency : rotary.frequencies)
      frequency = slowed(frequency, rule.number("factor", 1, most), 0);
  } else if (type == "llama3") {
    scale_as_llama3(rotary, rule, original);
  } else if (type == "yarn") {
    scale_as_yarn(rotary, rule, theta, original, positions);
  } else if (type != "default") {
    rule.reject(type_key, "only default, linear, llama3 and yarn are implemented");
  }
  return rotary;
}

void spell_rotary_for_all_versions(Json& config) {
  if (!config.contains("rope_parameters")) return;
  const Fields fields = rule_in({config, "config.json"});
  Json rule = fields.json();
  config.erase("rope_parameters");
  if (fields.has("rope_theta")) config["rope_theta"] = rule["rope_theta"];
  rule.erase("rope_theta");
  if (!fields.has(type_key_of(fields))) rule["rope_type"] = "default";
  // To GPT-OSS, a null means YaRN.
  const bool is_usual =
      fields.text(type_key_of(fields), "default") == "default" && config.value("model_type", "") != "gpt_oss";
  config["rope_scaling"] = is_usual ? Json() : rule;
}

void rotate(const Scope& self, const Tensor& q, const Tensor& k, const Rotary& rotary, RopeForm form) {
  Context& context = self.context();
  const Tensor table =
      (Scope(context) / "rotary_table")
          .constant(context.longest, 2 * std::ssize(rotary.frequencies),
                    [rotary, positions = context.longest] { return angle_table(rotary, positions); });
  rotate(q, k, context.places, table, form);
}

// It is a turn by no angle.
void scale_by_position(const Scope& self, const Tensor& x, int64_t head_width,
                       const std::function<float(int64_t)>& gain) {
  Context& context = self.context();
  const auto compute = [gain, head_width, positions = context.longest] {
    std::vector<float> table(positions * head_width);
    for (int64_t position = 0; position < positions; ++position)
      std::fill_n(&table[position * head_width], head_width / 2, gain(position));
    return table;
  };
  rotate(x, {}, context.places,
         (Scope(context) / "gain_table").constant(context.longest, head_width, compute));
}

}  // namespace hone
