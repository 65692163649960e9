// TCP over IPv4 and IPv6. Sending and receiving never block, and never raise a signal.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace hone {

class Socket {
 public:
  Socket() = default;
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Socket& operator=(Socket&& other) noexcept;
  ~Socket();

  // On `host` alone if that is a numeric address of this machine. Otherwise on every interface, since a name
  // may mean another address to others than it does here. Port 0 takes any that is free. The socket is closed
  // if the port is taken; other failures throw RunError.
  static Socket listen(const std::string& host, int port);

  // The socket is closed if there is no connection within the time, and `cause` then says why.
  static Socket connect(const std::string& host, int port, double seconds, std::string& cause);

  [[nodiscard]] bool is_open() const { return descriptor_ >= 0; }
  [[nodiscard]] int port() const;

  // Closed if nobody is waiting.
  [[nodiscard]] Socket accept() const;

  // The number of bytes, which may be 0, or nothing once the connection has ended.
  [[nodiscard]] std::optional<size_t> send(std::string_view bytes) const;
  [[nodiscard]] std::optional<size_t> receive(std::span<char> bytes) const;

  // Returns early when there is something to receive.
  void wait(double seconds) const;

 private:
  friend class Poller;

  explicit Socket(int descriptor) : descriptor_(descriptor) {}

  int descriptor_ = -1;
};

// Waits on many sockets, at a cost that does not grow with their number. Failures throw RunError.
class Poller {
 public:
  Poller();

  // Until the socket is closed.
  void watch(const Socket& socket, int id) const;

  // The sockets that have news. One is named again only after it has been drained, or filled.
  [[nodiscard]] std::vector<int> wait(double seconds) const;

  // Ends a wait early. Any thread may call it.
  void wake() const;

 private:
  Socket events_;
  Socket bell_;
};

// The process that made the pair of local sockets to which an inherited descriptor belongs.
std::optional<int> maker_of_socket(int descriptor);

}  // namespace hone
