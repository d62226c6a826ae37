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

#include "carried.h"
#include "loaded_method.h"
#include "shard_kernel.h"
#include "tracing.h"

namespace hexrig {
namespace {

namespace et = executorch::runtime;
using Clock = std::chrono::steady_clock;
using Json = nlohmann::json;
using Loader = executorch::extension::MmapDataLoader;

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
      : manifest_(manifest), program_(program), tracer_(tracer), results_(results), times_(manifest.calls.size()) {}

  // Only the last pass writes outputs, and adds its calls to the results.
  void make_pass(bool is_timed, bool is_last) {
    results_.enter(Stage::Read);
    Carried carried(manifest_);
    for (size_t number = 0; number < manifest_.calls.size(); ++number) {
      Times unused;
      const Outputs outputs = make(number, carried, is_timed ? times_[number] : unused);
      if (is_last) report(number, outputs);
    }
  }

 private:
  struct Times {
    std::vector<double> runs_ms;
    // For each pass, the call with all the handling of its tensors, but without loading and files.
    std::vector<double> whole_ms;
  };

  Outputs make(size_t number, Carried& carried, Times& times) {
    const Call& call = manifest_.calls[number];
    results_.enter(Stage::LoadMethod, number);
    LoadedMethod& method = loaded(call.method);

    results_.enter(Stage::Read, number);
    std::deque<Tensor> made;
    std::vector<const Tensor*> inputs;
    for (const Source& source : call.inputs) {
      const auto* file = std::get_if<FromFile>(&source);
      inputs.push_back(file ? &made.emplace_back(read_tensor(file->path, file->type)) : nullptr);
    }

    const auto call_start = Clock::now();
    results_.enter(Stage::Input, number);
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (!inputs[index]) inputs[index] = &carried.input(call.inputs[index], made);
    }
    for (size_t run = 0; run < call.warm_up + call.repeats; ++run) {
      results_.enter(Stage::Input, number);
      method.set_inputs(inputs);
      results_.enter(Stage::Execute, number);
      const auto start = Clock::now();
      method.run();
      if (run >= call.warm_up) times.runs_ms.push_back(ms_since(start));
    }
    Outputs outputs = method.outputs();
    results_.enter(Stage::Input, number);
    carried.take(number, outputs);
    times.whole_ms.push_back(ms_since(call_start));
    return outputs;
  }

  LoadedMethod& loaded(const std::string& name) {
    const auto start = Clock::now();
    const auto [entry, is_new] = methods_.try_emplace(name, program_, name, manifest_.shared_buffers, tracer_);
    if (is_new) {
      results_.facts()["methods"][name] = {{"load_ms", ms_since(start)},
                                           {"shared_tensors", entry->second.shared_tensors()}};
    }
    return entry->second;
  }

  // Writes the outputs that a call saves, and describes the call in the results.
  void report(size_t number, const Outputs& outputs) {
    results_.enter(Stage::Write, number);
    const Call& call = manifest_.calls[number];
    for (size_t index : call.save.value_or(std::vector<size_t>{})) tensor_among(outputs, {number, index});
    Json told = Json::array();
    for (size_t index = 0; index < outputs.size(); ++index) {
      const auto& [type, data, bytes] = outputs[index];
      told.push_back(type ? to_json(*type) : Json());
      if (type && (!call.save || std::count(call.save->begin(), call.save->end(), index))) {
        const std::string name = "output_" + std::to_string(number) + "_" + std::to_string(index) + ".raw";
        write_file(manifest_.folder + "/" + name, data, bytes);
        told.back()["file"] = name;
      }
    }
    results_.facts()["calls"].push_back({{"method", call.method},
                                         {"times_ms", times_[number].runs_ms},
                                         {"whole_ms", times_[number].whole_ms},
                                         {"outputs", std::move(told)}});
  }

  const Manifest& manifest_;
  const et::Program& program_;
  et::EventTracer* tracer_;
  Results& results_;
  std::vector<Times> times_;
  std::map<std::string, LoadedMethod> methods_;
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
  register_shard_kernel();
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
  const size_t passes = manifest.warm_up_passes + manifest.passes;
  for (size_t pass = 0; pass < passes; ++pass) calls.make_pass(pass >= manifest.warm_up_passes, pass + 1 == passes);
  results.enter(Stage::Write);
  if (tracing) tracing->save(manifest.folder, results.facts());
  // What is left is for the backend to let go of its methods.
  results.enter(Stage::Execute);
}

}  // namespace hexrig
