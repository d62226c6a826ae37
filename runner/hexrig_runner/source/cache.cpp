#include "cache.h"

#include <algorithm>

#include "fault.h"

namespace hexrig {

Cache::Cache(Tensor start, size_t dim) : tensor_(std::move(start)), dim_(dim) {
  if (tensor_.data.empty()) return;
  blocks_ = 1;
  for (size_t outer = 0; outer < dim; ++outer) blocks_ *= static_cast<size_t>(tensor_.type.sizes[outer]);
  entry_bytes_ = tensor_.data.size() / blocks_ / length();
}

Tensor Cache::first(size_t count) const {
  Tensor part{tensor_.type, {}};
  part.type.sizes[dim_] = static_cast<int32_t>(count);
  part.data.reserve(blocks_ * count * entry_bytes_);
  for (size_t block = 0; block < blocks_; ++block) {
    const uint8_t* start = tensor_.data.data() + block * length() * entry_bytes_;
    part.data.insert(part.data.end(), start, start + count * entry_bytes_);
  }
  return part;
}

void Cache::write(const TensorType& type, const uint8_t* data, size_t at) {
  std::vector<int32_t> fitting = tensor_.type.sizes;
  if (type.sizes.size() == fitting.size()) fitting[dim_] = type.sizes[dim_];
  const size_t count = static_cast<size_t>(fitting[dim_]);
  if (type.dtype != tensor_.type.dtype || type.sizes != fitting || at + count > length()) {
    throw Fault(Stage::Input, "the output " + type.describe() + " does not fit the cache " + tensor_.type.describe() +
                                  " from entry " + std::to_string(at) + " of dim " + std::to_string(dim_));
  }
  std::vector<uint8_t> reordered;
  const uint8_t* entries = in_row_major(type, data, reordered);
  for (size_t block = 0; block < blocks_; ++block) {
    std::copy_n(entries + block * count * entry_bytes_, count * entry_bytes_,
                tensor_.data.data() + (block * length() + at) * entry_bytes_);
  }
}

}  // namespace hexrig
