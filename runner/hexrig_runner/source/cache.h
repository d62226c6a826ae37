// A row-major tensor that lasts from call to call, such as a language model's keys of one layer.
#pragma once

#include "tensor.h"

namespace hexrig {

class Cache {
 public:
  // Its entries lie along `dim`.
  Cache(Tensor start, size_t dim);

  const Tensor& whole() const { return tensor_; }
  size_t length() const { return static_cast<size_t>(tensor_.type.sizes[dim_]); }
  // Copies its first entries.
  Tensor first(size_t count) const;
  // Replaces its entries from `at` on with those of a tensor. It throws a Fault if they do not fit.
  void write(const TensorType& type, const uint8_t* data, size_t at);

 private:
  Tensor tensor_;
  size_t dim_;
  // The dims before `dim` cut it into blocks, in each of which the entries follow one another.
  size_t blocks_ = 0;
  size_t entry_bytes_ = 0;
};

}  // namespace hexrig
