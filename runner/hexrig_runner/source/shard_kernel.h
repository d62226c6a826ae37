// The kernel of llama::fallback.out, a copy that ExecuTorch puts between the shards of a language model.
#pragma once

namespace hexrig {

// Registers it, unless one of the linked libraries has done so.
void register_shard_kernel();

}  // namespace hexrig
