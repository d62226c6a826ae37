shared:
  - &conv {op: aten.conv2d.default, args: [{shape: [1, 4, 9, 11]}, {shape: [8, 4, 3, 3], range: [-0.3, 0.3], constant: true}]}  # gives [1, 8, 7, 9]
  - &image {shape: [1, 8, 13, 11]}
  - &negative {shape: [1, 4, 9, 11], range: [-3, -1]}
  - &volume {shape: [1, 4, 6, 7, 5]}
  - &scale {shape: [8], range: [0.5, 2], constant: true}
  - &bias {shape: [8], constant: true}
cases:
  - id: op/conv2d/kernel-$k-stride-$stride
    op: aten.conv2d.default
    args: [*image, {shape: [8, 8, $k, $k], constant: true}, *bias, [$stride, $stride], [1, 1]]
    grid: {k: [1, 2, 3, 5, 7, 11], stride: [1, 2, 3]}
  - id: op/conv2d/$weight
    op: aten.conv2d.default
    args: [*image, {shape: $weight, constant: true}, $bias]
    kwargs: $options
    grid:
      "weight, options":
        unequal: [[8, 8, 1, 5], {stride: [2, 1], padding: [0, 2]}]
        dilated: [[8, 8, 3, 3], {dilation: [2, 2], padding: [2, 2]}]
        dilated-unequal: [[8, 8, 3, 3], {dilation: [1, 3]}]
        dilated-strided: [[8, 8, 3, 3], {dilation: [2, 2], stride: [2, 2]}]
        groups: [[8, 4, 3, 3], {groups: 2}]
        depthwise: [[8, 1, 3, 3], {groups: 8, padding: [1, 1]}]
        depthwise-strided: [[8, 1, 5, 5], {groups: 8, stride: [2, 2]}]
        depthwise-dilated: [[8, 1, 3, 3], {groups: 8, dilation: [2, 2]}]
        wide-padding: [[8, 8, 3, 3], {padding: [4, 3]}]
      bias: {bias: *bias, no-bias: null}
  - {id: op/conv2d/padding-$mode, op: aten.conv2d.padding, args: [*image, {shape: [8, 8, $k, $k], constant: true}, *bias, [1, 1], $mode], grid: {mode: [same, valid], k: [3, 4]}}
  - id: op/conv2d/$x
    op: aten.conv2d.default
    args: [$x, $weight, null, [1, 1], [1, 1], [1, 1], $groups]
    grid:
      "x, weight, groups":
        depthwise-multiplier: [*image, {shape: [16, 1, 3, 3], constant: true}, 8]
        one-channel: [{shape: [1, 1, 9, 7]}, {shape: [1, 1, 3, 3], constant: true}, 1]
        odd-channels: [{shape: [3, 33, 5, 7]}, {shape: [35, 33, 3, 3], constant: true}, 1]
        unbatched: [{shape: [8, 9, 7]}, {shape: [4, 8, 3, 3], constant: true}, 1]
        negative: [*negative, {shape: [8, 4, 3, 3], constant: true}, 1]
        weight-input: [*image, {shape: [4, 8, 3, 3]}, 1]
        after-conv: [*conv, {shape: [4, 8, 3, 3], constant: true}, 1]
        beyond-calibration: [{shape: [1, 8, 9, 7], range: [-2.2, 2.2], calibration_range: [-2, 2]}, {shape: [4, 8, 3, 3], constant: true}, 1]
  - id: op/$op/$weight
    op: aten.$op.default
    args: [{shape: [2, 8, 19]}, {shape: $weight, constant: true}, *bias]
    kwargs: $options
    grid:
      op: [conv1d, conv_transpose1d]
      "weight, options":
        pointwise: [[8, 8, 1], {}]
        padded: [[8, 8, 3], {padding: [1]}]
        strided: [[8, 8, 4], {stride: [2]}]
        dilated: [[8, 8, 3], {dilation: [2]}]
        depthwise: [[8, 1, 5], {groups: 8}]
  - id: op/conv_transpose2d/$weight
    op: aten.conv_transpose2d.input
    args: [{shape: [1, 8, 5, 7]}, {shape: $weight, constant: true}, *bias]
    kwargs: $options
    grid:
      "weight, options":
        plain: [[8, 8, 3, 3], {}]
        stride-2: [[8, 8, 2, 2], {stride: [2, 2]}]
        padded: [[8, 8, 4, 4], {stride: [2, 2], padding: [1, 1]}]
        output-padding: [[8, 8, 3, 3], {stride: [2, 2], padding: [1, 1], output_padding: [1, 1]}]
        unequal: [[8, 8, 3, 2], {stride: [1, 3]}]
        dilated: [[8, 8, 3, 3], {dilation: [2, 2]}]
        groups: [[8, 4, 3, 3], {groups: 2}]
        depthwise: [[8, 1, 3, 3], {groups: 8, stride: [2, 2]}]
  - id: op/$op/$options
    op: $op
    args: [*volume, {shape: [4, 4, 3, 2, 3], constant: true}, {shape: [4], constant: true}]
    kwargs: $options
    grid:
      op: {conv3d: aten.conv3d.default, conv_transpose3d: aten.conv_transpose3d.input}
      options: {plain: {}, padded: {padding: [1, 0, 1]}, strided: {stride: [2, 1, 2]}, dilated: {dilation: [2, 2, 1]}}
  - id: op/linear/$x
    op: aten.linear.default
    args: [{shape: $x}, {shape: [8, 33], constant: true}, $bias]
    grid:
      x: {rank1: [33], one-row: [1, 33], rank3: [2, 5, 33], rank4: [2, 3, 5, 33], rank5: [2, 2, 3, 2, 33]}
      bias: {bias: *bias, no-bias: null}
  - id: op/linear/$x
    op: aten.linear.default
    args: [$x, $weight]
    grid:
      "x, weight":
        one-output: [{shape: [16, 32]}, {shape: [1, 32], constant: true}]
        deep: [{shape: [2, 2048]}, {shape: [16, 2048], range: [-0.1, 0.1], constant: true}]
        weight-input: [{shape: [4, 32]}, {shape: [16, 32]}]
        after-conv: [*conv, {shape: [5, 9], constant: true}]
  # When it quantizes, the backend turns a product with a Hadamard matrix into an op of its own.
  - id: op/linear/hadamard
    op: aten.linear.default
    args:
      - {shape: [1, 5, 8]}
      - constant: true
        values:
          - [1, 1, 1, 1, 1, 1, 1, 1]
          - [1, -1, 1, -1, 1, -1, 1, -1]
          - [1, 1, -1, -1, 1, 1, -1, -1]
          - [1, -1, -1, 1, 1, -1, -1, 1]
          - [1, 1, 1, 1, -1, -1, -1, -1]
          - [1, -1, 1, -1, -1, 1, -1, 1]
          - [1, 1, -1, -1, -1, -1, 1, 1]
          - [1, -1, -1, 1, -1, 1, 1, -1]
  - id: op/matmul/$a
    op: aten.matmul.default
    args: [{shape: $a}, {shape: $b, constant: $constant}]
    grid:
      "a, b":
        matrices: [[5, 33], [33, 7]]
        vector-first: [[33], [33, 7]]
        vector-second: [[5, 33], [33]]
        rank3-by-rank2: [[2, 5, 33], [33, 7]]
        rank4: [[2, 3, 5, 16], [2, 3, 16, 7]]
        broadcast: [[2, 1, 5, 16], [3, 16, 7]]
        rank5: [[2, 2, 3, 5, 8], [2, 2, 3, 8, 7]]
      constant: {input: false, constant: true}
  - {id: op/matmul/after-conv, op: aten.matmul.default, args: [*conv, {shape: [9, 5]}]}
  - {id: op/mm/odd, op: aten.mm.default, args: [{shape: [5, 33]}, {shape: [33, 7]}]}
  - {id: op/bmm/$a, op: aten.bmm.default, args: [{shape: $a}, {shape: $b}], grid: {"a, b": {odd: [[3, 5, 33], [3, 33, 7]], outer: [[2, 9, 1], [2, 1, 7]]}}}
  - {id: op/addmm/$options, op: aten.addmm.default, args: [*bias, {shape: [5, 33]}, {shape: [33, 8], constant: true}], kwargs: $options, grid: {options: {plain: {}, scaled: {beta: 2.0, alpha: 0.5}}}}
  - {id: op/baddbmm/plain, op: aten.baddbmm.default, args: [{shape: [2, 5, 7]}, {shape: [2, 5, 16]}, {shape: [2, 16, 7]}]}
  - {id: op/einsum/$equation, op: aten.einsum.default, args: [$equation, [{shape: [2, 5, 16]}, {shape: [2, 7, 16]}]], grid: {equation: {scores: "bik,bjk->bij", summed: "bik,bjk->ij"}}}
  - {id: op/cdist/euclidean, op: aten.cdist.default, args: [{shape: [1, 5, 8]}, {shape: [1, 7, 8]}]}
  - id: op/scaled_dot_product_attention/$options
    op: aten.scaled_dot_product_attention.default
    args: [{shape: [1, 2, 7, 16]}, {shape: [1, 2, 7, 16]}, {shape: [1, 2, 7, 16]}]
    kwargs: $options
    grid: {options: {plain: {}, causal: {is_causal: true}, scale: {scale: 0.1}, added-mask: {attn_mask: {shape: [7, 7]}}}}
  - id: op/$op/$options-$x
    op: aten.$op.default
    args: [$x]
    kwargs: $options
    grid:
      op: [max_pool2d, avg_pool2d]
      options:
        default-stride: {kernel_size: [2, 2]}
        padding: {kernel_size: [3, 3], stride: [2, 2], padding: [1, 1]}
        ceil: {kernel_size: [2, 2], stride: [2, 2], ceil_mode: true}
        ceil-padding: {kernel_size: [3, 3], stride: [3, 3], padding: [1, 1], ceil_mode: true}
        unequal: {kernel_size: [3, 2], stride: [1, 2], padding: [1, 0]}
        one-number: {kernel_size: [3], stride: [1]}
      x: {negative: *negative, after-conv: *conv}
  - {id: op/max_pool2d/dilated, op: aten.max_pool2d.default, args: [*negative, [2, 2], [1, 1], [0, 0], [2, 2]]}
  - {id: op/max_pool2d/indices, op: aten.max_pool2d_with_indices.default, args: [{shape: [1, 2, 4, 6]}, [2, 2], [2, 2]]}
  - {id: op/$op/unbatched, op: aten.$op.default, args: [{shape: [4, 8, 6]}, [2, 2], [2, 2]], grid: {op: [max_pool2d, avg_pool2d]}}
  - {id: op/avg_pool2d/exclude-padding-$ceil, op: aten.avg_pool2d.default, args: [*negative, [3, 3], [3, 3], [1, 1], $ceil, false], grid: {ceil: {floor: false, ceil: true}}}
  - {id: op/avg_pool2d/divisor, op: aten.avg_pool2d.default, args: [*negative, [2, 2], [2, 2]], kwargs: {divisor_override: 3}}
  - {id: op/$op/padding-$n, op: aten.$op.default, args: [{shape: [2, 4, 19], range: [-3, -1]}, [3], [2], [$n]], grid: {op: [max_pool1d, avg_pool1d], n: [0, 1]}}
  - id: op/$op/$options
    op: aten.$op.default
    args: [{shape: [1, 4, 6, 7, 5], range: [-3, -1]}, [2, 2, 2], [2, 2, 2]]
    kwargs: $options
    grid: {op: [max_pool3d, avg_pool3d], options: {plain: {}, padding: {padding: [1, 1, 1]}, ceil: {ceil_mode: true}}}
  - id: op/$op/$x
    op: aten.$op.default
    args: [$x, $size]
    grid:
      op: [adaptive_avg_pool2d]
      "x, size": &adaptive
        global: [*image, [1, 1]]
        dividing: [{shape: [1, 4, 8, 12]}, [4, 3]]
        uneven: [*image, [5, 4]]
        larger: [{shape: [1, 4, 3, 3]}, [6, 6]]
        after-conv: [*conv, [1, 3]]
  - {id: op/adaptive_max_pool2d/$x, op: aten.alias.default, args: [{op: aten.adaptive_max_pool2d.default, args: [$x, $size], output: 0}], grid: {"x, size": *adaptive}}
  - {id: op/adaptive_avg_pool1d/size-$n, op: aten.adaptive_avg_pool1d.default, args: [{shape: [2, 4, 12]}, [$n]], grid: {n: [1, 4, 5]}}
  - {id: op/adaptive_avg_pool3d/size-$size, op: aten.adaptive_avg_pool3d.default, args: [{shape: [1, 4, 6, 8, 4]}, $size], grid: {size: [[1, 1, 1], [3, 2, 2], [4, 3, 3]]}}
  - id: op/upsample_$mode/$size
    op: aten.upsample_$mode.vec
    args: [{shape: [1, 3, 5, 7]}, $size, $corners, $factors]
    grid:
      mode: [bilinear2d, bicubic2d]
      "size, factors": &sizes {twice: [null, [2.0, 2.0]], odd: [[10, 13], null], smaller: [[3, 4], null], fraction: [null, [1.5, 1.5]]}
      corners: {centres: false, corners: true}
  - {id: op/upsample_bilinear2d/after-conv, op: aten.upsample_bilinear2d.vec, args: [*conv, null, false, [2.0, 2.0]]}
  - {id: op/upsample_bilinear2d/default-overload, op: aten.upsample_bilinear2d.default, args: [{shape: [1, 3, 5, 7]}, [10, 14], false]}
  - {id: op/upsample_nearest2d/$size-$x, op: aten.upsample_nearest2d.vec, args: [$x, $size, $factors], grid: {"size, factors": *sizes, x: {rank4: {shape: [1, 3, 5, 7]}, after-conv: *conv}}}
  - {id: op/upsample_nearest2d/default-overload, op: aten.upsample_nearest2d.default, args: [{shape: [1, 3, 5, 7]}, [10, 14]]}
  - {id: op/upsample_nearest1d/twice, op: aten.upsample_nearest1d.vec, args: [{shape: [1, 3, 7]}, [14], null]}
  - id: op/grid_sampler_2d/$mode-$padding
    op: aten.grid_sampler_2d.default
    args: [{shape: [1, 3, 5, 7]}, {shape: [1, 4, 6, 2], range: [-1.2, 1.2]}, $mode, $padding, $corners]
    grid: {mode: {bilinear: 0}, padding: {zeros: 0, border: 1, reflection: 2}, corners: {centres: false, corners: true}}
  - {id: op/grid_sampler_3d/bilinear, op: aten.grid_sampler_3d.default, args: [*volume, {shape: [1, 3, 4, 2, 3], range: [-1, 1]}, 0, 0, false]}
  - id: op/batch_norm/$x
    op: aten.batch_norm.default
    args: [$x, $weight, $bias, *bias, *scale, false, 0.1, 0.001, false]
    grid:
      x: {rank2: {shape: [5, 8]}, rank3: {shape: [2, 8, 7]}, rank4: *image, rank5: {shape: [1, 8, 3, 4, 5]}, after-conv: *conv}
      "weight, bias": &affine {affine: [*scale, *bias], no-affine: [null, null]}
  - {id: op/batch_norm/batch-statistics, op: aten.batch_norm.default, args: [{shape: [2, 8, 5, 7]}, *scale, *bias, null, null, true, 0.1, 0.001, false]}
  - {id: op/batch_norm/training, op: aten.batch_norm.default, args: [{shape: [2, 8, 5, 7]}, *scale, *bias, *bias, *scale, true, 0.1, 0.001, false]}
  - id: op/instance_norm/$x
    op: aten.instance_norm.default
    args: [$x, $weight, $bias, null, null, true, 0.1, 1.0e-5, false]
    grid: {x: &normed {rank3: {shape: [2, 8, 19]}, rank4: {shape: [2, 8, 5, 7], range: [0, 4]}, after-conv: *conv}, "weight, bias": *affine}
  - {id: op/group_norm/$x, op: aten.group_norm.default, args: [$x, $groups, *scale, *bias], grid: {x: *normed, groups: [1, 2, 8]}}
  - {id: op/group_norm/no-affine, op: aten.group_norm.default, args: [*image, 2]}
  - id: op/layer_norm/$x
    op: aten.layer_norm.default
    args: [$x, [8], $weight, $bias]
    grid:
      x: &rows {rank1: {shape: [8]}, rank2: {shape: [5, 8]}, rank4: {shape: [2, 3, 5, 8], range: [0, 4]}, rank5: {shape: [2, 2, 3, 2, 8]}}
      "weight, bias": {affine: [*scale, *bias], no-bias: [*scale, null], no-affine: [null, null]}
  - {id: op/rms_norm/$x, op: aten.rms_norm.default, args: [$x, [8], $weight], grid: {x: *rows, weight: {weight: *scale, no-weight: null}}}
  - id: op/$op/$x
    op: aten.$op.default
    args: [$x, $dims, {shape: $dims, range: [0.5, 2], constant: true}]
    kwargs: {eps: $eps}
    grid:
      op: [layer_norm, rms_norm]
      "x, dims, eps": {two-dims: [{shape: [2, 5, 8]}, [5, 8], 1.0e-5], large-eps: [{shape: [5, 8]}, [8], 0.5], after-conv: [*conv, [9], 1.0e-5]}
  - id: op/stft/$options
    op: aten.stft.default
    args: [{shape: [1, 64]}, 16, 8, 16, {shape: [16], range: [0.2, 1], constant: true}]
    kwargs: $options
    grid: {options: {plain: {return_complex: false}, normalized: {normalized: true, return_complex: false}}}
  - {id: op/pdist/euclidean, op: aten.pdist.default, args: [{shape: [5, 8]}]}
