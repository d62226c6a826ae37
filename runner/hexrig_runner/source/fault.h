// The ways in which a run can fail.
#pragma once

#include <stdexcept>
#include <string>

namespace hexrig {

// What the runner was doing. The first three are the caller's or the host's fault, and the others the program's.
enum class Stage { Manifest, Read, Write, LoadProgram, LoadMethod, Input, Execute };

inline const char* name_of(Stage stage) {
  constexpr const char* names[] = {"manifest", "read", "write", "load_program", "load_method", "input", "execute"};
  return names[static_cast<int>(stage)];
}

// Gives 1 for the program's fault, 2 for a bad manifest, and 3 for a file that could not be read or written.
inline int exit_status_of(Stage stage) {
  if (stage == Stage::Manifest) return 2;
  return stage == Stage::Read || stage == Stage::Write ? 3 : 1;
}

// An error that ends the run, and goes into its results.
struct Fault : std::runtime_error {
  Fault(Stage stage, const std::string& message, int code = 0) : runtime_error(message), stage(stage), code(code) {}

  Stage stage;
  int code;  // ExecuTorch's error code, or 0.
};

}  // namespace hexrig
