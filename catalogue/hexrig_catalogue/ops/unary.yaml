shared:
  - &conv {op: aten.conv2d.default, args: [{shape: [1, 4, 9, 11]}, {shape: [8, 4, 3, 3], range: [-0.3, 0.3], constant: true}]}  # gives [1, 8, 7, 9]
cases:
  - id: op/$op/$x
    op: aten.$op.default
    args: [$x]
    grid:
      op: [abs, neg, sin, cos, atan, exp, tanh, sigmoid, relu, gelu, elu, hardsigmoid, hardswish, hardtanh]
      x:
        rank0: {values: 0.7}
        rank1: {shape: [67]}
        rank3: {shape: [3, 5, 7], range: [-4, 4]}
        rank5: {shape: [2, 3, 2, 5, 3]}
        rank6: {shape: [2, 2, 3, 2, 2, 3]}
        after-conv: *conv
        beyond-calibration: {shape: [4, 64], range: [-2.2, 2.2], calibration_range: [-2, 2]}
  - id: op/$op/$x
    op: aten.$op.default
    args: [$x]
    grid:
      op: [relu6, silu, leaky_relu, erf, expm1, softplus, mish, selu, celu, sinh, cosh, square, log_sigmoid, exp2]
      x: {rank2: {shape: [5, 33], range: [-3, 3]}, after-conv: *conv}
  - id: op/$op/$x
    op: aten.$op.default
    args: [$x]
    grid:
      op: [log, sqrt, rsqrt, reciprocal, log2, log10, log1p]
      x:
        rank0: {values: 2.5}
        rank2: {shape: [5, 33], range: [0.5, 4]}
        rank5: {shape: [2, 3, 2, 5, 3], range: [0.5, 4]}
        large: {shape: [4, 64], range: [100, 1000]}
  - id: op/$op/$x
    op: aten.$op.default
    args: [$x]
    grid:
      op: [asin, acos, atanh, tan]
      x: {rank1: {shape: [67], range: [-0.9, 0.9]}, rank4: {shape: [1, 3, 5, 7], range: [-0.9, 0.9]}}
  # The step keeps the inputs clear of the jumps, where a wrong element would be excused as a near-tie.
  - id: op/$op/$x
    op: aten.$op.default
    args: [$x]
    grid:
      op: [ceil, floor, round, sign, trunc]
      x:
        rank0: {values: 2.625}
        rank2: {shape: [5, 33], range: [-4.125, 4.125], step: 0.25}
        rank5: {shape: [2, 3, 2, 5, 3], range: [-4.125, 4.125], step: 0.25}
        negative: {shape: [67], range: [-8.125, -1.125], step: 0.25}
  - {id: op/round/halves, op: aten.round.default, args: [{shape: [64], range: [-8.5, 8.5], step: 1}]}
  - {id: op/sign/zeros, op: aten.sign.default, args: [{shape: [64], range: [-2, 2], step: 1}]}
  - {id: op/reciprocal/in-place, op: aten.reciprocal_.default, args: [{op: aten.abs.default, args: [{shape: [5, 33], range: [0.5, 4]}]}]}
  - {id: op/gelu/tanh-$x, op: aten.gelu.default, args: [$x], kwargs: {approximate: tanh}, grid: {x: {rank2: {shape: [4, 64]}, after-conv: *conv}}}
  - {id: op/elu/alpha-$alpha, op: aten.elu.default, args: [{shape: [4, 64]}, $alpha], grid: {alpha: [0.3, 2.0]}}
  - {id: op/elu/scales, op: aten.elu.default, args: [{shape: [4, 64]}, 1.0, 2.0, 0.5]}
  - {id: op/leaky_relu/slope-$slope, op: aten.leaky_relu.default, args: [{shape: [1, 4, 5, 7]}, $slope], grid: {slope: [0.2, 1.5, -0.5]}}
  - {id: op/softplus/beta, op: aten.softplus.default, args: [{shape: [4, 64]}, 2.0, 10.0]}
  - {id: op/threshold/zero, op: aten.threshold.default, args: [{shape: [4, 64], range: [-2.125, 2.125], step: 0.25}, 0.0, -1.0]}
  - {id: op/glu/dim-$dim, op: aten.glu.default, args: [{shape: [2, 6, 8]}, $dim], grid: {dim: [1, -1]}}
  - id: op/hardtanh/$low
    op: aten.hardtanh.default
    args: [{shape: [4, 64], range: [-8, 8]}, $low, $high]
    grid: {"low, high": {relu6: [0, 6], positive: [1, 3], negative: [-5, -2]}}
  - id: op/clamp/$low-$x
    op: aten.clamp.default
    args: [$x, $low, $high]
    grid:
      "low, high": {both: [-0.5, 1.0], min-only: [0.25, null], max-only: [null, 0.5], integers: [-1, 1]}
      x: {rank2: {shape: [4, 64]}, after-conv: *conv}
  - {id: op/clamp/tensors, op: aten.clamp.Tensor, args: [{shape: [4, 64]}, {shape: [64], range: [-1, 0]}, {shape: [64], range: [0, 1]}]}
  - {id: op/$op/scalar, op: aten.$op.default, args: [{shape: [4, 64]}, 0.3], grid: {op: [clamp_min, clamp_max]}}
  - id: op/prelu/$x
    op: aten.prelu.default
    args: [$x, {shape: [$slopes], range: [0.05, 0.9], constant: true}]
    grid:
      "x, slopes":
        one-slope: [{shape: [1, 8, 5, 7]}, 1]
        channels-rank2: [{shape: [5, 8]}, 8]
        channels-rank3: [{shape: [2, 8, 7]}, 8]
        channels-rank4: [{shape: [1, 8, 5, 7]}, 8]
        channels-rank5: [{shape: [1, 8, 3, 5, 4]}, 8]
  - {id: op/isnan/mixed, op: aten.isnan.default, args: [{values: [[1.0, nan, -2.0, 0.0], [nan, 3.0, 0.5, nan]]}]}
  - {id: op/isinf/mixed, op: aten.isinf.default, args: [{values: [[1.0, inf, -2.0, 0.0], [-inf, 3.0, 0.5, inf]]}]}
  - {id: op/$op/finite, op: aten.$op.default, args: [{shape: [4, 16]}], grid: {op: [isnan, isinf]}}
  - {id: op/$op/rank2, op: aten.$op.default, args: [{shape: [5, 33], range: [1.2, 4]}], grid: {op: [asinh, acosh]}}
