#include "tracing.h"

#include <cstdlib>

#include "loaded_method.h"
#include "tensor.h"

namespace hexrig {

Tracing::Tracing(size_t intermediate_bytes) {
  if (intermediate_bytes == 0) return;
  intermediates_.emplace(intermediate_bytes, false);
  check(dump_.set_debug_buffer({intermediates_->data(), intermediates_->size()}).error(), Stage::LoadMethod,
        "setting the buffer for intermediate tensors");
  dump_.set_event_tracer_debug_level(executorch::runtime::EventTracerDebugLogLevel::kIntermediateOutputs);
}

void Tracing::save(const std::string& folder, nlohmann::json& results) {
  const executorch::etdump::ETDumpResult dump = dump_.get_etdump_data();
  const std::unique_ptr<void, void (*)(void*)> owned(dump.buf, std::free);
  // An ExecuTorch that was built without the event tracer records nothing.
  if (!dump.buf || dump.size == 0) return;
  write_file(folder + "/profile.etdp", dump.buf, dump.size);
  results["etdump"] = "profile.etdp";
  if (intermediates_) {
    write_file(folder + "/intermediates.bin", intermediates_->data(), dump_.get_data_sink()->get_used_bytes());
    results["intermediates"] = "intermediates.bin";
  }
}

}  // namespace hexrig
