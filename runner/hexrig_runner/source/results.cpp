#include "results.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "manifest.h"

namespace hexrig {
namespace {

// On aarch64, the traps that a compiler inserts raise SIGTRAP.
constexpr int kCrashes[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};

// A signal handler may not allocate, so all that it writes lies ready.
const char* crash_path = nullptr;
char crash_text[512];
size_t crash_size = 0;
struct sigaction earlier_handlers[NSIG];

void on_crash(int signal) {
  if (const int file = open(crash_path, O_WRONLY | O_CREAT | O_TRUNC, 0666); file >= 0) {
    [[maybe_unused]] const ssize_t written = ::write(file, crash_text, crash_size);
    close(file);
  }
  // Android's own handler writes the tombstone, and the exit status must still name the signal.
  sigaction(signal, &earlier_handlers[signal], nullptr);
  raise(signal);
}

}  // namespace

nlohmann::json versions() {
  return {{"format", kFormat}, {"runner", HEXRIG_VERSION}, {"executorch", HEXRIG_EXECUTORCH_VERSION}};
}

nlohmann::json to_json(const TensorType& type) {
  return {{"dtype", name_of(type.dtype)}, {"sizes", type.sizes}, {"dim_order", type.dim_order}};
}

Results::Results(std::string path) : path_(std::move(path)), facts_(versions()) {
  facts_["calls"] = nlohmann::json::array();
  std::remove(path_.c_str());
  crash_path = path_.c_str();
  enter(Stage::Manifest);
  struct sigaction action{};
  action.sa_handler = on_crash;
  action.sa_flags = SA_ONSTACK;
  for (int signal : kCrashes) sigaction(signal, &action, &earlier_handlers[signal]);
}

void Results::enter(Stage stage, std::optional<size_t> call) {
  stage_ = stage;
  call_ = call;
  static const std::string known = versions().dump();
  const int size = std::snprintf(crash_text, sizeof(crash_text),
                                 R"({"error":{"stage":"%s","call":%s,"code":0,"message":"it crashed"},%s)",
                                 name_of(stage), call ? std::to_string(*call).c_str() : "null", known.c_str() + 1);
  crash_size = std::min(static_cast<size_t>(size), sizeof(crash_text) - 1);
}

void Results::fail(const Fault& fault) {
  facts_["error"] = {{"stage", name_of(fault.stage)},
                     {"call", call_ ? nlohmann::json(*call_) : nlohmann::json()},
                     {"code", fault.code},
                     {"message", fault.what()}};
}

void Results::write() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  facts_["peak_memory_bytes"] = static_cast<size_t>(usage.ru_maxrss) * 1024;
  // A message may quote bytes that are not UTF-8.
  const std::string text = facts_.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
  const std::string partial = path_ + ".partial";
  write_file(partial, text.data(), text.size());
  if (std::rename(partial.c_str(), path_.c_str()) != 0) throw Fault(Stage::Write, path_ + ": " + std::strerror(errno));
}

}  // namespace hexrig
