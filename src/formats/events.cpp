#include "formats/events.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <chrono>

#include "base/console.h"
#include "base/error.h"

namespace hone {
namespace {

// A file is a run of TFRecords, each of which holds an Event of tensorboard/compat/proto/event.proto.
namespace proto {

template <typename Word>
std::string little_endian(Word word) {
  std::string bytes;
  for (size_t i = 0; i < sizeof(Word); ++i) bytes += static_cast<char>(word >> (8 * i));
  return bytes;
}

std::string varint(uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7U) bytes += static_cast<char>(number | 0x80U);
  return bytes + static_cast<char>(number);
}

std::string integer(unsigned field, int64_t value) { return varint(field << 3U) + varint(value); }

std::string real(unsigned field, double value) {
  return varint(field << 3U | 1U) + little_endian(std::bit_cast<uint64_t>(value));
}

std::string real(unsigned field, float value) {
  return varint(field << 3U | 5U) + little_endian(std::bit_cast<uint32_t>(value));
}

// A string, or a message within a message.
std::string nested(unsigned field, std::string_view bytes) {
  return (varint(field << 3U | 2U) + varint(bytes.size())).append(bytes);
}

namespace event {
constexpr unsigned wall_time = 1, step = 2, file_version = 3, summary = 5, session_log = 7;
}
namespace summary {
constexpr unsigned value = 1, tag = 1, simple_value = 2;
}
namespace session_log {
constexpr unsigned status = 1, start = 1;
}

}  // namespace proto

// The bytes and their masked CRC-32C, which is not zlib's CRC.
std::string with_record_crc(const std::string& bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<unsigned char>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) * 0x82f63b78U);
  }
  return bytes + proto::little_endian<uint32_t>(std::rotr(~crc, 15) + 0xa282ead8U);
}

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

// TensorBoard reads files in the order of their names. So the time in a new name is later than any in the
// folder, even if the run resumes within a second, or on a machine whose clock is behind.
Path next_event_path(const Path& folder) {
  constexpr std::string_view prefix = "events.out.tfevents.";
  constexpr size_t digits = 10;
  make_folder(folder);
  auto time = static_cast<int64_t>(seconds_since_1970());
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with(prefix)) continue;
    const std::string stamp = name.substr(prefix.size(), digits);
    int64_t earlier = 0;
    std::from_chars(stamp.data(), stamp.data() + stamp.size(), earlier);
    time = std::max(time, earlier + 1);
  }
  if (error) fail("cannot list {}: {}", folder.string(), error.message());
  return folder / fmt::format("{}{:0{}}.hone", prefix, time, digits);
}

}  // namespace

EventFile::EventFile(const Path& folder) : file_(next_event_path(folder)) {
  add_event(0, proto::nested(proto::event::file_version, "brain.Event:2"));
  flush();
}

EventFile::~EventFile() {
  try {
    flush();
  } catch (const RunError& error) {
    console::warn(error.what());
  }
}

void EventFile::add_scalar(std::string_view tag, int64_t step, double value) {
  const std::string scalar = proto::nested(proto::summary::tag, tag) +
                             proto::real(proto::summary::simple_value, static_cast<float>(value));
  add_event(step, proto::nested(proto::event::summary, proto::nested(proto::summary::value, scalar)));
}

void EventFile::start_at(int64_t step) {
  const std::string start = proto::nested(
      proto::event::session_log, proto::integer(proto::session_log::status, proto::session_log::start));
  // TensorBoard takes the first start that it meets in a folder for the run's own, and drops nothing.
  add_event(step, start);
  add_event(step, start);
}

void EventFile::flush() {
  const int64_t size_before = file_.size();
  try {
    file_.append(unwritten_);
  } catch (const RunError&) {
    // A later flush completes the record that a full disk has cut.
    unwritten_.erase(0, file_.size() - size_before);
    throw;
  }
  unwritten_.clear();
}

void EventFile::add_event(int64_t step, std::string_view content) {
  std::string event = proto::real(proto::event::wall_time, seconds_since_1970());
  event += proto::integer(proto::event::step, step);
  event += content;
  unwritten_ += with_record_crc(proto::little_endian<uint64_t>(event.size()));
  unwritten_ += with_record_crc(event);
}

}  // namespace hone
