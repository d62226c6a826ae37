// Tensors as the manifests describe them, and as the runner holds them between calls.
#pragma once

#include <executorch/runtime/core/exec_aten/exec_aten.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace hexrig {

using ScalarType = executorch::aten::ScalarType;

std::optional<ScalarType> dtype_named(const std::string& name);
std::string name_of(ScalarType dtype);
// Gives 0 for a dtype that the runner does not know.
size_t element_bytes(ScalarType dtype);

struct TensorType {
  ScalarType dtype = ScalarType::Float;
  std::vector<int32_t> sizes;
  std::vector<uint8_t> dim_order;  // The dims as they lie in memory, outermost first.

  // Gives nothing if the size does not fit into 62 bits.
  std::optional<size_t> bytes() const;
  // Tells whether the elements would lie in the same places in another order. A dim of size 1 can go anywhere.
  bool lies_like(const std::vector<uint8_t>& other_order) const;
  std::string describe() const;
};

// A tensor's elements, as they lie in memory.
struct Tensor {
  TensorType type;
  std::vector<uint8_t> data;
};

// Gives a tensor's elements in row-major order: `data` itself if they lie so, and else a copy that it puts in `room`.
const uint8_t* in_row_major(const TensorType& type, const uint8_t* data, std::vector<uint8_t>& room);

Tensor read_tensor(const std::string& path, const TensorType& type);
void write_file(const std::string& path, const void* data, size_t size);

}  // namespace hexrig
