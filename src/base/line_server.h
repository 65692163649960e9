#pragma once

#include <array>
#include <functional>
#include <string>
#include <thread>

namespace hone {

// Answers the lines that a library in this process writes to a file descriptor, each with one line, on a
// thread of its own. No other process can reach it.
class LineServer {
 public:
  using Answer = std::function<std::string(const std::string&)>;

  // If `answer` throws, the library reads the end of the file.
  explicit LineServer(Answer answer);
  LineServer(const LineServer&) = delete;
  LineServer& operator=(const LineServer&) = delete;
  ~LineServer();

  // It is the library's to close.
  [[nodiscard]] int descriptor() const { return ends_[1]; }

 private:
  void serve(const Answer& answer) const;

  std::array<int, 2> ends_{};
  std::thread thread_;
};

}  // namespace hone
