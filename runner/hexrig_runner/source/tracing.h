// Records a run's ETDump: each op's time, and on request each intermediate tensor.
#pragma once

#include <executorch/devtools/etdump/etdump_flatcc.h>

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "buffer.h"

namespace hexrig {

// Holds intermediate tensors. ExecuTorch's own sink aborts when it is full, which would be blamed on the program.
class Intermediates : public executorch::etdump::DataSinkBase {
 public:
  explicit Intermediates(size_t bytes) : buffer_(bytes, false) {}

  // A tensor that does not fit is only counted.
  executorch::runtime::Result<size_t> write(const void* data, size_t size) override;
  size_t get_used_bytes() const override { return needed_bytes_; }
  // Throws a Fault if any tensor did not fit.
  void save(const std::string& path) const;

 private:
  Buffer buffer_;
  size_t needed_bytes_ = 0;
};

class Tracing {
 public:
  // With no bytes for them, intermediate tensors are not recorded.
  explicit Tracing(size_t intermediate_bytes);

  executorch::runtime::EventTracer* tracer() { return &dump_; }
  // Writes the dumps into a folder, and names them in the results.
  void save(const std::string& folder, nlohmann::json& results);

 private:
  std::optional<Intermediates> intermediates_;
  executorch::etdump::ETDumpGen dump_;
};

}  // namespace hexrig
