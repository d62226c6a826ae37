shared:
  - &conv {op: aten.conv2d.default, args: [{shape: [1, 4, 9, 11]}, {shape: [8, 4, 3, 3], range: [-0.3, 0.3], constant: true}]}  # gives [1, 8, 7, 9]
  - &mask {shape: [4, 16], dtype: bool}
cases:
  - id: op/$op/$a
    op: $op
    args: [$a, $b]
    grid:
      op:
        add: aten.add.Tensor
        sub: aten.sub.Tensor
        mul: aten.mul.Tensor
        div: aten.div.Tensor
        maximum: aten.maximum.default
        minimum: aten.minimum.default
      "a, b":
        rank0: [{values: 1.5}, {values: 0.6}]
        rank0-second: [{shape: [5, 33]}, {values: 0.6}]
        rank1: [{shape: [67]}, {shape: [67], range: [0.5, 2]}]
        rank5: [{shape: [2, 3, 2, 5, 3]}, {shape: [2, 3, 2, 5, 3], range: [0.5, 2]}]
        rank6: [{shape: [2, 2, 3, 2, 2, 3]}, {shape: [2, 2, 3, 2, 2, 3], range: [0.5, 2]}]
        broadcast-both: [{shape: [3, 1, 7]}, {shape: [1, 5, 1], range: [0.5, 2]}]
        broadcast-first: [{shape: [7]}, {shape: [2, 3, 5, 7], range: [0.5, 2]}]
        constant: [{shape: [4, 64]}, {shape: [64], range: [0.5, 2], constant: true}]
        constant-first: [{shape: [64], constant: true}, {shape: [4, 64], range: [0.5, 2]}]
        unequal-ranges: [{shape: [4, 64], range: [-30, 30]}, {shape: [4, 64], range: [0.5, 1]}]
        after-conv-channels: [*conv, {shape: [8, 1, 1], range: [0.5, 2]}]
        after-conv-width: [*conv, {shape: [9], range: [0.5, 2]}]
  - id: op/$op/$overload-overload-with-$b
    op: aten.$op.$overload
    args: [{shape: [4, 64]}, $b]
    grid: {op: [add, sub, mul, div], overload: [Scalar, Tensor], b: [3, -0.7]}
  - {id: op/$op/alpha, op: aten.$op.Tensor, args: [{shape: [4, 64]}, {shape: [4, 64]}], kwargs: {alpha: 2.5}, grid: {op: [add, sub, rsub]}}
  - {id: op/$op/scalar-alpha, op: aten.$op.Scalar, args: [{shape: [4, 64]}, 0.5, 3], grid: {op: [add, sub, rsub]}}
  - {id: op/rsub/scalar, op: aten.rsub.Scalar, args: [{shape: [4, 64]}, 1.0]}
  - id: op/$op/$dtype
    op: aten.$op.Tensor
    args: [{shape: [4, 16], dtype: $dtype, range: [-20, 20]}, {shape: [4, 16], dtype: $dtype, range: [-20, 20]}]
    grid: {op: [add, sub, mul], dtype: [int32, int64]}
  # Odd eighths over whole numbers: no quotient is near a whole number.
  - id: op/$op/$a
    op: $op
    args: [$a, {shape: [4, 16], range: [1, 3], step: 1}]
    grid:
      op: {floor_divide: aten.floor_divide.default, remainder: aten.remainder.Tensor, fmod: aten.fmod.Tensor}
      a: &dividends
        positive: {shape: [4, 16], range: [0.375, 9.375], step: 1}
        signed: {shape: [4, 16], range: [-6.625, 6.375], step: 1}
  - id: op/div/$mode-$a
    op: aten.div.Tensor_mode
    args: [$a, {shape: [4, 16], range: [1, 3], step: 1}]
    kwargs: {rounding_mode: $mode}
    grid: {mode: [floor, trunc], a: *dividends}
  - {id: op/floor_divide/int32, op: aten.floor_divide.default, args: [{shape: [64], dtype: int32, range: [-20, 20]}, {shape: [64], dtype: int32, range: [1, 5]}]}
  - {id: op/pow/exponent-$e, op: aten.pow.Tensor_Scalar, args: [{shape: [4, 64], range: [0.5, 3]}, $e], grid: {e: [2, 3, 0.5, -1, 1.7]}}
  - {id: op/pow/negative-base-$e, op: aten.pow.Tensor_Scalar, args: [{shape: [4, 64], range: [-3, 3]}, $e], grid: {e: [2, 3]}}
  - {id: op/pow/tensors, op: aten.pow.Tensor_Tensor, args: [{shape: [4, 64], range: [0.5, 2]}, {shape: [4, 64], range: [-1, 2]}]}
  - {id: op/pow/scalar-base, op: aten.pow.Scalar, args: [2.0, {shape: [4, 64], range: [-2, 2]}]}
  - {id: op/atan2/right-half, op: aten.atan2.default, args: [{shape: [4, 64]}, {shape: [4, 64], range: [0.5, 2]}]}
  - {id: op/lerp/scalar, op: aten.lerp.Scalar, args: [{shape: [4, 64]}, {shape: [4, 64]}, 0.3]}
  - {id: op/addcmul/value, op: aten.addcmul.default, args: [{shape: [4, 64]}, {shape: [4, 64]}, {shape: [4, 64]}], kwargs: {value: 0.5}}
  - id: op/$op/$a
    op: aten.$op.Tensor
    args: [$a, $b]
    grid:
      op: [eq, ne, ge, gt, le, lt]
      "a, b":
        ties: [{shape: [4, 64], range: [0, 3], step: 1}, {shape: [4, 64], range: [0, 3], step: 1}]
        broadcast: [{shape: [3, 1, 7]}, {shape: [5, 1]}]
        int32: [{shape: [4, 16], dtype: int32, range: [-2, 2]}, {shape: [4, 16], dtype: int32, range: [-2, 2]}]
        after-conv: [*conv, {shape: [9]}]
  # Normal draws are never equal, so only these show a wrong broadcast in eq and ne.
  - id: op/$op/$a-ties
    op: aten.$op.Tensor
    args: [$a, {values: [0.0, 1.0, 2.0, 3.0]}]
    grid:
      op: [eq, ne]
      a:
        broadcast: {shape: [3, 5, 1], range: [0, 3], step: 1}
        after-conv:
          op: aten.conv2d.default
          args: [{shape: [1, 4, 5, 4], range: [0, 3], step: 1}, {shape: [4, 1, 1, 1], values: [1.0, 1.0, 1.0, 1.0], constant: true}]
          kwargs: {groups: 4}
  - {id: op/$op/scalar, op: aten.$op.Scalar, args: [{shape: [4, 64], range: [0, 3], step: 1}, 1.0], grid: {op: [eq, ne, ge, gt, le, lt]}}
  - id: op/$op/$b
    op: $op
    args: [*mask, $b]
    grid:
      op:
        bitwise_and: aten.bitwise_and.Tensor
        bitwise_or: aten.bitwise_or.Tensor
        bitwise_xor: aten.bitwise_xor.Tensor
        logical_and: aten.logical_and.default
        logical_or: aten.logical_or.default
        logical_xor: aten.logical_xor.default
      b: {bool: *mask, broadcast: {shape: [3, 1, 16], dtype: bool}}
  - {id: op/$op/int32, op: aten.$op.Tensor, args: [{shape: [32], dtype: int32}, {shape: [32], dtype: int32}], grid: {op: [bitwise_and, bitwise_or, bitwise_xor]}}
  - {id: op/$op/bool, op: aten.$op.default, args: [*mask], grid: {op: [logical_not, bitwise_not]}}
  - {id: op/logical_not/comparison, op: aten.logical_not.default, args: [{op: aten.gt.Scalar, args: [{shape: [4, 16], range: [-2.5, 2.5], step: 1}, 0]}]}
  - id: op/where/$mask
    op: aten.where.self
    args: [{shape: $mask, dtype: bool}, $a, $b]
    grid:
      "mask, a, b":
        same-shape: [[4, 16], {shape: [4, 16]}, {shape: [4, 16], range: [2, 5]}]
        broadcast-mask: [[16], {shape: [2, 4, 16]}, {shape: [2, 4, 16]}]
        broadcast-values: [[2, 4, 16], {shape: [4, 1]}, {shape: [16]}]
        rank0-other: [[4, 16], {shape: [4, 16]}, {values: 0.5, constant: true}]
        rank5: [[2, 3, 2, 5, 3], {shape: [2, 3, 2, 5, 3]}, {shape: [2, 3, 2, 5, 3]}]
        after-conv: [[7, 9], *conv, {shape: [1, 8, 7, 9]}]
  - {id: op/where/scalar-other, op: aten.where.ScalarOther, args: [*mask, {shape: [4, 16]}, -2.0]}
  - {id: op/where/scalar-self, op: aten.where.ScalarSelf, args: [*mask, 2.0, {shape: [4, 16]}]}
  - {id: op/masked_fill/value-$value, op: aten.masked_fill.Scalar, args: [{shape: [2, 4, 16]}, *mask, $value], grid: {value: [0, -5.0]}}
