// One option: its names, its help, and how its words become a field of the Request.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/words.h"
#include "cli/request.h"

// The body of an option's `apply`, which sees the Request as `request` and the words as `given`.
#define DO(statement) [](Request& request, const Given& given) { statement; }
#define SET(field, reading) DO(request.settings.field = given.reading)

namespace hone::cli {

// An option as it was given. Each reading of it throws InputError if the words do not suit.
struct Given {
  std::string name;
  std::vector<std::string> words;
  std::string file;  // empty for the command line

  [[nodiscard]] const std::string& text() const;
  [[nodiscard]] bool flag() const;
  [[nodiscard]] int64_t integer(int64_t least, int64_t most) const;
  [[nodiscard]] double number(double least, double most) const;
  [[nodiscard]] int64_t bytes() const;
  [[nodiscard]] std::vector<std::string> list() const;  // split at commas, unless a word names a file
  [[nodiscard]] std::string path() const;               // a leading ~ is the home folder
  [[nodiscard]] std::vector<std::string> paths() const;

  template <typename Value>
  [[nodiscard]] Value choice(const std::vector<std::pair<std::string, Value>>& choices) const {
    std::vector<std::string> names;
    for (const auto& [word, value] : choices) {
      if (word == text()) return value;
      names.push_back(word);
    }
    reject("it must be " + list_of(names, "or"));
  }

  [[nodiscard]] std::string place() const;  // "--seed", or "run.yaml: seed"
  [[noreturn]] void reject(std::string_view why) const;
};

bool is_flag_word(std::string_view word);

struct Option {
  std::vector<std::string_view> names;  // the first is the usual one
  std::string_view value;               // for the help: empty for a switch, and ending in "..." for a list
  std::string_view help;                // empty to keep it out of the help
  std::function<void(Request&, const Given&)> apply;

  [[nodiscard]] bool is_switch() const { return value.empty(); }
  [[nodiscard]] bool is_list() const { return value.ends_with("..."); }
};

struct Group {
  std::string_view title;
  std::vector<Option> options;
};

}  // namespace hone::cli
