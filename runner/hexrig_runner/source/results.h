// The manifest of results. It is written however the run ends, unless the process is killed.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "fault.h"
#include "tensor.h"

namespace hexrig {

nlohmann::json versions();
nlohmann::json to_json(const TensorType& type);

// There is one for the process, since it takes over the signals of a crash.
class Results {
 public:
  // Removes any earlier file of results, so that it can't pass for this run's.
  explicit Results(std::string path);

  // Says what the runner does next, which is what a crash is then blamed on.
  void enter(Stage stage, std::optional<size_t> call = std::nullopt);
  Stage stage() const { return stage_; }
  nlohmann::json& facts() { return facts_; }
  void fail(const Fault& fault);
  // Writes the file whole or not at all.
  void write();

 private:
  std::string path_;
  nlohmann::json facts_;
  Stage stage_ = Stage::Manifest;
  std::optional<size_t> call_;
};

}  // namespace hexrig
