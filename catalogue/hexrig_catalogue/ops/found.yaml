# What hunts have found with ExecuTorch 1.6.0 and SDK 2.51.0: one case for each fault that the other files do not show.
# One that reads a value twice is a file in files/found/, since the client of 0.1.0 can't list an op case with a `name`.
cases:
  # Wrong answers.
  - {id: found/any/no-dim, op: aten.any.default, args: [{shape: [2, 2]}]}
  - {id: found/argmax/no-dim-keepdim, op: aten.argmax.default, args: [{values: [[[[3, 9], [1, 4]]]], dtype: int64}, null, true]}
  - {id: found/alias/int64, op: aten.alias_copy.default, args: [{shape: [4], dtype: int64}]}
  - {id: found/threshold/int32, op: aten.threshold.default, args: [{shape: [2, 8], dtype: int32}, 1.9, -7.3]}
  - {id: found/max_pool1d/with-indices, op: aten.max_pool1d_with_indices.default, args: [{shape: [2, 6]}, [3]]}
  - {id: found/embedding/rank4-indices, op: aten.embedding.default, args: [{shape: [10, 2], constant: true}, {shape: [2, 2, 2, 2], dtype: int64}]}
  - {id: found/softplus/beta, op: aten.softplus.default, args: [{shape: [5, 8], range: [-9, 9]}, 6.0]}
  - {id: found/mish/wide-range, op: aten.mish.default, args: [{shape: [4, 8], range: [-17, 17]}]}
  - {id: found/soft_margin_loss/mean, op: aten.soft_margin_loss.default, args: [{shape: [5], range: [-9, 9]}, {shape: [5], range: [-9, 9]}]}
  - {id: found/quantile/tensor, op: aten.quantile.default, args: [{shape: [2, 2], constant: true}, {values: [0.2, 0.7]}, 0]}
  - {id: found/meshgrid/rank0, op: aten.meshgrid.indexing, args: [[{values: 3.0}, {values: -2.0}]], kwargs: {indexing: xy}}
  - {id: found/atan2/int32, op: aten.atan2.default, args: [{values: [3, -5], dtype: int32}, {values: [[2, -7], [-4, 6]], dtype: int32}]}
  - id: found/conv_transpose1d/groups-dilated
    op: aten.conv_transpose1d.default
    args: [{shape: [2, 4]}, {shape: [2, 2, 4], constant: true}, {shape: [4], constant: true}, [3], [1], [2], 2, [4]]
  - id: found/conv1d/after-atleast_3d
    op: aten.conv1d.default
    args: [{op: aten.atleast_3d.default, args: [{shape: [5], range: [-9, 9]}]}, {shape: [2, 5, 1], constant: true}]
  - id: found/square/after-diag_embed
    op: aten.square.default
    args: [{op: aten.diag_embed.default, args: [{values: [-1.5]}, 1]}]
  - id: found/vstack/bool-after-linear
    op: aten.vstack.default
    args: [[{shape: [2, 2], constant: true}, {shape: [2, 2], dtype: bool}, {op: aten.linear.default, args: [{shape: [2, 2]}, {shape: [2, 2], constant: true}]}]]

  # Errors when the program runs.
  - {id: found/linalg_cross/rank2, op: aten.linalg_cross.default, args: [{shape: [2, 3]}, {shape: [2, 3]}]}
  - {id: found/avg_pool2d/int64, op: aten.avg_pool2d.default, args: [{shape: [1, 2, 4, 4], dtype: int64}, [2, 2], [2, 2]]}
  - {id: found/fft_irfft/inner-dim, op: aten.fft_irfft.default, args: [{shape: [2, 2, 2]}, 3, -2]}
  - {id: found/square/bool, op: aten.square.default, args: [{shape: [4, 8], dtype: bool}]}
  - {id: found/nonzero/as-tuple, op: aten.nonzero_numpy.default, args: [{shape: [2, 2]}]}
  - id: found/nll_loss/rank4-weight
    op: aten.nll_loss_nd.default
    args: [{shape: [2, 3, 2, 2]}, {shape: [2, 2, 2], dtype: int64, range: [0, 2]}, {shape: [3], range: [0.5, 2], constant: true}]

  # Exceptions in the backend's Python.
  - {id: found/sum/rank0-dim, op: aten.sum.dim_IntList, args: [{values: 3.0}, [0], true]}
  - {id: found/softmax/rank0-last, op: aten.softmax.int, args: [{values: 3.0}, -1]}
  - {id: found/softmax/rank0-first, op: aten.softmax.int, args: [{values: 3.0}, 0]}
  - {id: found/hardtanh/min-only, op: aten.hardtanh.default, args: [{shape: [4, 8]}, 0.0]}
  - {id: found/cdist/p=1, op: aten.cdist.default, args: [{shape: [4, 3]}, {shape: [5, 3]}, 1.0]}
  - {id: found/pdist/p=6, op: aten.pdist.default, args: [{shape: [4, 3]}, 6.0]}
  - {id: found/linalg_vector_norm/ord=0, op: aten.linalg_vector_norm.default, args: [{shape: [4, 8]}, 0]}
  - {id: found/linalg_matrix_power/inverse, op: aten.linalg_matrix_power.default, args: [{values: [[2.0, 1.0], [1.0, 3.0]]}, -2]}
  - {id: found/max_pool1d/unbatched-padded, op: aten.max_pool1d.default, args: [{shape: [2, 8]}, [3], [2], [1]]}
  - {id: found/max_pool2d/kernel-of-one-size, op: aten.max_pool2d.default, args: [{shape: [1, 2, 4, 8]}, [3], [1, 2], [1, 0]]}
  - {id: found/max_pool3d/unbatched, op: aten.max_pool3d.default, args: [{shape: [2, 4, 4, 4]}, [2, 2, 2], [2, 2, 2]]}
  - {id: found/avg_pool3d/default-stride, op: aten.avg_pool3d.default, args: [{shape: [1, 2, 4, 4, 4]}, [2, 2, 2]]}
  - {id: found/pixel_unshuffle/rank5, op: aten.pixel_unshuffle.default, args: [{shape: [2, 2, 2, 6, 9]}, 3]}
  - {id: found/min/int64-dim, op: aten.min.dim, args: [{values: 4, dtype: int64}, -1, true]}
  - {id: found/index/rank0-index, op: aten.index.Tensor, args: [{shape: [2, 5]}, [{values: 1, dtype: int64}]]}
  - {id: found/index_select/rank0-index, op: aten.index_select.default, args: [{shape: [5, 5]}, -1, {values: 1, dtype: int64}]}
  - {id: found/sinh/bool, op: aten.sinh.default, args: [{shape: [4, 8], dtype: bool}]}
  - {id: found/pow/bool, op: aten.pow.Tensor_Scalar, args: [{shape: [4, 8], dtype: bool}, 3]}
  - {id: found/remainder/bool, op: aten.remainder.Tensor, args: [{shape: [4, 8], dtype: bool}, {shape: [8], range: [2, 3]}]}
  - {id: found/select_scatter/int32-source, op: aten.select_scatter.default, args: [{shape: [5, 5, 5]}, {shape: [5, 5], dtype: int32}, 1, 2]}
  - {id: found/diagonal/int64, op: aten.diagonal.default, args: [{shape: [5, 5, 5], dtype: int64}, 2, -1, 1]}
  - {id: found/scaled_dot_product_attention/rank3, op: aten.scaled_dot_product_attention.default, args: [{shape: [2, 3, 4]}, {shape: [2, 2, 4]}, {shape: [2, 2, 4]}]}
  - {id: found/conv2d/unbatched-one-stride, op: aten.conv2d.default, args: [{shape: [4, 8, 8]}, {shape: [2, 2, 2, 2], constant: true}, null, [3], [2, 1], [4, 4], 2]}
  - id: found/conv_transpose3d/dilated-output-padding
    op: aten.conv_transpose3d.input
    args: [{shape: [1, 1, 2, 2, 2]}, {shape: [1, 1, 2, 2, 1], constant: true}, null, [1, 1, 1], [1, 1, 1], [1, 1, 1], 1, [2, 3, 2]]
  - id: found/batch_norm/no-affine-after-linear
    op: aten.batch_norm.default
    args:
      - {op: aten.linear.default, args: [{shape: [4, 8]}, {shape: [8, 8], constant: true}]}
      - null
      - null
      - {shape: [8], constant: true}
      - {shape: [8], range: [0.5, 2], constant: true}
      - false
      - 0.1
      - 0.001
      - false

  # Errors and crashes in QNN's compiler.
  - {id: found/rms_norm/one-element, op: aten.rms_norm.default, args: [{values: [2.0]}, [1]]}
  - {id: found/rsqrt/int64-rank5, op: aten.rsqrt.default, args: [{shape: [1, 1, 2, 2, 2], dtype: int64, range: [1, 9]}]}
  - {id: found/slice/int32-step, op: aten.slice.Tensor, args: [{shape: [2, 2, 2], dtype: int32}, 0, null, null, 2]}
  - {id: found/stack/int64-rank4, op: aten.stack.default, args: [[{shape: [1, 2, 1, 2], dtype: int64}, {shape: [1, 2, 1, 2], dtype: int64}]]}
  - {id: found/tensordot/broadcast, op: aten.tensordot.default, args: [{shape: [1, 1], constant: true}, {shape: [2, 1, 2]}, [0, 1], [2, 0]]}
  - {id: found/native_layer_norm/statistics, op: aten.native_layer_norm.default, args: [{shape: [1, 2]}, [2], {shape: [2], constant: true}, null, 1.0e-5]}
  - {id: found/native_group_norm/statistics, op: aten.native_group_norm.default, args: [{shape: [5, 5, 5]}, {shape: [5], constant: true}, {shape: [5], constant: true}, 5, 5, 5, 1, 1.0e-5]}
  - {id: found/native_group_norm/weight-only, op: aten.native_group_norm.default, args: [{shape: [1, 3]}, {shape: [3], constant: true}, null, 1, 3, 1, 1, 1.0e-5]}
  - id: found/view/int32-rank5
    op: aten.view_copy.default
    args: [{op: aten.mul.Tensor, args: [{shape: [2, 2, 2, 2, 2], dtype: int32}, {shape: [2, 2, 2, 2, 2], dtype: int32}]}, [2, -1]]
  - id: found/amin/after-max_pool3d
    op: aten.amin.default
    args: [{op: aten.max_pool3d.default, args: [{shape: [1, 2, 2, 2, 2]}, [2, 2, 2], [2, 2, 2]]}, [1, -2], true]
  - id: found/prelu/after-unbatched-conv
    op: aten.prelu.default
    args: [{op: aten.conv2d.default, args: [{shape: [2, 2, 2]}, {shape: [2, 2, 2, 2], constant: true}, {shape: [2], constant: true}]}, {values: [0.25], constant: true}]
  - id: found/add/after-index_fill-rank0
    op: aten.add.Tensor
    args: [{op: aten.index_fill.int_Tensor, args: [{values: 1.0}, 0, {values: [0], dtype: int64}, {values: 4.0}]}, {values: 2.0}]
  - {id: found/isreal/after-hardsigmoid-rank0, op: aten.isreal.default, args: [{op: aten.hardsigmoid.default, args: [{values: 1.0}]}]}
