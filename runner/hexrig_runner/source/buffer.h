// Memory for a method's tensors: the process's own, or memory that it shares with the DSP.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace hexrig {

class Buffer {
 public:
  // The memory is zeroed, and has an address even if `size` is 0.
  Buffer(size_t size, bool is_shared);

  uint8_t* data() const { return static_cast<uint8_t*>(memory_.get()); }
  size_t size() const { return size_; }

 private:
  std::unique_ptr<void, void (*)(void*)> memory_{nullptr, nullptr};
  size_t size_;
};

}  // namespace hexrig
