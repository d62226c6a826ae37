// The manifest of calls, which says all that a run is to do. docs/runner.md has its format.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tensor.h"

namespace hexrig {

constexpr int kFormat = 1;

struct FromFile {
  std::string path;
  TensorType type;
};

struct FromCall {
  size_t call;
  size_t output;
};

// The best token in one row of an earlier call's output.
struct FromScores {
  FromCall scores;
  int64_t row;
  TensorType type;
};

// The first entries of a cache.
struct FromCache {
  size_t cache;
  size_t length;
};

using Source = std::variant<FromFile, FromCall, FromScores, FromCache>;

// After a call, one of its outputs replaces the entries of a cache from `at` on.
struct CacheWrite {
  size_t output;
  size_t cache;
  size_t at;
};

struct CacheStart {
  FromFile file;
  size_t dim;
};

struct Call {
  std::string method;
  std::vector<Source> inputs;
  std::vector<CacheWrite> writes;
  size_t warm_up = 0;
  size_t repeats = 1;
  std::optional<std::vector<size_t>> save;  // The outputs to write. Without a list, all are written.
};

struct Manifest {
  std::string program;
  std::string folder;                   // For the outputs and the dumps.
  std::optional<int> performance_mode;  // As the QNN backend numbers them.
  bool profile = false;
  size_t intermediate_bytes = 0;
  bool shared_buffers = false;
  std::vector<CacheStart> caches;
  std::vector<Call> calls;
  // A pass makes all of the calls, with the caches as they start.
  size_t warm_up_passes = 0;
  size_t passes = 1;
};

// Reads and checks a manifest. It refuses an unknown field, since skipping one would run something else.
Manifest read_manifest(const std::string& path);

}  // namespace hexrig
