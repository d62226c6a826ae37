// One method of a program, with all the memory that it needs. It keeps its state from call to call.
#pragma once

#include <executorch/extension/memory_allocator/malloc_memory_allocator.h>
#include <executorch/runtime/executor/program.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "buffer.h"
#include "fault.h"
#include "tensor.h"

namespace hexrig {

// Throws a Fault unless ExecuTorch's `error` says that all is well.
void check(executorch::runtime::Error error, Stage stage, const std::string& what);

class LoadedMethod {
 public:
  // An output, whose data lasts until the next run. One that is no tensor has no type.
  struct Output {
    std::optional<TensorType> type;
    const uint8_t* data = nullptr;
    size_t bytes = 0;
  };

  LoadedMethod(const executorch::runtime::Program& program, const std::string& name, bool shares_buffers,
               executorch::runtime::EventTracer* tracer);
  // ExecuTorch holds the addresses of its members.
  LoadedMethod(const LoadedMethod&) = delete;
  LoadedMethod& operator=(const LoadedMethod&) = delete;

  // A run may overwrite its inputs, so they must be set again before each.
  void set_inputs(const std::vector<const Tensor*>& inputs);
  void run();
  std::vector<Output> outputs() const;
  // Counts the inputs and outputs that the DSP reaches without a copy.
  size_t shared_tensors() const { return shares_buffers_ ? input_buffers_.size() + output_buffers_.size() : 0; }

 private:
  void provide_unplanned_memory(const executorch::runtime::MethodMeta& meta);
  void set_input(size_t index, const Tensor& tensor);

  std::string name_;
  bool shares_buffers_;
  executorch::extension::MallocMemoryAllocator lasting_memory_;
  executorch::extension::MallocMemoryAllocator scratch_memory_;
  std::vector<Buffer> planned_buffers_;
  std::vector<executorch::runtime::Span<uint8_t>> planned_spans_;
  std::optional<executorch::runtime::HierarchicalAllocator> planned_memory_;
  std::optional<executorch::runtime::MemoryManager> memory_;
  // For the inputs and outputs that the program plans no memory for. The inputs' are by index.
  std::map<size_t, Buffer> input_buffers_;
  std::vector<Buffer> output_buffers_;
  // It comes last, so that it is destroyed before its memory.
  std::optional<executorch::runtime::Method> method_;
};

}  // namespace hexrig
