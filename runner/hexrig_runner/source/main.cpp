// hexrig's runner: it makes the calls of a manifest on an ExecuTorch program, and writes a manifest of results.

#include <cstdio>
#include <cstring>

#include "calls.h"

namespace hexrig {
namespace {

int told(const Fault& fault) {
  std::fprintf(stderr, "hexrig_runner: %s: %s\n", name_of(fault.stage), fault.what());
  return exit_status_of(fault.stage);
}

int run(const char* manifest_path, Results& results) {
  std::optional<Fault> fault;
  try {
    make_calls(read_manifest(manifest_path), results);
  } catch (const Fault& error) {
    fault = error;
  } catch (const std::exception& error) {
    fault = Fault(results.stage(), error.what());
  }
  if (fault) results.fail(*fault);
  const int status = fault ? told(*fault) : 0;
  try {
    results.write();
  } catch (const Fault& error) {
    return told(error);
  }
  return status;
}

}  // namespace
}  // namespace hexrig

int main(int count, char** arguments) {
  if (count == 2 && std::strcmp(arguments[1], "--version") == 0) {
    return std::puts(hexrig::versions().dump().c_str()) < 0;
  }
  if (count != 3) {
    std::fputs("Usage: hexrig_runner MANIFEST RESULTS, or hexrig_runner --version\n", stderr);
    return hexrig::exit_status_of(hexrig::Stage::Manifest);
  }
  // It is never freed, since a library may crash while the process exits.
  static auto* results = new hexrig::Results(arguments[2]);
  return hexrig::run(arguments[1], *results);
}
