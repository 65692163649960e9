// Loaded with LD_PRELOAD, it makes one call of write, fsync or rename go wrong.
//
// FAULT_CALL names the function, and FAULT_NUMBER which of its calls on a path that holds FAULT_PATH. That
// call raises FAULT_SIGNAL, FAULT_TIMES times; with no signal, it and all later ones find the disk full.
#include <dlfcn.h>
#include <sys/types.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <string>

namespace {

std::string setting(const char* name, const char* otherwise = "") {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

std::string path_of(int descriptor) {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor), ignored);
}

bool fails(const char* call, const std::string& path) {
  static std::atomic<int> calls;
  if (setting("FAULT_CALL") != call || path.find(setting("FAULT_PATH")) == std::string::npos) return false;
  const int past = ++calls - std::stoi(setting("FAULT_NUMBER"));
  if (const int signal = std::stoi(setting("FAULT_SIGNAL", "0")); signal != 0) {
    for (int left = std::stoi(setting("FAULT_TIMES", "1")); past == 0 && left > 0; --left) std::raise(signal);
    return false;
  }
  errno = ENOSPC;
  return past >= 0;
}

template <typename Result, typename... Arguments>
Result pass_on(const char* call, const std::string& path, Arguments... arguments) {
  if (fails(call, path)) return -1;
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_NEXT, call))(arguments...);
}

}  // namespace

// Their names in C++ are not those that the system's headers declare.
ssize_t faulty_write(int descriptor, const void* bytes, size_t count) asm("write");
int faulty_fsync(int descriptor) asm("fsync");
int faulty_rename(const char* from, const char* to) asm("rename");

ssize_t faulty_write(int descriptor, const void* bytes, size_t count) {
  return pass_on<ssize_t>("write", path_of(descriptor), descriptor, bytes, count);
}
int faulty_fsync(int descriptor) { return pass_on<int>("fsync", path_of(descriptor), descriptor); }
int faulty_rename(const char* from, const char* to) { return pass_on<int>("rename", to, from, to); }
