shared:
  - &conv {op: aten.conv2d.default, args: [{shape: [1, 4, 9, 11]}, {shape: [8, 4, 3, 3], range: [-0.3, 0.3], constant: true}]}  # gives [1, 8, 7, 9]
  - &x {shape: [3, 5, 7], range: [-1, 2]}
cases:
  - id: op/$op/$x
    op: $op
    args: [$x, $dims, $keepdim]
    grid:
      op: {sum: aten.sum.dim_IntList, mean: aten.mean.dim, amax: aten.amax.default, amin: aten.amin.default}
      "x, dims":
        rank1: [{shape: [67], range: [-1, 2]}, [0]]
        last: [*x, [-1]]
        apart: [*x, [0, 2]]
        empty-dims: [*x, []]
        rank5: [{shape: [2, 3, 2, 5, 3]}, [1, -2]]
        rank6: [{shape: [2, 2, 3, 2, 2, 3]}, [2]]
        after-conv-channels: [*conv, [1]]
        after-conv-spatial: [*conv, [-2, -1]]
      keepdim: {drop: false, keepdim: true}
  - {id: op/sum/dim-none-$keepdim, op: aten.sum.dim_IntList, args: [*x, null, $keepdim], grid: {keepdim: {drop: false, keepdim: true}}}
  - {id: op/mean/dim-none-keepdim, op: aten.mean.dim, args: [*x, null, true]}
  - {id: op/$op/no-dim, op: aten.$op.default, args: [*x], grid: {op: [sum, max, min, amax, amin, argmax, argmin]}}
  - {id: op/sum/rank0, op: aten.sum.dim_IntList, args: [{values: 3.0}, null]}
  - {id: op/sum/int32, op: aten.sum.dim_IntList, args: [{shape: [4, 16], dtype: int32}, [1]]}
  - {id: op/$op/long, op: $op, args: [{shape: [4, 4099], range: [0, 1]}, [1]], grid: {op: {sum: aten.sum.dim_IntList, mean: aten.mean.dim}}}
  - id: op/$op/dim-$x
    op: $op
    args: [$x, $dim, $keepdim]
    grid:
      op: {argmax: aten.argmax.default, argmin: aten.argmin.default, max: aten.max.dim, min: aten.min.dim}
      "x, dim": {first: [*x, 0], last: [*x, -1], rank1: [{shape: [67]}, 0], after-conv: [*conv, 1]}
      keepdim: {drop: false, keepdim: true}
  - {id: op/$op/dim-values-only, op: aten.neg.default, args: [{op: aten.$op.dim, args: [*x, -1], output: 0}], grid: {op: [max, min]}}
  - id: op/$op/dim-$x
    op: $op
    args: [$x, $dim]
    grid:
      op: {softmax: aten.softmax.int, log_softmax: aten.log_softmax.int, cumsum: aten.cumsum.default}
      "x, dim":
        rank1: [{shape: [19]}, 0]
        first: [*x, 0]
        middle: [*x, -2]
        last: [*x, 2]
        rank5: [{shape: [2, 3, 2, 5, 3]}, -1]
        after-conv-channels: [*conv, 1]
        after-conv-width: [*conv, -1]
        wide-range: [{shape: [4, 16], range: [-20, 20]}, -1]
  - {id: op/softmax/safe, op: aten._safe_softmax.default, args: [*x, -1]}
  - {id: op/cumsum/int32, op: aten.cumsum.default, args: [{shape: [4, 16], dtype: int32}, 1]}
  - id: op/topk/$x
    op: aten.topk.default
    args: [$x, $k, $dim, $largest]
    grid:
      "x, k, dim": {one: [*x, 1, -1], three: [*x, 3, -1], all: [*x, 7, 2], middle: [*x, 2, 1], after-conv: [*conv, 3, -1]}
      largest: {largest: true, smallest: false}
  - id: op/sort/dim-$dim
    op: aten.sort.default
    args: [*x, $dim, $descending]
    grid: {dim: [-1, 1], descending: {ascending: false, descending: true}}
  - {id: op/$op/correction-$n, op: aten.$op.correction, args: [*x, [-1]], kwargs: {correction: $n}, grid: {op: [var, std], n: [0, 1]}}
  - {id: op/linalg_vector_norm/order-$n, op: aten.linalg_vector_norm.default, args: [*x, $n, [-1]], grid: {n: [1, 2, 3]}}
  - {id: op/logsumexp/last, op: aten.logsumexp.default, args: [*x, [-1]]}
  - {id: op/prod/last, op: aten.prod.dim_int, args: [{shape: [8, 4], range: [0.5, 1.5]}, -1]}
  - {id: op/$op/last, op: aten.$op.dim, args: [{shape: [16, 3], dtype: bool}, -1], grid: {op: [any, all]}}
