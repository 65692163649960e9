#include "train/contents.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/error.h"
#include "base/folder.h"
#include "base/units.h"
#include "train/adapter.h"

namespace hone {
namespace {

// In f32 and in bf16 alike, the exponent is in an element's upper 16 bits.
bool is_finite(std::span<const std::byte> values, DType type) {
  if (type == DType::u8) return true;
  const int64_t each = size_of(type);
  bool is_so = true;
  for (int64_t at = each - 2; at < std::ssize(values); at += each) {
    uint16_t upper = 0;
    std::memcpy(&upper, &values[at], sizeof(upper));
    is_so &= (upper & 0x7f80U) != 0x7f80U;
  }
  return is_so;
}

}  // namespace

int64_t SavedTensor::bytes() const {
  return std::accumulate(shape.begin(), shape.end(), size_of(dtype), std::multiplies());
}

SavedTensor saved_as(std::string name, Engine& engine, const StatePart& part) {
  return {std::move(name), part.dtype, part.shape, [&engine, part](const Parameters::Sink& sink) {
            constexpr int64_t most = 16 << 20;
            std::vector<std::byte> piece;
            for (int64_t done = 0; done < part.bytes(); done += most) {
              piece.resize(std::min(most, part.bytes() - done));
              engine.read_bytes(part.buffer, piece, part.offset + done);
              if (!is_finite(piece, part.dtype)) {
                fail(
                    "the {} of {} are not finite, so nothing was saved\n  The run has diverged. Lower "
                    "--learning_rate.",
                    part.role, part.parameter);
              }
              sink(piece);
            }
          }};
}

void detach(std::vector<SavedTensor>& tensors) {
  for (SavedTensor& tensor : tensors) {
    const auto copy = std::make_shared<std::vector<std::byte>>();
    copy->reserve(tensor.bytes());
    tensor.read(
        [&](std::span<const std::byte> piece) { copy->insert(copy->end(), piece.begin(), piece.end()); });
    tensor.read = [copy](const Parameters::Sink& sink) { sink(*copy); };
  }
}

std::vector<TensorToWrite> to_write(const std::vector<SavedTensor>& tensors) {
  std::vector<TensorToWrite> all;
  all.reserve(tensors.size());
  for (const SavedTensor& tensor : tensors) {
    all.push_back({tensor.name, tensor.dtype, tensor.shape, [&tensor](AtomicFile& file) {
                     tensor.read([&](std::span<const std::byte> piece) { file.write(piece); });
                   }});
  }
  return all;
}

std::string advice_on_room(const std::exception& error, std::string_view what, int64_t bytes,
                           const Path& folder) {
  if (std::string_view(error.what()).find("cannot be written") == std::string_view::npos) return "";
  return fmt::format("\n  {} needs {} ({} bytes), and the disk has {} free.", what, format_bytes(bytes),
                     format_count(bytes), format_bytes(free_bytes_in(folder)));
}

int64_t Contents::bytes() const {
  constexpr int64_t beside_a_tensor = 1024, beside_a_file = 8192;
  int64_t total = companions != nullptr ? companions->bytes() + 8 * beside_a_file : 0;
  for (const SavedTensor& tensor : weights) total += tensor.bytes() + beside_a_tensor;
  for (const auto& [name, text] : texts) total += std::ssize(text) + beside_a_file;
  return total;
}

void Contents::write(const Path& folder) const {
  if (is_adapter) {
    write_safetensors(folder / adapter_weights_file, to_write(weights), metadata);
  } else {
    write_model(folder, to_write(weights));
  }
  for (const auto& [name, text] : texts) write_file(folder / name, text);
  if (companions != nullptr) companions->write(folder);
}

}  // namespace hone
