# Each suite is a list of ids and globs.
smoke:
  - op/add/same-shape
  - op/mul/same-shape
  - op/conv2d/3x3-padded
  - op/linear/bias
  - op/softmax/last-dim
  - op/mean/dim-none
ops:
  - op/*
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
