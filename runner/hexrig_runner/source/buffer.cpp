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
  if (!found) throw Fault(Stage::Manifest, "shared buffers need the QNN backend, which this runner lacks");
  return reinterpret_cast<Function*>(found);
}

// Tries the smallest allocation. If even that fails, the host is at fault and not the program.
void require_shared_memory(void* (*allocate)(size_t, size_t), void (*release)(void*)) {
#ifdef __ANDROID__
  constexpr bool kCanHaveDsp = true;
#else
  // Elsewhere the backend loads no allocator, and would call a null pointer.
  constexpr bool kCanHaveDsp = false;
#endif
  void* probe = kCanHaveDsp ? allocate(kAlignment, kAlignment) : nullptr;
  if (!probe) throw Fault(Stage::Manifest, "shared buffers need a DSP that shares memory, which this host lacks");
  release(probe);
}

}  // namespace

Buffer::Buffer(size_t size, bool is_shared) : size_(size) {
  const size_t allocated = std::max(size, kAlignment);
  if (is_shared) {
    auto* allocate = of_backend<void*(size_t, size_t)>("QnnExecuTorchAllocCustomMem");
    auto* release = of_backend<void(void*)>("QnnExecuTorchFreeCustomMem");
    require_shared_memory(allocate, release);
    memory_ = {allocate(allocated, kAlignment), release};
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
