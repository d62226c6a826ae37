#include "calls.h"

#include <executorch/extension/data_loader/mmap_data_loader.h>
#include <executorch/runtime/backend/interface.h>
#include <executorch/runtime/platform/runtime.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <deque>
#include <map>

#include "loaded_method.h"
#include "tracing.h"

namespace hexrig {
namespace {

namespace et = executorch::runtime;
using Clock = std::chrono::steady_clock;
using Json = nlohmann::json;
using Loader = executorch::extension::MmapDataLoader;
// A call's number, and the number of one of its outputs.
using OutputId = std::pair<size_t, size_t>;

constexpr char kQnnBackend[] = "QnnBackend";
constexpr int kProfileEachOp = 2;

double ms_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

void set_backend_options(const Manifest& manifest) {
  et::BackendOptions<2> options;
  if (manifest.performance_mode) options.set_option("qnn_runtime_htp_performance_mode", *manifest.performance_mode);
  if (manifest.profile) options.set_option("qnn_runtime_profile_level", kProfileEachOp);
  if (options.view().size() && et::get_backend_class(kQnnBackend)) {
    check(et::set_option(kQnnBackend, options.view()), Stage::LoadProgram, "setting the QNN backend's options");
  }
}

class Calls {
 public:
  Calls(const Manifest& manifest, const et::Program& program, et::EventTracer* tracer, Results& results)
      : manifest_(manifest), program_(program), tracer_(tracer), results_(results) {
    for (size_t number = 0; number < manifest.calls.size(); ++number) {
      for (const Source& source : manifest.calls[number].inputs) {
        if (const auto* from = std::get_if<FromCall>(&source)) last_use_[{from->call, from->output}] = number;
      }
    }
  }

  void make(size_t number) {
    const Call& call = manifest_.calls[number];
    results_.enter(Stage::LoadMethod, number);
    LoadedMethod& method = loaded(call.method);

    results_.enter(Stage::Read, number);
    std::deque<Tensor> from_files;
    std::vector<const Tensor*> inputs;
    for (const Source& source : call.inputs) {
      const auto* file = std::get_if<FromFile>(&source);
      inputs.push_back(file ? &from_files.emplace_back(read_tensor(file->path, file->type))
                            : &earlier_output(std::get<FromCall>(source)));
    }

    std::vector<double> times_ms;
    for (size_t run = 0; run < call.warm_up + call.repeats; ++run) {
      results_.enter(Stage::Input, number);
      method.set_inputs(inputs);
      results_.enter(Stage::Execute, number);
      const auto start = Clock::now();
      method.run();
      if (run >= call.warm_up) times_ms.push_back(ms_since(start));
    }
    const auto outputs = method.outputs();

    results_.enter(Stage::Write, number);
    forget_outputs_used_by(number);
    Json told = {{"method", call.method}, {"times_ms", times_ms}, {"outputs", take_outputs(number, outputs)}};
    results_.facts()["calls"].push_back(std::move(told));
  }

 private:
  LoadedMethod& loaded(const std::string& name) {
    const auto start = Clock::now();
    const auto [entry, is_new] = methods_.try_emplace(name, program_, name, manifest_.shared_buffers, tracer_);
    if (is_new) {
      results_.facts()["methods"][name] = {{"load_ms", ms_since(start)},
                                           {"shared_tensors", entry->second.shared_tensors()}};
    }
    return entry->second;
  }

  const Tensor& earlier_output(const FromCall& from) const {
    const auto found = held_.find({from.call, from.output});
    if (found == held_.end()) {
      throw Fault(Stage::Manifest,
                  "call " + std::to_string(from.call) + " gave no tensor as its output " + std::to_string(from.output));
    }
    return found->second;
  }

  // A long script must not hold the outputs of all its calls.
  void forget_outputs_used_by(size_t number) {
    for (const Source& source : manifest_.calls[number].inputs) {
      const auto* from = std::get_if<FromCall>(&source);
      if (from && last_use_.at({from->call, from->output}) == number) held_.erase({from->call, from->output});
    }
  }

  // Writes the outputs that the call saves, holds those that later calls take, and describes all.
  Json take_outputs(size_t number, const std::vector<LoadedMethod::Output>& outputs) {
    const auto& save = manifest_.calls[number].save;
    for (size_t index : save.value_or(std::vector<size_t>{})) {
      if (index >= outputs.size() || !outputs[index].type) {
        throw Fault(Stage::Manifest, "the call gave no tensor as its output " + std::to_string(index));
      }
    }
    Json told = Json::array();
    for (size_t index = 0; index < outputs.size(); ++index) {
      const auto& [type, data, bytes] = outputs[index];
      told.push_back(type ? to_json(*type) : Json());
      if (!type) continue;
      if (!save || std::count(save->begin(), save->end(), index)) {
        const std::string name = "output_" + std::to_string(number) + "_" + std::to_string(index) + ".raw";
        write_file(manifest_.folder + "/" + name, data, bytes);
        told.back()["file"] = name;
      }
      if (last_use_.count({number, index})) held_[{number, index}] = {*type, {data, data + bytes}};
    }
    return told;
  }

  const Manifest& manifest_;
  const et::Program& program_;
  et::EventTracer* tracer_;
  Results& results_;
  std::map<std::string, LoadedMethod> methods_;
  std::map<OutputId, size_t> last_use_;
  std::map<OutputId, Tensor> held_;
};

}  // namespace

void make_calls(const Manifest& manifest, Results& results) {
  if (mkdir(manifest.folder.c_str(), 0777) != 0 && errno != EEXIST) {
    throw Fault(Stage::Write, manifest.folder + ": " + std::strerror(errno));
  }
  // ExecuTorch's own errors would not tell a missing file from a damaged program.
  struct stat status{};
  if (access(manifest.program.c_str(), R_OK) != 0 || stat(manifest.program.c_str(), &status) != 0) {
    throw Fault(Stage::Read, manifest.program + ": " + std::strerror(errno));
  }
  if (!S_ISREG(status.st_mode)) throw Fault(Stage::Read, manifest.program + " is not a file");

  results.enter(Stage::LoadProgram);
  et::runtime_init();
  set_backend_options(manifest);
  const auto start = Clock::now();
  auto loader = Loader::from(manifest.program.c_str(), Loader::MlockConfig::NoMlock);
  check(loader.error(), Stage::LoadProgram, "mapping the program");
  const auto program = et::Program::load(&*loader, et::Program::Verification::InternalConsistency);
  check(program.error(), Stage::LoadProgram, "loading the program");
  results.facts()["load_ms"] = ms_since(start);

  std::optional<Tracing> tracing;
  if (manifest.profile || manifest.intermediate_bytes) tracing.emplace(manifest.intermediate_bytes);
  Calls calls(manifest, *program, tracing ? tracing->tracer() : nullptr, results);
  for (size_t number = 0; number < manifest.calls.size(); ++number) calls.make(number);
  results.enter(Stage::Write);
  if (tracing) tracing->save(manifest.folder, results.facts());
  // What is left is for the backend to let go of its methods.
  results.enter(Stage::Execute);
}

}  // namespace hexrig
