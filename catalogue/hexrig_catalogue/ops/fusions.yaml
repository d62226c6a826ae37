# Whether a pair is expected to fuse follows from the rules in docs/fusion.md.
shared:
  - &image {shape: [1, 32, 12, 12]}
  - &bias {shape: [32], constant: true}
  - &scale {shape: [32], range: [0.5, 2], constant: true}
  - &conv {op: aten.conv2d.default, args: [*image, {shape: [32, 32, 3, 3], range: [-0.2, 0.2], constant: true}, *bias]}
  - &norm {op: aten.batch_norm.default, args: [*conv, *scale, *bias, *bias, *scale, false, 0.1, 0.001, false]}
cases:
  - id: fusion/$layer/$op
    op: $op
    args: [$layer]
    kwargs: $options
    grid:
      layer:
        conv: *conv
        depthwise-conv: {op: aten.conv2d.default, args: [*image, {shape: [32, 1, 3, 3], constant: true}, *bias], kwargs: {groups: 32}}
        linear: {op: aten.linear.default, args: [{shape: [4, 64]}, {shape: [32, 64], range: [-0.5, 0.5], constant: true}, *bias]}
      "op, options":
        relu: [aten.relu.default, {}]
        relu6: [aten.relu6.default, {}]
        clamp: [aten.clamp.default, {min: -1.0, max: 2.0}]
        leaky_relu: [aten.leaky_relu.default, {negative_slope: 0.1}]
        prelu: [aten.prelu.default, {weight: {shape: [32], range: [0.05, 0.5], constant: true}}]
        prelu-one-slope: [aten.prelu.default, {weight: {values: [0.2], constant: true}}]
        hardswish: [aten.hardswish.default, {}]
  - id: fusion/conv/leaky_relu-kernel-$k
    op: aten.leaky_relu.default
    args: [{op: aten.conv2d.default, args: [*image, {shape: [32, 32, $k, $k], constant: true}, *bias]}]
    grid: {k: [1, 7, 8, 9]}
  - {<<: *norm, id: fusion/conv/batch_norm}
  - {id: fusion/conv/batch_norm-relu, op: aten.relu.default, args: [*norm]}
  - {id: fusion/add/relu, op: aten.relu.default, args: [{op: aten.add.Tensor, args: [*image, *image]}]}
