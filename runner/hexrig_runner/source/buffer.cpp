#include "buffer.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "fault.h"

namespace hexrig {
namespace {

constexpr size_t kAlignment = 64;

// They are looked up by name, since ExecuTorch's wheels lack their header, and some lack the QNN backend.
template <typename Function>
Function* of_backend(const char* name) {
  void* found = dlsym(RTLD_DEFAULT, name);
  if (!found) throw Fault(Stage::LoadMethod, "shared buffers need the QNN backend, which this runner lacks");
  return reinterpret_cast<Function*>(found);
}

}  // namespace

Buffer::Buffer(size_t size, bool is_shared) : size_(size) {
  const size_t allocated = std::max(size, kAlignment);
  if (is_shared) {
    auto* allocate = of_backend<void*(size_t, size_t)>("QnnExecuTorchAllocCustomMem");
    memory_ = {allocate(allocated, kAlignment), of_backend<void(void*)>("QnnExecuTorchFreeCustomMem")};
  } else if (void* own = nullptr; posix_memalign(&own, kAlignment, allocated) == 0) {
    memory_ = {own, std::free};
  }
  if (!memory_) {
    const char* kind = is_shared ? " bytes of memory shared with the DSP" : " bytes of memory";
    throw Fault(Stage::LoadMethod, "there are no " + std::to_string(size) + kind);
  }
  std::memset(memory_.get(), 0, allocated);
}

}  // namespace hexrig
