shared:
  - &conv {op: aten.conv2d.default, args: [{shape: [1, 4, 9, 11]}, {shape: [8, 4, 3, 3], range: [-0.3, 0.3], constant: true}]}  # gives [1, 8, 7, 9]
  - &x {shape: [3, 5, 7]}
  - &rank5 {shape: [2, 3, 2, 5, 3]}
  - &rank6 {shape: [2, 2, 3, 2, 2, 3]}
cases:
  - id: op/permute/$x
    op: aten.permute.default
    args: [$x, $dims]
    grid:
      "x, dims":
        rank2: [{shape: [5, 33]}, [1, 0]]
        negative: [*x, [-1, 0, -2]]
        identity: [*x, [0, 1, 2]]
        rank5: [*rank5, [4, 2, 0, 3, 1]]
        rank6: [*rank6, [0, 1, 3, 2, 4, 5]]
        after-conv-to-nhwc: [*conv, [0, 2, 3, 1]]
        after-conv-swap: [*conv, [0, 1, 3, 2]]
  - {id: op/transpose/$x, op: aten.transpose.int, args: [$x, 1, -1], grid: {x: &both {rank3: *x, after-conv: *conv}}}
  - id: op/$op/$x
    op: aten.$op.default
    args: [$x, $shape]
    grid:
      op: [view, reshape]
      "x, shape":
        flat: [*x, [-1]]
        to-rank0: [{shape: [1]}, []]
        to-rank5: [{shape: [12, 15]}, [2, 3, 2, 5, 3]]
        to-rank6: [{shape: [12, 12]}, [2, 2, 3, 2, 2, 3]]
        after-conv: [*conv, [1, 8, 63]]
  - {id: op/flatten/$x, op: aten.flatten.using_ints, args: [$x, 1], grid: {x: *both}}
  - {id: op/unflatten/last, op: aten.unflatten.int, args: [{shape: [4, 12]}, -1, [3, 4]]}
  - {id: op/squeeze/all, op: aten.squeeze.default, args: [{shape: [1, 5, 1, 7]}]}
  - {id: op/squeeze/dim-$dim, op: aten.squeeze.dim, args: [{shape: [1, 5, 1, 7]}, $dim], grid: {dim: [0, 1, -2]}}
  - {id: op/squeeze/dims-$x, op: aten.squeeze.dims, args: [$x, [0, 2]], grid: {x: {rank4: {shape: [1, 5, 1, 7]}, after-conv: *conv}}}
  - {id: op/unsqueeze/$x, op: aten.unsqueeze.default, args: [$x, $dim], grid: {x: {rank0: {values: 1.5}, rank3: *x, after-conv: *conv}, dim: [0, -1]}}
  - id: op/expand/$x
    op: aten.expand.default
    args: [$x, $shape]
    grid:
      "x, shape":
        middle: [{shape: [3, 1, 7]}, [3, 5, 7]]
        minus-one: [{shape: [3, 1]}, [-1, 9]]
        new-dims: [{shape: [7]}, [2, 3, 7]]
        rank0: [{values: 1.5}, [3, 4]]
        rank5: [{shape: [1, 2, 1, 5, 3]}, [1, 2, 4, 5, 3]]
        after-conv: [*conv, [2, 8, 7, 9]]
  - {id: op/repeat/$x, op: aten.repeat.default, args: [$x, $times], grid: {x: *both, times: [[1, 2, 1, 3], [2, 1, 1, 1]]}}
  - {id: op/repeat_interleave/dim-$dim, op: aten.repeat_interleave.self_int, args: [*x, 2, $dim], grid: {dim: [0, -1]}}
  - {id: op/$op/$x, op: aten.$op.default, args: [[$x, $x], $dim], grid: {op: [cat, stack], x: *both, dim: [0, 1, -1]}}
  - id: op/cat/$parts
    op: aten.cat.default
    args: [$parts, -1]
    grid:
      parts:
        one: [*x]
        three-unequal: [{shape: [2, 1]}, {shape: [2, 7]}, {shape: [2, 4], range: [-9, 9]}]
        constant: [{shape: [2, 8]}, {shape: [2, 3], range: [3, 5], constant: true}]
        empty-part: [{shape: [2, 8]}, {shape: [2, 0]}]
        rank5: [*rank5, *rank5]
  - {id: op/split/size-$x, op: aten.split.Tensor, args: [$x, 2, $dim], grid: {x: *both, dim: [1, -1]}}
  - {id: op/split_with_sizes/$op-$x, op: $op, args: [$x, [1, 4, 2], 2], grid: {op: {view: aten.split_with_sizes.default, copy: aten.split_with_sizes_copy.default}, x: *both}}
  - {id: op/chunk/$x, op: aten.chunk.default, args: [$x, 3, 1], grid: {x: *both}}
  - {id: op/unbind/$x, op: aten.unbind.int, args: [$x, $dim], grid: {x: *both, dim: [0, -2]}}
  - id: op/slice/$start-$x
    op: aten.slice.Tensor
    args: [$x, $dim, $start, $end, $step]
    grid:
      "start, end, step, dim":
        middle: [1, 4, 1, 1]
        negative: [-4, -1, 1, -1]
        open: [null, null, 2, -1]
        past-the-end: [2, 1000, 3, 2]
        before-the-start: [-1000, 3, 1, 1]
      x: *both
  - {id: op/narrow/middle, op: aten.narrow.default, args: [*x, 1, 1, 3]}
  - {id: op/select/$x, op: aten.select.int, args: [$x, $dim, $index], grid: {x: *both, dim: [1, -1], index: [2, -1]}}
  - {id: op/select/to-rank0, op: aten.select.int, args: [{shape: [7]}, 0, 3]}
  - {id: op/flip/$x, op: aten.flip.default, args: [$x, $dims], grid: {x: *both, dims: [[1], [-1], [1, 2]]}}
  - {id: op/roll/$x, op: aten.roll.default, args: [$x, [$shift], [-1]], grid: {x: *both, shift: [2, -3]}}
  - {id: op/$op/diagonal-$n, op: aten.$op.default, args: [{shape: [6, 7]}, $n], grid: {op: [triu, tril], n: [0, 1]}}
  - {id: op/diagonal/main, op: aten.diagonal.default, args: [{shape: [6, 7]}]}
  - {id: op/unfold/windows, op: aten.unfold.default, args: [{shape: [2, 12]}, 1, 4, 2]}
  - {id: op/im2col/2x2, op: aten.im2col.default, args: [{shape: [1, 3, 6, 8]}, [2, 2], [1, 1], [0, 0], [2, 2]]}
  - {id: op/col2im/2x2, op: aten.col2im.default, args: [{shape: [1, 12, 12]}, [6, 8], [2, 2], [1, 1], [0, 0], [2, 2]]}
  - id: op/pad/constant-$pad-$x
    op: aten.constant_pad_nd.default
    args: [$x, $pad, $value]
    grid:
      "pad, value": {zero: [[1, 2], 0], value: [[1, 0, 2, 1], 1.5], far-value: [[1, 1], -9.0], channels: [[0, 0, 0, 0, 1, 2], 0], crop: [[-1, 2], 0]}
      x: {negative: {shape: [1, 3, 5, 7], range: [-3, -1]}, after-conv: *conv}
  - id: op/pad/$mode-$x
    op: aten.pad.default
    args: [$x, $pad, $mode]
    grid:
      mode: [reflect, replicate, circular]
      "x, pad": {1d: [*x, [2, 1]], 2d: [{shape: [1, 3, 5, 7]}, [1, 2, 3, 0]], 3d: [{shape: [1, 2, 4, 5, 3]}, [1, 1, 2, 0, 0, 1]], after-conv: [*conv, [1, 1, 2, 2]]}
  - {id: op/pixel_shuffle/$x, op: aten.pixel_shuffle.default, args: [$x, $n], grid: {"x, n": {by2: [{shape: [1, 8, 3, 5]}, 2], by3: [{shape: [2, 18, 3, 4]}, 3], after-conv: [*conv, 2]}}}
  - id: op/pixel_unshuffle/$x
    op: aten.pixel_unshuffle.default
    args: [$x, $n]
    grid: {"x, n": {by2: [{shape: [1, 3, 6, 8]}, 2], by3: [{shape: [2, 2, 6, 9]}, 3], after-conv: [{op: aten.constant_pad_nd.default, args: [*conv, [1, 0, 1, 0]]}, 2]}}
  - {id: op/channel_shuffle/$x, op: aten.channel_shuffle.default, args: [$x, $groups], grid: {x: {rank4: {shape: [1, 8, 3, 5]}, after-conv: *conv}, groups: [2, 4]}}
  - id: op/index_select/$index
    op: aten.index_select.default
    args: [*x, $dim, $index]
    grid:
      index: &indices
        input: {shape: [4], dtype: int64, range: [0, 2]}
        constant: {values: [2, 0, 2], dtype: int64, constant: true}
        int32: {shape: [4], dtype: int32, range: [0, 2]}
      dim: [0, -1]
  - {id: op/index_select/after-conv, op: aten.index_select.default, args: [*conv, 1, {values: [7, 0, 3], dtype: int64, constant: true}]}
  - {id: op/index/first-$index, op: aten.index.Tensor, args: [*x, [$index]], grid: {index: *indices}}
  - {id: op/index/second-$index, op: aten.index.Tensor, args: [*x, [null, $index]], grid: {index: *indices}}
  - {id: op/index/negative, op: aten.index.Tensor, args: [*x, [{values: [-1, 0], dtype: int64}]]}
  - {id: op/index/two, op: aten.index.Tensor, args: [*x, [{values: [2, 0], dtype: int64}, {values: [1, 4], dtype: int64}]]}
  - {id: op/gather/$x, op: aten.gather.default, args: [$x, $dim, {shape: $shape, dtype: int64, range: [0, 4]}], grid: {"x, shape": {rank3: [*x, [3, 5, 7]], smaller: [*x, [2, 3, 4]], after-conv: [*conv, [1, 8, 7, 9]]}, dim: [1, -1]}}
  - id: op/embedding/$shape
    op: aten.embedding.default
    args: [{shape: [50, 24], constant: true}, {shape: $shape, dtype: $dtype, range: [0, 49]}]
    grid: {shape: {rank1: [9], rank2: [2, 9], rank3: [2, 3, 5]}, dtype: {int64: int64, int32: int32}}
  - {id: op/embedding/padding-idx, op: aten.embedding.default, args: [{shape: [5, 24], constant: true}, {shape: [9], dtype: int64, range: [0, 4]}, 2]}
  - {id: op/index_put/first-$accumulate, op: aten.index_put.default, args: [*x, [{values: [2, 0], dtype: int64}], {shape: [2, 5, 7]}, $accumulate], grid: {accumulate: {replace: false, accumulate: true}}}
  - {id: op/index_put/second, op: aten.index_put.default, args: [*x, [null, {values: [3], dtype: int64}], {shape: [3, 1, 7], range: [-6, 6]}]}
  - {id: op/index_put/broadcast, op: aten.index_put.default, args: [*x, [{values: [1], dtype: int64}], {shape: [7]}]}
  - {id: op/$op/middle, op: aten.$op.default, args: [*x, 1, {values: [4, 1], dtype: int64}, {shape: [3, 2, 7]}], grid: {op: [index_copy, index_add]}}
  - id: op/$op/dim-$dim
    op: $op
    args: [{shape: [3, 5]}, $dim, {values: [[2, 0, 1], [1, 2, 0]], dtype: int64}, $source]
    grid:
      "op, source": {scatter: [aten.scatter.src, {shape: [2, 3]}], scatter_value: [aten.scatter.value, 0.5], scatter_add: [aten.scatter_add.default, {shape: [2, 3]}]}
      dim: [0, -1]
  - id: op/scatter_reduce/$reduce
    op: aten.scatter_reduce.two
    args: [{shape: [3, 5]}, 0, {values: [[2, 0, 1], [2, 1, 0]], dtype: int64}, {shape: [2, 3]}, $reduce]
    grid: {reduce: [sum, prod, amax]}
  - {id: op/slice_scatter/$dim, op: aten.slice_scatter.default, args: [*x, {shape: $shape}, $dim, 1, 5, $step], grid: {"dim, shape, step": {middle: [1, [3, 4, 7], 1], last: [-1, [3, 5, 4], 1], step: [2, [3, 5, 2], 2]}}}
  - {id: op/select_scatter/middle, op: aten.select_scatter.default, args: [*x, {shape: [3, 7]}, 1, 2]}
  - {id: op/copy/$shape, op: aten.copy.default, args: [*x, {shape: $shape}], grid: {shape: {same-shape: [3, 5, 7], broadcast: [7]}}}
  - {id: op/$op/then-relu, op: aten.relu.default, args: [{op: aten.$op.default, args: [*x]}], grid: {op: [clone, alias, contiguous]}}
  - id: op/to/$x
    op: aten._to_copy.default
    args: [$x]
    kwargs: {dtype: $to}
    grid:
      "x, to":
        int32-to-float: [{shape: [4, 16], dtype: int32, range: [-20, 20]}, float32]
        int64-to-float: [{shape: [4, 16], dtype: int64, range: [-20, 20]}, float32]
        bool-to-float: [{shape: [4, 16], dtype: bool}, float32]
        bool-to-int32: [{shape: [4, 16], dtype: bool}, int32]
        int64-to-int32: [{shape: [4, 16], dtype: int64, range: [-20, 20]}, int32]
        float-to-int32: [{shape: [4, 16], range: [-8.25, 8.25], step: 0.5}, int32]
        float-to-bool: [{shape: [4, 16], range: [0, 2], step: 1}, bool]
  # As in `x * mask[..., None].float()`. Unlike `_to_copy`, this spelling has its result quantized.
  - id: op/to/$mask-times
    op: aten.mul.Tensor
    args: [{shape: [1, 16, 8]}, {op: aten.to.dtype, args: [$mask], kwargs: {dtype: float32}}]
    grid:
      mask:
        int64-mask: &mask {shape: [1, 16, 1], dtype: int64, range: [0, 1]}
        int32-mask: {shape: [1, 16, 1], dtype: int32, range: [0, 1]}
        bool-mask: {shape: [1, 16, 1], dtype: bool}
        unsqueezed-mask: {op: aten.unsqueeze.default, args: [{shape: [1, 16], dtype: int64, range: [0, 1]}, 2]}
        expanded-mask: {op: aten.expand.default, args: [*mask, [1, 16, 8]]}
        summed-mask: {op: aten.add.Tensor, args: [*mask, *mask]}
  - {id: op/to/int32-to-quantized, op: aten.to.dtype, args: [{shape: [4, 16], dtype: int32, range: [-20, 20]}], kwargs: {dtype: float32}}
  # An op that makes a tensor from nothing is added to an input: a program needs one.
  - id: op/$made/added
    op: aten.add.Tensor
    args: [*x, $made]
    grid:
      made:
        arange: {op: aten.arange.start_step, args: [0, 7, 1], kwargs: {dtype: float32}}
        arange_fractions: {op: aten.arange.start_step, args: [2.0, -1.5, -0.5]}
        full: {op: aten.full.default, args: [[5, 7], 1.5]}
        full_like: {op: aten.full_like.default, args: [*x, -2.5]}
        ones: {op: aten.ones.default, args: [[7]]}
        zeros_like: {op: aten.zeros_like.default, args: [*x]}
        scalar_tensor: {op: aten.scalar_tensor.default, args: [1.5]}
  # Two random generators never agree, so these compare only what must hold of any draw.
  - id: op/$drawn/bounded
    op: aten.lt.Tensor
    args: [$drawn, {shape: [3, 5, 7], range: [8, 9]}]
    grid:
      drawn:
        rand: {op: aten.rand.default, args: [[3, 5, 7]]}
        rand_like: {op: aten.rand_like.default, args: [*x]}
        randn: {op: aten.randn.default, args: [[3, 5, 7]]}
        randn_like: {op: aten.randn_like.default, args: [*x]}
  - {id: op/as_strided/overlapping, op: aten.as_strided.default, args: [{shape: [4, 6]}, [3, 4], [5, 2], 1]}
  - {id: op/fill/added, op: aten.add.Tensor, args: [*x, {op: aten.fill.Scalar, args: [*x, 1.5]}]}
