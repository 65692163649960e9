// A connection between two ranks, and the frames that it carries.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/socket.h"

namespace hone::control {

// Versions that differ must still get as far as saying so. The first four kinds therefore keep their numbers
// and their fields.
enum class Kind : uint8_t {
  greeting,  // from rank 0: the magic words, the job
  hello,     // the magic words, the job, the protocol, the version, the number of ranks, a seat
  verdict,   // from rank 0: the exit status, the message, whether to print it
  printed,
  roster,    // from rank 0: the seats
  beat,      // the count of progress, whether the rank waits
  exchange,  // the topic, the text
  first_of,  // the topic, the text
  leave,
  answer,   // from rank 0: the texts, and last the key of the call
  warning,  // the line
  abandon,  // the exit status, the message
};

struct Frame {
  Kind kind;
  std::vector<std::string> fields;

  // A field that is missing is empty, and one that is no number is 0.
  [[nodiscard]] std::string text(size_t index) const;
  [[nodiscard]] int64_t number(size_t index) const;
};

constexpr size_t largest_frame = size_t{1} << 28;

// It never blocks, except in await. What the peer does not take yet is kept.
class Link {
 public:
  Link() = default;
  // It is meant for a stranger, and closes at any but a small frame until trust() is called.
  explicit Link(Socket socket) : socket_(std::move(socket)) {}

  void trust() { limit_ = largest_frame; }

  [[nodiscard]] const Socket& socket() const { return socket_; }
  [[nodiscard]] bool is_open() const { return socket_.is_open(); }
  void close() { *this = Link(); }

  void send(const Frame& frame);

  // Sends what it can of what is kept, and returns the next frame if all of it has come. It closes at the end
  // of the connection, and at bytes that are no frame.
  std::optional<Frame> next();
  std::optional<Frame> await(double seconds);

 private:
  void flush();
  std::optional<Frame> take_frame();

  Socket socket_;
  size_t limit_ = 4096;
  std::string incoming_;
  std::string outgoing_;
  size_t sent_ = 0;
};

}  // namespace hone::control
