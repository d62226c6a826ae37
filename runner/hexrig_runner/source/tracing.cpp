#include "tracing.h"

#include <cstdlib>
#include <cstring>

#include "fault.h"
#include "tensor.h"

namespace hexrig {

executorch::runtime::Result<size_t> Intermediates::write(const void* data, size_t size) {
  constexpr size_t kAlignment = 64;
  const size_t offset = (needed_bytes_ + kAlignment - 1) / kAlignment * kAlignment;
  needed_bytes_ = offset + size;
  if (size && needed_bytes_ <= buffer_.size()) std::memcpy(buffer_.data() + offset, data, size);
  return offset;
}

void Intermediates::save(const std::string& path) const {
  if (needed_bytes_ > buffer_.size()) {
    throw Fault(Stage::Manifest, "intermediate_bytes must be at least " + std::to_string(needed_bytes_));
  }
  write_file(path, buffer_.data(), needed_bytes_);
}

Tracing::Tracing(size_t intermediate_bytes) {
  if (intermediate_bytes == 0) return;
  dump_.set_data_sink(&intermediates_.emplace(intermediate_bytes));
  dump_.set_event_tracer_debug_level(executorch::runtime::EventTracerDebugLogLevel::kIntermediateOutputs);
}

void Tracing::save(const std::string& folder, nlohmann::json& results) {
  const executorch::etdump::ETDumpResult dump = dump_.get_etdump_data();
  const std::unique_ptr<void, void (*)(void*)> owned(dump.buf, std::free);
  // An ExecuTorch that was built without the event tracer records nothing.
  if (!dump.buf || dump.size == 0) return;
  if (intermediates_) {
    intermediates_->save(folder + "/intermediates.bin");
    results["intermediates"] = "intermediates.bin";
  }
  write_file(folder + "/profile.etdp", dump.buf, dump.size);
  results["etdump"] = "profile.etdp";
}

}  // namespace hexrig
