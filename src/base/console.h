// Standard error, where progress and warnings go. Results go to standard output, and not through here.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace hone::console {

// Asks for plain lines even on a terminal. Pipes and TERM=dumb always get them.
void set_plain(bool plain);

// Whether standard error is a terminal on which one line can be redrawn.
bool is_live();

// A line that stays. The live line, if there is one, moves below it.
void say(std::string_view line);
void warn(std::string_view line);
void error(std::string_view line);

// Progress. On a terminal it replaces the live line; elsewhere it is printed as a plain line, unless
// a line was printed in the last ten seconds.
void status(std::string_view line);
void clear_status();

// For a process that another speaks for: say and status print nothing.
void set_muted(bool muted);
bool is_muted();  // safe in a signal handler

// Warnings go to `taker` instead of being printed, until an empty one is given. It must not call warn.
void divert_warnings(std::function<void(std::string_view)> taker);
void warn_undiverted(std::string_view line);

// A line of standard input, without its end, or nothing after the last. A terminal is shown `question` first.
std::optional<std::string> read_line(std::string_view question);

}  // namespace hone::console
