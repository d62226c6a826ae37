# The cases of the smoke and demo suites. docs/cases.md has the form.
cases:
  - {id: op/add/same-shape, op: aten.add.Tensor, args: [{shape: [4, 64]}, {shape: [4, 64]}], expect: {checks: [integer_reference]}}
  - {id: op/add/broadcast, op: aten.add.Tensor, args: [{shape: [2, 8, 16]}, {shape: [16], range: [2, 5]}], expect: {checks: [integer_reference]}}
  - {id: op/mul/same-shape, op: aten.mul.Tensor, args: [{shape: [4, 64]}, {shape: [4, 64]}], expect: {checks: [integer_reference]}}
  - {id: op/mul/scalar, op: aten.mul.Scalar, args: [{shape: [4, 64]}, 0.3]}
  - {id: op/div/positive-divisor, op: aten.div.Tensor, args: [{shape: [4, 64]}, {shape: [4, 64], range: [1, 3]}]}
  - {id: op/gt/tensors, op: aten.gt.Tensor, args: [{shape: [128, 256]}, {shape: [128, 256]}]}
  - {id: op/relu/rank4, op: aten.relu.default, args: [{shape: [1, 8, 7, 9]}]}
  - {id: op/gelu/exact, op: aten.gelu.default, args: [{shape: [4, 64]}]}
  - {id: op/sigmoid/rank2, op: aten.sigmoid.default, args: [{shape: [4, 64], range: [-6, 6]}]}
  - {id: op/softmax/last-dim, op: aten.softmax.int, args: [{shape: [2, 4, 16]}, -1]}
  - {id: op/mean/dim-none, op: aten.mean.dim, args: [{shape: [2, 3, 4], range: [0, 2]}, null]}
  - {id: op/mean/dim-0, op: aten.mean.dim, args: [{shape: [4, 3, 8]}, [0]]}
  - {id: op/mean/dim-0-keepdim, op: aten.mean.dim, args: [{shape: [4, 3, 8]}, [0], true]}
  - {id: op/mean/no-dim, op: aten.mean.default, args: [{shape: [2, 3, 4], range: [0, 2]}]}
  - {id: op/mean/rank0, op: aten.mean.dim, args: [{values: 3.0}, null]}
  - {id: op/argmax/channels, op: aten.argmax.default, args: [{shape: [1, 21, 16, 16]}, 1]}
  - {id: op/permute/rank4, op: aten.permute.default, args: [{shape: [2, 3, 4, 5]}, [0, 2, 3, 1]]}
  - {id: op/cat/two-ranges, op: aten.cat.default, args: [[{shape: [2, 8]}, {shape: [2, 5], range: [0, 4]}], 1]}
  - {id: op/bmm/small, op: aten.bmm.default, args: [{shape: [2, 16, 32]}, {shape: [2, 32, 16]}]}
  - id: op/linear/bias
    op: aten.linear.default
    args: [{shape: [4, 32]}, {shape: [16, 32], constant: true}, {shape: [16], constant: true}]
  - id: op/conv2d/3x3-padded
    op: aten.conv2d.default
    args: [{shape: [1, 8, 9, 7]}, {shape: [16, 8, 3, 3], constant: true}, {shape: [16], constant: true}, [1, 1], [1, 1]]
  - {id: op/avg_pool2d/padded, op: aten.avg_pool2d.default, args: [{shape: [1, 4, 9, 9]}, [3, 3], [2, 2], [1, 1]]}
  - {id: op/max_pool2d/2x2, op: aten.max_pool2d.default, args: [{shape: [1, 4, 8, 8]}, [2, 2], [2, 2]]}
  - id: op/layer_norm/affine
    op: aten.layer_norm.default
    args: [{shape: [1, 8, 32]}, [32], {shape: [32], range: [0.5, 2], constant: true}, {shape: [32], constant: true}]
