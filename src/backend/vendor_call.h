#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/error.h"
#include "base/library.h"

namespace hone {

// Any object of a vendor's library, and one that is destroyed with its last copy.
using Handle = void*;
using Owned = std::shared_ptr<void>;

// A function of a vendor's library, which returns 0 for success.
template <typename... Args>
class VendorCall {
 public:
  VendorCall(const Library& library, const char* symbol, std::function<std::string(int)> describe)
      : function_(library.function<int(Args...)>(symbol)), symbol_(symbol), describe_(std::move(describe)) {}

  void operator()(Args... args) const { check(function_(args...)); }

  // For a caller that expects some failure, or must not throw.
  [[nodiscard]] int status(Args... args) const { return function_(args...); }

  void check(int status) const {
    if (status != 0) fail("{} failed: {}", symbol_, describe_(status));
  }

 private:
  int (*function_)(Args...);
  const char* symbol_;
  std::function<std::string(int)> describe_;
};

// For tables of (our name, the vendor's name, then the arguments or the value). The first makes the members
// of a struct that has a `library` and a `describe(status)`. Tests hold the same tables to the real headers.
#define HONE_VENDOR_CALL(name, symbol, ...) \
  VendorCall<__VA_ARGS__> name{library, #symbol, [this](int status) { return describe(status); }};
#define HONE_VENDOR_CONSTANT(name, symbol, value) static constexpr int name = value;

}  // namespace hone
