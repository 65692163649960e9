// The commands, and the way from a command line to a Request.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/option.h"

namespace hone::cli {

struct Command {
  std::string_view name;
  std::string_view summary;
  std::string_view example;
  std::vector<Group> groups;
  int (*run)(const Request&);  // returns the exit status
};

const std::vector<Command>& commands();

// Throws InputError. A config file may hold options of other commands too, so that one file serves a whole
// project.
Request parse(const Command& command, std::span<const std::string> arguments);

std::string help();
std::string help(const Command& command);

struct Failure {
  int status;
  std::string message;
};
Failure failure_of(const std::exception& error);

// The whole program: `arguments` lacks the program's name. Returns the exit status.
int run(std::span<const std::string> arguments);

}  // namespace hone::cli
