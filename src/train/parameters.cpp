#include "train/parameters.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/threads.h"
#include "formats/nf4.h"
#include "train/fp8_weights.h"

namespace hone {
namespace {

// Elements on the host at one time, on the way to or from the device.
constexpr int64_t piece_size = 4 << 20;

int64_t without_padding(const Weight& weight) {
  return weight.parameters.back().offset + weight.parameters.back().size();
}

void check_finite(std::span<const float> values, const Parameter& parameter, DType type) {
  if (std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) return;
  fail("{} is not finite as {}, so nothing was saved\n  The run has diverged. Lower --learning_rate.",
       parameter.name, name_of(type));
}

}  // namespace

Parameters::Parameters(Engine& engine, Declarations declared, Storage storage, const Placement& placement)
    : engine_(engine),
      declared_(std::move(declared)),
      storage_(storage),
      trained_type_(storage.trained == Storage::Trained::adapters || storage.master_weights
                        ? DType::f32
                        : storage.working) {
  lay_out_frozen(placement);
  form_banks();
  lay_out_banks(placement);
  Graph graph;
  for (const Weight& weight : weights()) {
    if (weight.is_kept_in_fp8) initialise_in_fp8(graph, weight, 0);
  }
  engine_.reserve(graph);
}

bool Parameters::is_trained(const Weight& weight) const {
  return storage_.trained == Storage::Trained::everything ||
         (storage_.trained == Storage::Trained::adapters && weight.is_adapter);
}

int64_t Parameters::count() const {
  int64_t total = 0;
  for (const Weight& weight : weights()) total += weight.is_base ? without_padding(weight) : 0;
  return total;
}

int64_t Parameters::trained_count() const {
  int64_t total = 0;
  for (const Weight& weight : weights()) total += is_trained(weight) ? without_padding(weight) : 0;
  return total;
}

DType Parameters::type_of(const Weight& weight) const {
  return is_trained(weight) ? trained_type_ : storage_.working;
}

std::string Parameters::state_of(const Weight& weight) const {
  return is_trained(weight) && has_working_copy() ? "master of " + weight.name() : weight.name();
}

std::map<int, Tensor> Parameters::gradients_in(Graph& graph) const {
  std::map<int, Tensor> gradients;
  for (const Weight& weight : weights()) {
    if (!is_trained(weight)) continue;
    const int buffer = graph.state(weight.name(), storage_.working, weight.rows, weight.cols).buffer;
    gradients[buffer] = graph.state(gradient_of(weight.name()), trained_type_, weight.rows, weight.cols);
  }
  return gradients;
}

// Random 4-bit weights serve only for timing, so those of one size are all the same.
void Parameters::initialise(bool adapters, random::Key key) {
  Graph graph;
  std::map<std::pair<int64_t, bool>, std::vector<std::byte>> random_packed;
  for (const Weight& weight : weights()) {
    if (weight.is_base == adapters) continue;
    if (weight.is_kept_in_fp8) {
      initialise_in_fp8(graph, weight, random::draw(key, random::key_of(weight.name())));
      continue;
    }
    if (!weight.packed_parts(storage_.working).empty()) {
      for (const Parameter& parameter : weight.parameters) {
        const bool nested = parameter.packing == Packing::nested;
        std::vector<std::byte>& bytes = random_packed[{parameter.size(), nested}];
        if (bytes.empty()) bytes = nf4::random_normal(parameter.size(), nested, key, parameter.init.value);
        if (parameter.packing != Packing::none) {
          set(weight, parameter, bytes, DType::u8);
        } else {
          const std::vector<float> values = nf4::dequantize(bytes, parameter.size(), nested);
          set(weight, parameter, std::as_bytes(std::span(values)), DType::f32);
        }
      }
      continue;
    }
    const Tensor all = graph.state(state_of(weight), type_of(weight), 1, weight.size());
    for (const Parameter& parameter : weight.parameters) {
      const Tensor part = all.col_range(parameter.offset, parameter.size());
      const random::Key stream_key = random::draw(key, random::key_of(parameter.name));
      const auto [kind, value] = parameter.init;
      if (kind == Init::Kind::normal) {
        fill_normal(part, stream_key, value);
      } else if (kind == Init::Kind::constant) {
        fill(part, value);
      } else {
        std::vector<float> values(parameter.size());
        for (size_t i = 0; i < values.size(); ++i)
          values[i] = value * (2 * random::uniform(random::draw_long(stream_key, i)) - 1);
        set(weight, parameter, std::as_bytes(std::span(values)), DType::f32);
      }
    }
  }
  engine_.run(engine_.load(graph));
}

void Parameters::set(const Weight& weight, const Parameter& parameter, std::span<const std::byte> values,
                     DType type) {
  if (weight.is_kept_in_fp8) return write_in_fp8(engine_, weight, parameter, values, type);
  const DType stored = parameter.packing == Packing::none ? type_of(weight) : DType::u8;
  const std::vector<PackedPart> parts = weight.packed_parts(storage_.working);
  const PackedPart place = parts.empty() ? PackedPart{.offset = parameter.offset * size_of(stored),
                                                      .bytes = parameter.size() * size_of(stored)}
                                         : parts.at(&parameter - weight.parameters.data());
  expect((type == DType::u8) == (stored == DType::u8) &&
             std::ssize(values) / size_of(type) == place.bytes / size_of(stored),
         "a value for each element");
  if (type == stored) return engine_.write_bytes(state_of(weight), values, place.offset);
  std::vector<std::byte> piece;
  for (int64_t first = 0; first < parameter.size(); first += piece_size) {
    const int64_t count = std::min(piece_size, parameter.size() - first);
    piece.resize(count * size_of(stored));
    convert(values.data() + first * size_of(type), type, piece.data(), stored, count);
    engine_.write_bytes(state_of(weight), piece, place.offset + first * size_of(stored));
  }
}

void Parameters::finish() {
  for (const Constant& constant : declared_.constants) engine_.write(constant.name, constant.compute());
  if (!has_working_copy()) return;
  Graph graph;
  for (const OptimizerStep& bank : banks_in(graph)) copy_into(bank.working, bank.weights);
  engine_.run(engine_.load(graph));
}

// Training moves most weights by less than the spacing of 16 bits, so rounding to nearest would undo it.
void Parameters::get(const Weight& weight, const Parameter& parameter, DType type, const Sink& sink) const {
  const random::Key key = random::key_of(parameter.name);
  std::vector<uint16_t> halves;
  std::vector<float> widened;
  stream(state_of(weight), type_of(weight), parameter, [&](int64_t first, std::span<const float> values) {
    if (type == DType::f32) {
      check_finite(values, parameter, type);
      return sink(std::as_bytes(values));
    }
    halves.resize(values.size());
    widened.resize(values.size());
    parallel_for(std::ssize(values), 1 << 16, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        halves[i] = narrow_stochastically(values[i], type, random::draw_long(key, first + i));
      convert(&halves[begin], type, &widened[begin], DType::f32, end - begin);
    });
    check_finite(widened, parameter, type);
    sink(std::as_bytes(std::span(halves)));
  });
}

void Parameters::get_gradient(const Weight& weight, const Parameter& parameter, const Sink& sink) const {
  stream(gradient_of(weight.name()), type_of(weight), parameter,
         [&](int64_t, std::span<const float> values) { sink(std::as_bytes(values)); });
}

void Parameters::stream(const std::string& state, DType stored, const Parameter& parameter,
                        const std::function<void(int64_t first, std::span<const float>)>& take) const {
  std::vector<std::byte> piece;
  std::vector<float> values;
  for (int64_t first = 0; first < parameter.size(); first += piece_size) {
    const int64_t count = std::min(piece_size, parameter.size() - first);
    piece.resize(count * size_of(stored));
    values.resize(count);
    engine_.read_bytes(state, piece, (parameter.offset + first) * size_of(stored));
    convert(piece.data(), stored, values.data(), DType::f32, count);
    take(first, values);
  }
}

}  // namespace hone
