// What one pass carries from call to call: the outputs and best tokens that later calls take, and the caches.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "cache.h"
#include "loaded_method.h"
#include "manifest.h"

namespace hexrig {

using Outputs = std::vector<LoadedMethod::Output>;

// Gives one of a call's outputs, and throws a Fault unless that is a tensor.
const LoadedMethod::Output& tensor_among(const Outputs& outputs, FromCall which);

class Carried {
 public:
  // Reads the caches as they start.
  explicit Carried(const Manifest& manifest);

  // Gives an input that is no file. One that has to be made for the call is put in `made`.
  const Tensor& input(const Source& source, std::deque<Tensor>& made) const;
  // Takes what later calls need of a call's outputs, and forgets what only that call still needed.
  void take(size_t number, const Outputs& outputs);

 private:
  struct Held {
    size_t last_use = 0;
    Tensor tensor;
  };
  struct OfCall {
    std::map<size_t, Held> outputs;
    // By output and row. A token is picked at once, so that no scores need be held.
    std::map<std::pair<size_t, int64_t>, int32_t> tokens;
  };

  const Manifest& manifest_;
  std::vector<OfCall> of_calls_;
  std::vector<Cache> caches_;
};

}  // namespace hexrig
