#include "best_token.h"

#include <cmath>
#include <cstring>

#include "fault.h"

namespace hexrig {
namespace {

// `Stored` is an element's type in memory, and `Score` the type in which it is compared.
template <typename Stored, typename Score = Stored>
int32_t highest(const uint8_t* row, int32_t width) {
  int32_t best = -1;
  Score best_score{};
  for (int32_t index = 0; index < width; ++index, row += sizeof(Stored)) {
    Stored stored;
    std::memcpy(&stored, row, sizeof(stored));
    const auto score = static_cast<Score>(stored);
    if (!std::isnan(score) && (best < 0 || score > best_score)) {
      best = index;
      best_score = score;
    }
  }
  return best < 0 ? 0 : best;
}

using Search = int32_t (*)(const uint8_t*, int32_t);

constexpr std::pair<ScalarType, Search> kSearches[] = {
    {ScalarType::Bool, highest<uint8_t>},
    {ScalarType::Byte, highest<uint8_t>},
    {ScalarType::Char, highest<int8_t>},
    {ScalarType::UInt16, highest<uint16_t>},
    {ScalarType::Short, highest<int16_t>},
    {ScalarType::UInt32, highest<uint32_t>},
    {ScalarType::Int, highest<int32_t>},
    {ScalarType::UInt64, highest<uint64_t>},
    {ScalarType::Long, highest<int64_t>},
    {ScalarType::Half, highest<executorch::aten::Half, float>},
    {ScalarType::BFloat16, highest<executorch::aten::BFloat16, float>},
    {ScalarType::Float, highest<float>},
    {ScalarType::Double, highest<double>},
};

}  // namespace

int32_t best_token(const TensorType& type, const uint8_t* scores, int64_t row) {
  const int32_t width = type.sizes.empty() ? 0 : type.sizes.back();
  const size_t row_bytes = static_cast<size_t>(width) * element_bytes(type.dtype);
  const auto rows = static_cast<int64_t>(row_bytes ? type.bytes().value() / row_bytes : 0);
  for (const auto& [dtype, search] : kSearches) {
    if (dtype != type.dtype || row < -rows || row >= rows) continue;
    std::vector<uint8_t> reordered;
    const auto at = static_cast<size_t>(row < 0 ? row + rows : row);
    return search(in_row_major(type, scores, reordered) + at * row_bytes, width);
  }
  throw Fault(Stage::Input, "the output " + type.describe() + " has no row " + std::to_string(row) + " of scores");
}

Tensor token_tensor(int32_t token, const TensorType& type) {
  const int64_t wide = token;
  Tensor tensor{type, std::vector<uint8_t>(element_bytes(type.dtype))};
  std::memcpy(tensor.data.data(), type.dtype == ScalarType::Long ? static_cast<const void*>(&wide) : &token,
              tensor.data.size());
  return tensor;
}

}  // namespace hexrig
