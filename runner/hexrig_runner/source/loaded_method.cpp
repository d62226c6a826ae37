#include "loaded_method.h"

#include <cstdio>
#include <cstring>

namespace hexrig {
namespace {

namespace et = executorch::runtime;

std::string method_names(const et::Program& program) {
  std::string names;
  for (size_t index = 0; index < program.num_methods(); ++index) {
    if (const auto name = program.get_method_name(index); name.ok()) names += (index ? ", " : "") + std::string(*name);
  }
  return names;
}

TensorType type_of(const et::TensorInfo& info) {
  return {info.scalar_type(),
          {info.sizes().begin(), info.sizes().end()},
          {info.dim_order().begin(), info.dim_order().end()}};
}

std::vector<int32_t> strides_of(const std::vector<int32_t>& sizes, const std::vector<uint8_t>& dim_order) {
  std::vector<int32_t> strides(sizes.size());
  uint32_t stride = 1;
  for (auto dim = dim_order.rbegin(); dim != dim_order.rend(); ++dim) {
    strides[*dim] = static_cast<int32_t>(stride);
    stride *= static_cast<uint32_t>(std::max(sizes[*dim], 1));
  }
  return strides;
}

}  // namespace

void check(et::Error error, Stage stage, const std::string& what) {
  if (error == et::Error::Ok) return;
  char code[16];
  std::snprintf(code, sizeof(code), "0x%x", static_cast<unsigned>(error));
  throw Fault(stage, what + " failed with error " + code, static_cast<int>(error));
}

LoadedMethod::LoadedMethod(const et::Program& program, const std::string& name, bool shares_buffers,
                           et::EventTracer* tracer)
    : name_(name), shares_buffers_(shares_buffers) {
  const auto meta = program.method_meta(name.c_str());
  if (!meta.ok()) {
    throw Fault(Stage::LoadMethod, "the program has no method " + name + ", only " + method_names(program));
  }
  for (size_t index = 0; index < meta->num_memory_planned_buffers(); ++index) {
    const auto size = meta->memory_planned_buffer_size(index);
    check(size.error(), Stage::LoadMethod, "planning the memory of " + name);
    const Buffer& buffer = planned_buffers_.emplace_back(static_cast<size_t>(*size), false);
    planned_spans_.emplace_back(buffer.data(), buffer.size());
  }
  planned_memory_.emplace(et::Span<et::Span<uint8_t>>(planned_spans_.data(), planned_spans_.size()));
  memory_.emplace(&lasting_memory_, &*planned_memory_, &scratch_memory_);
  auto method = program.load_method(name.c_str(), &*memory_, tracer);
  check(method.error(), Stage::LoadMethod, "loading the method " + name);
  method_.emplace(std::move(*method));
  provide_unplanned_memory(*meta);
}

void LoadedMethod::provide_unplanned_memory(const et::MethodMeta& meta) {
  auto is_tensor = [](const et::Result<et::Tag>& tag) { return tag.ok() && *tag == et::Tag::Tensor; };
  for (size_t index = 0; index < meta.num_inputs(); ++index) {
    if (!is_tensor(meta.input_tag(index))) {
      throw Fault(Stage::LoadMethod, "input " + std::to_string(index) + " of " + name_ + " is not a tensor");
    }
    const auto info = meta.input_tensor_meta(index);
    check(info.error(), Stage::LoadMethod, "describing an input of " + name_);
    if (!info->is_memory_planned()) input_buffers_.try_emplace(index, info->nbytes(), shares_buffers_);
  }
  for (size_t index = 0; index < meta.num_outputs(); ++index) {
    if (!is_tensor(meta.output_tag(index))) continue;
    const auto info = meta.output_tensor_meta(index);
    check(info.error(), Stage::LoadMethod, "describing an output of " + name_);
    if (info->is_memory_planned()) continue;
    const Buffer& buffer = output_buffers_.emplace_back(info->nbytes(), shares_buffers_);
    check(method_->set_output_data_ptr(buffer.data(), buffer.size(), index), Stage::LoadMethod,
          "giving memory to output " + std::to_string(index) + " of " + name_);
  }
}

void LoadedMethod::set_inputs(const std::vector<const Tensor*>& inputs) {
  if (inputs.size() != method_->inputs_size()) {
    throw Fault(Stage::Input, name_ + " takes " + std::to_string(method_->inputs_size()) + " inputs, not " +
                                  std::to_string(inputs.size()));
  }
  for (size_t index = 0; index < inputs.size(); ++index) set_input(index, *inputs[index]);
}

void LoadedMethod::set_input(size_t index, const Tensor& tensor) {
  const auto info = method_->method_meta().input_tensor_meta(index);
  TensorType wanted = type_of(*info);
  auto place = [&] { return "input " + std::to_string(index) + " of " + name_; };
  // ExecuTorch would copy the bytes as they lie, whatever their order.
  if (tensor.type.dtype != wanted.dtype || !tensor.type.lies_like(wanted.dim_order) ||
      tensor.data.size() > info->nbytes()) {
    throw Fault(Stage::Input, place() + " is " + tensor.type.describe() + ", which does not fit " + wanted.describe());
  }

  // An empty tensor must still have an address.
  static uint8_t nothing;
  void* data = tensor.data.empty() ? &nothing : const_cast<uint8_t*>(tensor.data.data());
  if (const auto buffer = input_buffers_.find(index); buffer != input_buffers_.end()) {
    data = std::memcpy(buffer->second.data(), data, tensor.data.size());
  }
  std::vector<int32_t> sizes = tensor.type.sizes;
  std::vector<int32_t> strides = strides_of(sizes, wanted.dim_order);
  executorch::aten::TensorImpl view(wanted.dtype, static_cast<ssize_t>(sizes.size()), sizes.data(), data,
                                    wanted.dim_order.data(), strides.data());
  if (const et::Error error = method_->set_input(executorch::aten::Tensor(&view), index); error != et::Error::Ok) {
    check(error, Stage::Input, "setting " + place() + " to " + tensor.type.describe());
  }
}

void LoadedMethod::run() {
  if (const et::Error error = method_->execute(); error != et::Error::Ok) {
    check(error, Stage::Execute, "executing the method " + name_);
  }
}

std::vector<LoadedMethod::Output> LoadedMethod::outputs() const {
  std::vector<Output> found(method_->outputs_size());
  for (size_t index = 0; index < found.size(); ++index) {
    const et::EValue& value = method_->get_output(index);
    if (!value.isTensor()) continue;
    const executorch::aten::Tensor& tensor = value.toTensor();
    if (tensor.nbytes() && !tensor.const_data_ptr()) {
      throw Fault(Stage::Execute, "output " + std::to_string(index) + " of " + name_ + " has no data");
    }
    TensorType type{tensor.scalar_type(),
                    {tensor.sizes().begin(), tensor.sizes().end()},
                    {tensor.dim_order().begin(), tensor.dim_order().end()}};
    found[index] = {std::move(type), static_cast<const uint8_t*>(tensor.const_data_ptr()), tensor.nbytes()};
  }
  return found;
}

}  // namespace hexrig
