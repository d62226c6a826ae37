// Picks the best token from a method's scores, as greedy decoding does.
#pragma once

#include "tensor.h"

namespace hexrig {

// Gives the index of the highest score in one row, and throws a Fault if there is no such row.
// A row runs along the last dim, and a negative one counts from the end. Of equal scores the first wins, and NaN is
// lower than any number.
int32_t best_token(const TensorType& type, const uint8_t* scores, int64_t row);

// Gives a token as a tensor of int32 or int64 with one element.
Tensor token_tensor(int32_t token, const TensorType& type);

}  // namespace hexrig
