#include "base/lease.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <fstream>
#include <optional>
#include <system_error>
#include <utility>

#include "base/console.h"
#include "base/error.h"
#include "base/process.h"
#include "base/progress.h"
#include "base/units.h"

// The file has three lines: where the holder has the system's lock on it, if it has; a number that is the
// holder's own; and the count of its renewals.
namespace hone {
namespace {

constexpr int renewals_in_term = 30;

[[noreturn]] void fail_at_lease(const Path& path) {
  const std::string cause = std::generic_category().message(errno);
  fail("{}: cannot be written: {}", path.string(), cause);
}

// Processes with the same one are sure to see each other's locks on the file. Empty if it is not known.
std::string lock_domain(int descriptor) {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  struct stat status{};
  return boot.empty() || fstat(descriptor, &status) != 0 ? "" : fmt::format("{} {}", boot, status.st_dev);
}

struct Sighting {
  enum class Holder : uint8_t { unknown, alive, dead };

  std::string text;
  Holder holder = Holder::unknown;
};

// It opens the file anew, which is when NFS looks for changes.
std::optional<Sighting> look_at(const Path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
  if (descriptor < 0) return errno == ENOENT || errno == ESTALE ? std::nullopt : std::optional(Sighting{});
  std::array<char, 256> bytes{};
  const ssize_t count = read(descriptor, bytes.data(), bytes.size());
  Sighting seen{std::string(bytes.data(), std::max<ssize_t>(count, 0))};
  if (const std::string domain = lock_domain(descriptor);
      !domain.empty() && seen.text.starts_with(domain + '\n')) {
    if (flock(descriptor, LOCK_SH | LOCK_NB) == 0) {
      seen.holder = Sighting::Holder::dead;
    } else if (errno == EWOULDBLOCK) {
      seen.holder = Sighting::Holder::alive;
    }
  }
  close(descriptor);
  return seen;
}

int create_exclusively(const Path& path) {
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor < 0 && errno != EEXIST) fail_at_lease(path);
  return descriptor;
}

// Many may find at once that it has lapsed, and a slow one must not remove the lease of a quick one. So only
// the maker of a claim removes it. Should that one be killed too, the next term has a claim of another name.
void remove_lapsed(const Path& path, const std::string& text, int terms) {
  const auto claim_of = [&](int term) { return fmt::format("{}.{}", path.string(), term); };
  const int claim = create_exclusively(claim_of(terms));
  if (claim < 0) return;
  close(claim);
  const std::optional<Sighting> seen = look_at(path);
  const int error = seen && seen->text == text && unlink(path.c_str()) != 0 && errno != ENOENT ? errno : 0;
  for (int term = 1; term <= terms; ++term) unlink(claim_of(term).c_str());
  errno = error;
  if (error != 0) fail_at_lease(path);
}

}  // namespace

Lease::Lease(Path path, double term, const std::function<void()>& while_held)
    : path_(std::move(path)), term_(term) {
  acquire(while_held);
  const bool is_locked = flock(descriptor_, LOCK_EX | LOCK_NB) == 0;
  holder_ = fmt::format("{}\n{}\n", is_locked ? lock_domain(descriptor_) : "", unique_number());
  stamp(0);
  keeper_ = background_thread([this] { keep(); });
}

Lease::~Lease() {
  {
    const std::scoped_lock lock(mutex_);
    is_ending_ = true;
  }
  ending_.notify_one();
  keeper_.join();
  if (!is_in_other_hands()) unlink(path_.c_str());
  close(descriptor_);
}

void Lease::acquire(const std::function<void()>& while_held) {
  const double longest_pause = std::min(term_ / renewals_in_term, 0.2);
  AwakeClock clock(term_ / 10);
  std::optional<std::string> last_text;
  double last_change = 0;
  bool has_said = false;
  for (double pause = 0.001; (descriptor_ = create_exclusively(path_)) < 0;
       pause = std::min(2 * pause, longest_pause)) {
    if (const std::optional<Sighting> seen = look_at(path_)) {
      const bool is_dead = seen->holder == Sighting::Holder::dead;
      const bool is_renewed = last_text && seen->text != *last_text;
      if (seen->text != last_text || seen->holder == Sighting::Holder::alive) last_change = clock.read();
      last_text = seen->text;
      // A wait for it to lapse has an end, and is no hang either.
      if (is_renewed || seen->holder == Sighting::Holder::unknown) progress::note();
      if (seen->holder == Sighting::Holder::alive || (is_renewed && !is_dead)) while_held();

      const double unchanged = clock.read() - last_change;
      if (const int terms = static_cast<int>(unchanged / term_) + (is_dead ? 1 : 0); terms > 0) {
        remove_lapsed(path_, seen->text, terms);
      } else if (unchanged > std::max(term_ / 10, 3.0) && !std::exchange(has_said, true)) {
        console::say(fmt::format("{}: its holder seems to have been killed, and has {} to show otherwise",
                                 path_.string(), format_duration(term_ - unchanged)));
      }
    }
    sleep_for(pause);
  }
}

// A full disk is for the holder's own writing to report.
void Lease::stamp(int64_t renewals) const {
  const std::string text = fmt::format("{}{}\n", holder_, renewals);
  if (pwrite(descriptor_, text.data(), text.size(), 0) > 0 && renewals > 0) fdatasync(descriptor_);
}

void Lease::keep() {
  const std::chrono::duration<double> pause(term_ / renewals_in_term);
  std::unique_lock lock(mutex_);
  for (int64_t renewals = 1; !ending_.wait_for(lock, pause, [&] { return is_ending_; }); ++renewals) {
    if (is_in_other_hands()) {
      console::error(fmt::format("{}: another process has taken over, since this one stood still for over {}",
                                 path_.string(), format_duration(term_)));
      exit_at_once(1);
    }
    stamp(renewals);
  }
}

bool Lease::is_in_other_hands() const {
  const std::optional<Sighting> seen = look_at(path_);
  return seen && !seen->text.starts_with(holder_) && !holder_.starts_with(seen->text);
}

}  // namespace hone
