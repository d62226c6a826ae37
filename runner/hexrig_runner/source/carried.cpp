#include "carried.h"

#include "best_token.h"

namespace hexrig {

const LoadedMethod::Output& tensor_among(const Outputs& outputs, FromCall which) {
  if (which.output >= outputs.size() || !outputs[which.output].type) {
    throw Fault(Stage::Manifest,
                "call " + std::to_string(which.call) + " gave no tensor as its output " + std::to_string(which.output));
  }
  return outputs[which.output];
}

Carried::Carried(const Manifest& manifest) : manifest_(manifest), of_calls_(manifest.calls.size()) {
  for (const auto& [file, dim] : manifest.caches) caches_.emplace_back(read_tensor(file.path, file.type), dim);
  for (size_t number = 0; number < manifest.calls.size(); ++number) {
    for (const Source& source : manifest.calls[number].inputs) {
      if (const auto* from = std::get_if<FromCall>(&source)) {
        of_calls_[from->call].outputs[from->output].last_use = number;
      } else if (const auto* best = std::get_if<FromScores>(&source)) {
        of_calls_[best->scores.call].tokens[{best->scores.output, best->row}] = 0;
      }
    }
  }
}

const Tensor& Carried::input(const Source& source, std::deque<Tensor>& made) const {
  if (const auto* from = std::get_if<FromCall>(&source)) return of_calls_[from->call].outputs.at(from->output).tensor;
  if (const auto* best = std::get_if<FromScores>(&source)) {
    const int32_t token = of_calls_[best->scores.call].tokens.at({best->scores.output, best->row});
    return made.emplace_back(token_tensor(token, best->type));
  }
  const auto& [number, length] = std::get<FromCache>(source);
  const Cache& cache = caches_[number];
  return length == cache.length() ? cache.whole() : made.emplace_back(cache.first(length));
}

void Carried::take(size_t number, const Outputs& outputs) {
  const Call& call = manifest_.calls[number];
  for (const Source& source : call.inputs) {
    if (const auto* from = std::get_if<FromCall>(&source)) {
      Held& held = of_calls_[from->call].outputs.at(from->output);
      if (held.last_use == number) held.tensor = {};
    }
  }
  for (auto& [index, held] : of_calls_[number].outputs) {
    const auto& [type, data, bytes] = tensor_among(outputs, {number, index});
    held.tensor = {*type, {data, data + bytes}};
  }
  for (auto& [place, token] : of_calls_[number].tokens) {
    const auto& scores = tensor_among(outputs, {number, place.first});
    token = best_token(*scores.type, scores.data, place.second);
  }
  for (const CacheWrite& write : call.writes) {
    const auto& entries = tensor_among(outputs, {number, write.output});
    caches_[write.cache].write(*entries.type, entries.data, write.at);
  }
}

}  // namespace hexrig
