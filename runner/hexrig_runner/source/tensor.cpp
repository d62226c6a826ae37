#include "tensor.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "fault.h"

namespace hexrig {
namespace {

struct Dtype {
  const char* name;
  ScalarType type;
  size_t bytes;
};

constexpr Dtype kDtypes[] = {
    {"bool", ScalarType::Bool, 1},
    {"uint8", ScalarType::Byte, 1},
    {"int8", ScalarType::Char, 1},
    {"uint16", ScalarType::UInt16, 2},
    {"int16", ScalarType::Short, 2},
    {"uint32", ScalarType::UInt32, 4},
    {"int32", ScalarType::Int, 4},
    {"uint64", ScalarType::UInt64, 8},
    {"int64", ScalarType::Long, 8},
    {"float16", ScalarType::Half, 2},
    {"bfloat16", ScalarType::BFloat16, 2},
    {"float32", ScalarType::Float, 4},
    {"float64", ScalarType::Double, 8},
    {"complex64", ScalarType::ComplexFloat, 8},
    {"complex128", ScalarType::ComplexDouble, 16},
};
constexpr size_t kMaxBytes = size_t{1} << 62;

const Dtype* find(ScalarType type) {
  const auto* found =
      std::find_if(std::begin(kDtypes), std::end(kDtypes), [&](auto& each) { return each.type == type; });
  return found == std::end(kDtypes) ? nullptr : found;
}

template <typename Number>
std::string spelt(const std::vector<Number>& numbers) {
  std::string text;
  for (Number number : numbers) text += (text.empty() ? "" : ", ") + std::to_string(number);
  return "[" + text + "]";
}

Fault file_fault(Stage stage, const std::string& path) { return Fault(stage, path + ": " + std::strerror(errno)); }

}  // namespace

std::optional<ScalarType> dtype_named(const std::string& name) {
  for (const Dtype& each : kDtypes) {
    if (name == each.name) return each.type;
  }
  return std::nullopt;
}

std::string name_of(ScalarType dtype) {
  const Dtype* found = find(dtype);
  return found ? found->name : "ScalarType " + std::to_string(static_cast<int>(dtype));
}

size_t element_bytes(ScalarType dtype) {
  const Dtype* found = find(dtype);
  return found ? found->bytes : 0;
}

std::optional<size_t> TensorType::bytes() const {
  const Dtype* found = find(dtype);
  if (!found) return std::nullopt;
  if (std::count(sizes.begin(), sizes.end(), 0)) return 0;
  size_t total = found->bytes;
  for (int32_t size : sizes) {
    if (size < 0 || total > kMaxBytes / static_cast<size_t>(size)) return std::nullopt;
    total *= static_cast<size_t>(size);
  }
  return total;
}

bool TensorType::lies_like(const std::vector<uint8_t>& other_order) const {
  auto that_matter = [&](std::vector<uint8_t> order) {
    order.erase(std::remove_if(order.begin(), order.end(), [&](uint8_t dim) { return sizes.at(dim) == 1; }),
                order.end());
    return order;
  };
  return other_order.size() == sizes.size() && (bytes() == 0u || that_matter(dim_order) == that_matter(other_order));
}

std::string TensorType::describe() const {
  const bool is_row_major = std::is_sorted(dim_order.begin(), dim_order.end());
  return name_of(dtype) + spelt(sizes) + (is_row_major ? "" : " in the dim order " + spelt(dim_order));
}

const uint8_t* in_row_major(const TensorType& type, const uint8_t* data, std::vector<uint8_t>& room) {
  std::vector<uint8_t> row_major = type.dim_order;
  std::sort(row_major.begin(), row_major.end());
  if (type.lies_like(row_major)) return data;

  const size_t rank = type.sizes.size(), bytes = element_bytes(type.dtype);
  std::vector<size_t> strides(rank);
  size_t stride = bytes;
  for (auto dim = type.dim_order.rbegin(); dim != type.dim_order.rend(); ++dim) {
    strides[*dim] = stride;
    stride *= static_cast<size_t>(type.sizes[*dim]);
  }
  room.resize(type.bytes().value());
  for (size_t element = 0; element * bytes < room.size(); ++element) {
    size_t offset = 0;
    for (size_t dim = rank, rest = element; dim-- > 0; rest /= static_cast<size_t>(type.sizes[dim])) {
      offset += rest % static_cast<size_t>(type.sizes[dim]) * strides[dim];
    }
    std::memcpy(room.data() + element * bytes, data + offset, bytes);
  }
  return room.data();
}

Tensor read_tensor(const std::string& path, const TensorType& type) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  struct stat status{};
  if (!file || fstat(fileno(file.get()), &status) != 0) throw file_fault(Stage::Read, path);
  const size_t size = type.bytes().value();
  if (!S_ISREG(status.st_mode) || static_cast<size_t>(status.st_size) != size) {
    throw Fault(Stage::Read,
                path + " is not a file of " + std::to_string(size) + " bytes, as " + type.describe() + " takes");
  }
  Tensor tensor{type, std::vector<uint8_t>(size)};
  if (size && std::fread(tensor.data.data(), 1, size, file.get()) != size) throw file_fault(Stage::Read, path);
  return tensor;
}

void write_file(const std::string& path, const void* data, size_t size) {
  FILE* file = std::fopen(path.c_str(), "wb");
  if (!file) throw file_fault(Stage::Write, path);
  const bool is_whole = size == 0 || std::fwrite(data, 1, size, file) == size;
  // A full disk may show only when the buffer is flushed.
  if (std::fclose(file) != 0 || !is_whole) throw file_fault(Stage::Write, path);
}

}  // namespace hexrig
