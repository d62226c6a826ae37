#include "shard_kernel.h"

#include <executorch/runtime/core/exec_aten/util/tensor_util.h>
#include <executorch/runtime/kernel/kernel_runtime_context.h>
#include <executorch/runtime/kernel/operator_registry.h>

#include <algorithm>
#include <cstring>

#include "loaded_method.h"

namespace hexrig {
namespace {

namespace et = executorch::runtime;

constexpr char kShardOp[] = "llama::fallback.out";

// The arguments are the input and the output.
void copy_between_shards(et::KernelRuntimeContext& context, et::Span<et::EValue*> arguments) {
  if (arguments.size() < 2 || !arguments[0]->isTensor() || !arguments[1]->isTensor()) {
    return context.fail(et::Error::InvalidProgram);
  }
  const executorch::aten::Tensor &input = arguments[0]->toTensor(), &output = arguments[1]->toTensor();
  const auto order = input.dim_order(), output_order = output.dim_order();
  if (input.scalar_type() != output.scalar_type() ||
      !std::equal(order.begin(), order.end(), output_order.begin(), output_order.end())) {
    return context.fail(et::Error::InvalidArgument);
  }
  if (const et::Error error = et::resize_tensor(output, input.sizes()); error != et::Error::Ok) {
    return context.fail(error);
  }
  if (input.nbytes()) std::memmove(output.mutable_data_ptr(), input.const_data_ptr(), input.nbytes());
}

}  // namespace

void register_shard_kernel() {
  // ExecuTorch aborts at a second kernel of one name. Its own look-up would log a missing kernel as an error.
  for (const et::Kernel& kernel : et::get_registered_kernels()) {
    if (std::strcmp(kernel.name_, kShardOp) == 0) return;
  }
  check(et::register_kernel(et::Kernel(kShardOp, copy_between_shards)), Stage::LoadProgram,
        std::string("registering ") + kShardOp);
}

}  // namespace hexrig
