// Records a run's ETDump: each op's time, and on request each intermediate tensor.
#pragma once

#include <executorch/devtools/etdump/etdump_flatcc.h>

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "buffer.h"

namespace hexrig {

class Tracing {
 public:
  // With no bytes for them, intermediate tensors are not recorded.
  explicit Tracing(size_t intermediate_bytes);

  executorch::runtime::EventTracer* tracer() { return &dump_; }
  // Writes the dumps into a folder, and names them in the results.
  void save(const std::string& folder, nlohmann::json& results);

 private:
  std::optional<Buffer> intermediates_;
  executorch::etdump::ETDumpGen dump_;
};

}  // namespace hexrig
