# Each suite is a list of ids, globs and other suites.
smoke:
  - op/add/same-shape
  - op/mul/same-shape
  - op/conv2d/3x3-padded
  - op/linear/bias
  - op/softmax/last-dim
  - op/mean/dim-none
ops:
  - op/*
fusions:
  - fusion/*
blocks:
  - block/*
models:
  - model/*
llms:
  - llm/*
upstream:
  - upstream/*
nightly:
  - suite:ops
  - suite:fusions
  - suite:blocks
  - suite:reports
  - suite:models
# For `hexrig cases coverage`: few cases that lower to many builders.
builders-fp16:
  - op/adaptive_avg_pool1d/size-4
  - op/adaptive_avg_pool3d/size-4x3x3
  - op/adaptive_max_pool2d/larger
  - op/amax/no-dim
  - op/amin/last-drop
  - op/asin/rank4
  - op/atan2/right-half
  - op/avg_pool2d/padded
  - op/avg_pool3d/plain
  - op/batch_norm/batch-statistics
  - op/batch_norm/rank2-affine
  - op/batch_norm/training
  - op/bitwise_and/bool
  - op/bitwise_or/bool
  - op/bitwise_xor/bool
  - op/cat/two-ranges
  - op/cdist/euclidean
  - op/ceil/rank2
  - op/channel_shuffle/rank4-groups=2
  - op/chunk/rank3
  - op/copy/same-shape
  - op/cos/rank1
  - op/cumsum/dim-last
  - op/div/trunc-positive
  - op/elu/rank3
  - op/embedding/rank2-int32
  - op/exp/rank1
  - op/expand/middle
  - op/flip/rank3-dims=neg1
  - op/floor_divide/positive
  - op/full_like/added
  - op/gather/rank3-dim=1
  - op/gelu/exact
  - op/grid_sampler_2d/bilinear-zeros-centres
  - op/grid_sampler_3d/bilinear
  - op/group_norm/no-affine
  - op/hardsigmoid/rank3
  - op/hardswish/rank3
  - op/hardtanh/rank3
  - op/im2col/2x2
  - op/index_put/first-replace
  - op/index_select/input-dim=0
  - op/instance_norm/rank4-affine
  - op/isinf/mixed
  - op/isnan/mixed
  - op/layer_norm/affine
  - op/le/ties
  - op/linear/bias
  - op/log/rank2
  - op/log_softmax/dim-last
  - op/logical_not/bool
  - op/matmul/matrices-input
  - op/max/torch-dim
  - op/maximum/rank0
  - op/mean/dim-none
  - op/min/torch-dim
  - op/minimum/rank0
  - op/mm/odd
  - op/narrow/middle
  - op/ne/ties
  - op/neg/rank1
  - op/pad/reflect-1d
  - op/pad/reflect-2d
  - op/pixel_shuffle/by2
  - op/pixel_unshuffle/by2
  - op/prelu/one-slope
  - op/quantize/per-channel
  - op/quantize/per-channel-output
  - op/quantize/weight-tensor-scale
  - op/rand/bounded
  - op/rand_like/bounded
  - op/randn/bounded
  - op/randn_like/bounded
  - op/reciprocal/in-place
  - op/relu/rank4
  - op/repeat/rank3-times=1x2x1x3
  - op/rms_norm/rank2-weight
  - op/round/rank2
  - op/rsqrt/rank2
  - op/scatter/dim-0
  - op/scatter_add/dim-0
  - op/scatter_reduce/sum
  - op/scatter_value/dim-0
  - op/select/rank3-dim=neg1-index=neg1
  - op/sigmoid/rank2
  - op/sin/rank3
  - op/slice_scatter/middle
  - op/softmax/last-dim
  - op/sort/dim-neg1-ascending
  - op/stack/rank3-dim=1
  - op/stft/plain
  - op/tanh/rank3
  - op/topk/three-largest
  - op/unbind/rank3-dim=0
  - op/upsample_bicubic2d/twice-centres
  - op/upsample_bilinear2d/default-overload
  - op/upsample_bilinear2d/twice-centres
  - op/upsample_nearest2d/default-overload
  - op/upsample_nearest2d/twice-rank4
builders-8a8w:
  - op/linear/hadamard
  - op/max_pool2d/padding-after-conv
  - op/scaled_dot_product_attention/causal
reports:
  - report/*
demo:
  - op/add/same-shape
  - op/conv2d/3x3-padded
  - op/softmax/last-dim
  - op/mean/dim-none
  - op/mean/rank0
  - report/argmax-near-ties
  - report/batch-norm-running-mean
  - report/conv-full-cat
  - report/conv-leaky-relu-fusion
  - report/linear-split-weight
  - report/max-pool-negative-border
  - report/where-two-scalars
known-faults:
  - known-faults/*
