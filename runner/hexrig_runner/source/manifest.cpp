#include "manifest.h"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <numeric>

#include "fault.h"

namespace hexrig {
namespace {

using Json = nlohmann::json;

constexpr std::streamoff kMaxManifestBytes = 64 << 20;
constexpr size_t kMaxRank = 16;
constexpr size_t kMaxRuns = 1'000'000;
constexpr size_t kMaxIntermediateBytes = size_t{1} << 33;
constexpr size_t kMaxIndex = INT32_MAX;
// In the order of the QNN backend's QnnExecuTorchHtpPerformanceMode.
constexpr const char* kPerformanceModes[] = {
    "default",         "sustained_high_performance", "burst",        "high_performance", "power_saver",
    "low_power_saver", "high_power_saver",           "low_balanced", "balanced",
};

// A value of the manifest with its path there, such as calls[2].inputs[0], for errors.
class Field {
 public:
  Field(const Json& value, std::string path) : value_(value), path_(std::move(path)) {}

  [[noreturn]] void refuse(const std::string& why) const {
    throw Fault(Stage::Manifest, (path_.empty() ? "the manifest" : path_) + " " + why);
  }

  void allow_only(std::initializer_list<const char*> names) const {
    if (!value_.is_object()) refuse("must be an object");
    for (const auto& item : value_.items()) {
      if (std::find(names.begin(), names.end(), item.key()) == names.end())
        refuse("has the unknown field " + item.key());
    }
  }

  bool has(const char* name) const { return value_.is_object() && value_.contains(name); }

  Field operator[](const char* name) const {
    if (!has(name)) refuse(std::string("must be an object with the field ") + name);
    return Field(value_.at(name), path_.empty() ? name : path_ + "." + name);
  }

  std::vector<Field> items() const {
    if (!value_.is_array()) refuse("must be a list");
    std::vector<Field> found;
    for (const Json& item : value_) found.emplace_back(item, path_ + "[" + std::to_string(found.size()) + "]");
    return found;
  }

  size_t number(size_t least, size_t most) const {
    if (!value_.is_number_unsigned() || value_.get<size_t>() < least || value_.get<size_t>() > most) {
      refuse("must be a whole number from " + std::to_string(least) + " to " + std::to_string(most));
    }
    return value_.get<size_t>();
  }

  int64_t signed_number() const {
    if (value_.is_number_unsigned()) return static_cast<int64_t>(number(0, INT64_MAX));
    if (!value_.is_number_integer()) refuse("must be a whole number");
    return value_.get<int64_t>();
  }

  std::string text() const {
    const auto* found = value_.get_ptr<const std::string*>();
    if (!found || found->empty() || found->find('\0') != std::string::npos) refuse("must be a name");
    return *found;
  }

  bool flag() const {
    if (!value_.is_boolean()) refuse("must be true or false");
    return value_.get<bool>();
  }

 private:
  const Json& value_;
  std::string path_;
};

TensorType type_of(const Field& field) {
  TensorType type;
  const auto dtype = dtype_named(field["dtype"].text());
  if (!dtype) field["dtype"].refuse("is no dtype that the runner knows");
  type.dtype = *dtype;
  for (const Field& size : field["sizes"].items())
    type.sizes.push_back(static_cast<int32_t>(size.number(0, kMaxIndex)));
  if (type.sizes.size() > kMaxRank) field["sizes"].refuse("has over " + std::to_string(kMaxRank) + " dims");
  if (!type.bytes()) field["sizes"].refuse("is too large for any memory");

  std::vector<uint8_t> row_major(type.sizes.size());
  std::iota(row_major.begin(), row_major.end(), 0);
  if (!field.has("dim_order")) {
    type.dim_order = row_major;
    return type;
  }
  for (const Field& dim : field["dim_order"].items()) {
    type.dim_order.push_back(static_cast<uint8_t>(dim.number(0, kMaxRank - 1)));
  }
  if (!std::is_permutation(row_major.begin(), row_major.end(), type.dim_order.begin(), type.dim_order.end())) {
    field["dim_order"].refuse("must name each dim once");
  }
  return type;
}

FromFile file_of(const Field& field) { return {field["file"].text(), type_of(field)}; }

CacheStart cache_start_of(const Field& field) {
  field.allow_only({"file", "dtype", "sizes", "dim"});
  FromFile file = file_of(field);
  if (file.type.sizes.empty()) field["sizes"].refuse("must have a dim for the entries");
  const size_t dim = field["dim"].number(0, file.type.sizes.size() - 1);
  return {std::move(file), dim};
}

// Gives the number of the cache that a field names, and how many entries that has.
std::pair<size_t, size_t> cache_named(const Field& field, const Manifest& so_far) {
  const size_t cache = field.number(0, kMaxIndex);
  if (cache >= so_far.caches.size()) field.refuse("must be one of the caches");
  const auto& [file, dim] = so_far.caches[cache];
  return {cache, static_cast<size_t>(file.type.sizes[dim])};
}

FromCall output_named(const Field& field, const Manifest& so_far) {
  const size_t call = field["call"].number(0, kMaxIndex);
  if (call >= so_far.calls.size()) field["call"].refuse("must be an earlier call");
  return {call, field["output"].number(0, kMaxIndex)};
}

Source source_of(const Field& field, const Manifest& so_far) {
  if (field.has("best_of_row")) {
    field.allow_only({"call", "output", "best_of_row", "dtype", "sizes", "dim_order"});
    const TensorType type = type_of(field);
    if (type.dtype != ScalarType::Int && type.dtype != ScalarType::Long)
      field["dtype"].refuse("must be int32 or int64");
    if (type.bytes() != element_bytes(type.dtype)) field["sizes"].refuse("must be those of one element");
    return FromScores{output_named(field, so_far), field["best_of_row"].signed_number(), type};
  }
  if (field.has("call")) {
    field.allow_only({"call", "output"});
    return output_named(field, so_far);
  }
  if (field.has("cache")) {
    field.allow_only({"cache", "length"});
    const auto [cache, entries] = cache_named(field["cache"], so_far);
    return FromCache{cache, field["length"].number(0, entries)};
  }
  field.allow_only({"file", "dtype", "sizes", "dim_order"});
  return file_of(field);
}

CacheWrite write_of(const Field& field, const Manifest& so_far) {
  field.allow_only({"output", "cache", "at"});
  const auto [cache, entries] = cache_named(field["cache"], so_far);
  return {field["output"].number(0, kMaxIndex), cache, field["at"].number(0, entries)};
}

Call call_of(const Field& field, const Manifest& so_far) {
  field.allow_only({"method", "inputs", "writes", "warm_up", "repeats", "save"});
  Call call;
  call.method = field["method"].text();
  for (const Field& input : field["inputs"].items()) call.inputs.push_back(source_of(input, so_far));
  if (field.has("writes")) {
    for (const Field& write : field["writes"].items()) call.writes.push_back(write_of(write, so_far));
  }
  if (field.has("warm_up")) call.warm_up = field["warm_up"].number(0, kMaxRuns);
  if (field.has("repeats")) call.repeats = field["repeats"].number(1, kMaxRuns);
  if (field.has("save")) {
    call.save.emplace();
    for (const Field& output : field["save"].items()) call.save->push_back(output.number(0, kMaxIndex));
  }
  return call;
}

int performance_mode_of(const Field& field) {
  const auto* found = std::find(std::begin(kPerformanceModes), std::end(kPerformanceModes), field.text());
  if (found == std::end(kPerformanceModes)) field.refuse("is no performance mode");
  return static_cast<int>(found - std::begin(kPerformanceModes));
}

Json parse(const std::string& path) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  if (!file) throw Fault(Stage::Read, "the manifest " + path + " can't be opened");
  if (file.tellg() > kMaxManifestBytes) throw Fault(Stage::Manifest, "the manifest is no file of 64 MiB or less");
  try {
    return Json::parse(file.seekg(0));
  } catch (const std::exception& error) {
    throw Fault(Stage::Manifest, std::string("the manifest is not JSON: ") + error.what());
  }
}

}  // namespace

Manifest read_manifest(const std::string& path) {
  const Json json = parse(path);
  const Field root(json, "");
  if (root["format"].number(1, kMaxIndex) != kFormat)
    root["format"].refuse("is newer than this runner; build it again");
  root.allow_only({"format", "program", "folder", "performance_mode", "profile", "intermediate_bytes", "shared_buffers",
                   "caches", "calls", "warm_up_passes", "passes"});
  Manifest manifest;
  manifest.program = root["program"].text();
  manifest.folder = root["folder"].text();
  if (root.has("performance_mode")) manifest.performance_mode = performance_mode_of(root["performance_mode"]);
  if (root.has("profile")) manifest.profile = root["profile"].flag();
  if (root.has("intermediate_bytes")) {
    manifest.intermediate_bytes = root["intermediate_bytes"].number(0, kMaxIntermediateBytes);
  }
  if (root.has("shared_buffers")) manifest.shared_buffers = root["shared_buffers"].flag();
  if (root.has("warm_up_passes")) manifest.warm_up_passes = root["warm_up_passes"].number(0, kMaxRuns);
  if (root.has("passes")) manifest.passes = root["passes"].number(1, kMaxRuns);
  if (root.has("caches")) {
    for (const Field& cache : root["caches"].items()) manifest.caches.push_back(cache_start_of(cache));
  }
  for (const Field& call : root["calls"].items()) manifest.calls.push_back(call_of(call, manifest));
  if (manifest.calls.empty()) root["calls"].refuse("must have a call");
  return manifest;
}

}  // namespace hexrig
