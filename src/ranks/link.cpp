#include "ranks/link.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/process.h"

// A frame is its size, a byte for its kind, and each field after its own size. Sizes are four bytes, the
// lowest first.
namespace hone::control {
namespace {

constexpr size_t size_bytes = 4;

void put_size(std::string& bytes, size_t size) {
  for (size_t i = 0; i < size_bytes; ++i) bytes += static_cast<char>(size >> (8 * i));
}

size_t size_at(std::string_view bytes) {
  size_t size = 0;
  for (size_t i = 0; i < size_bytes; ++i) size |= size_t{static_cast<uint8_t>(bytes[i])} << (8 * i);
  return size;
}

std::optional<Frame> decode(std::string_view bytes) {
  if (bytes.empty()) return std::nullopt;
  Frame frame{static_cast<Kind>(bytes.front())};
  for (bytes.remove_prefix(1); !bytes.empty();) {
    if (bytes.size() < size_bytes || size_at(bytes) > bytes.size() - size_bytes) return std::nullopt;
    frame.fields.emplace_back(bytes.substr(size_bytes, size_at(bytes)));
    bytes.remove_prefix(size_bytes + frame.fields.back().size());
  }
  return frame;
}

}  // namespace

std::string Frame::text(size_t index) const { return index < fields.size() ? fields[index] : ""; }

int64_t Frame::number(size_t index) const {
  const std::string digits = text(index);
  int64_t value = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), value);
  return value;
}

void Link::send(const Frame& frame) {
  if (!is_open()) return;
  size_t size = 1;
  for (const std::string& field : frame.fields) size += size_bytes + field.size();
  put_size(outgoing_, size);
  outgoing_ += static_cast<char>(frame.kind);
  for (const std::string& field : frame.fields) {
    put_size(outgoing_, field.size());
    outgoing_ += field;
  }
  flush();
}

// A connection that has ended is left for next() to close, since its last words may be unread.
void Link::flush() {
  while (sent_ < outgoing_.size()) {
    const std::optional<size_t> count = socket_.send(std::string_view(outgoing_).substr(sent_));
    if (!count) break;
    if (*count == 0) return;
    sent_ += *count;
  }
  outgoing_.clear();
  sent_ = 0;
}

std::optional<Frame> Link::take_frame() {
  if (incoming_.size() < size_bytes) return std::nullopt;
  const size_t size = size_at(incoming_);
  std::optional<Frame> frame;
  if (size <= limit_) {
    if (incoming_.size() < size_bytes + size) return std::nullopt;
    frame = decode(std::string_view(incoming_).substr(size_bytes, size));
    incoming_.erase(0, size_bytes + size);
  }
  if (!frame) close();
  return frame;
}

std::optional<Frame> Link::next() {
  flush();
  std::array<char, 1 << 14> buffer;
  while (true) {
    std::optional<Frame> frame = take_frame();
    if (frame || !is_open()) return frame;
    const std::optional<size_t> count = socket_.receive(buffer);
    if (!count) close();
    if (count.value_or(0) == 0) return std::nullopt;
    incoming_.append(buffer.data(), *count);
  }
}

std::optional<Frame> Link::await(double seconds) {
  constexpr double pause = 0.05;
  for (AwakeClock clock(2 * pause);; socket_.wait(std::min(pause, seconds))) {
    std::optional<Frame> frame = next();
    if (frame || !is_open() || clock.read() >= seconds) return frame;
  }
}

}  // namespace hone::control
