// Python's pickles of protocols 2 to 5, read as data. Nothing is imported and nothing is called: a call stays
// a record of the function's name and its arguments.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/torch/cursor.h"

namespace hone::torch {

struct Object {
  enum class Kind : uint8_t {
    none,
    integer,       // or a bool
    long_integer,  // `text` has its bytes, the lowest first
    text,
    tuple,
    list,
    dict,        // or an OrderedDict; keys and values take turns in `items`
    global,      // `text` is its name, with its module's
    call,        // `items` are the global and the tuple of arguments
    persistent,  // something outside the pickle, which the one item describes
  };

  // Refuses an object of another kind, calling it `what`.
  const Object& as(Kind wanted, std::string_view what) const;

  Kind kind = Kind::none;
  int64_t number = 0;
  std::string_view text;
  std::vector<const Object*> items;  // they may lead in a circle
};

// The objects lie side by side and own nothing of each other, so no nesting can overflow the stack.
class Pickle {
 public:
  using IsAllowed = std::function<bool(std::string_view global)>;

  // Reads up to the pickle's end. Refuses, by name, any opcode that a dictionary of tensors has no use for,
  // and any global but OrderedDict and those that are allowed. The input must outlive the result.
  explicit Pickle(Cursor& input, const IsAllowed& is_allowed = {});
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  [[nodiscard]] const Object& root() const { return *root_; }
  [[nodiscard]] const std::deque<Object>& objects() const { return objects_; }

 private:
  class Machine;

  std::deque<Object> objects_;
  std::deque<std::string> globals_;
  const Object* root_ = nullptr;
};

// A name from the file, fit for a message.
std::string in_quotes(std::string_view name);

}  // namespace hone::torch
