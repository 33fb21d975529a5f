// The legacy ops that differ from ours only in names.

#include "passes/legacy/legacy_op.h"

namespace pirogue {
namespace {

struct Rename {
  std::string_view legacy;
  std::string_view name;
  // The slots, in the order of our operands and results. "Bias?" may be absent, and "X*" holds a list.
  std::string_view inputs = "X";
  std::string_view outputs = "Out";
  // Attributes of one name in both are carried over. The others are written "ours=sources", as Call::take
  // reads them.
  std::string_view attrs = {};
};

// From X to Out, under the same name.
constexpr std::string_view kUnchanged =
    "abs acos acosh angle as_complex as_real asin asinh atan atanh bernoulli bitwise_not ceil celu "
    "channel_shuffle cholesky clip_by_norm conj cos cosh cumprod cumsum digamma eigvals elu erf erfinv exp "
    "expm1 exponential fft_c2c fft_c2r fft_r2c floor frame gelu gumbel_softmax im2sequence imag is_empty "
    "l1_norm lgamma log log10 log1p log2 log_softmax logcumsumexp logical_not logit logsigmoid matrix_power "
    "maxout multinomial overlap_add p_norm pad pixel_shuffle pixel_unshuffle poisson real reciprocal relu "
    "renorm round rsqrt selu sequence_erase sequence_reshape sequence_softmax shard_index sigmoid sign silu "
    "sin sinh softmax softplus softsign sqrt square stanh tan tanh tanh_shrink temporal_shift "
    "thresholded_relu trunc";

constexpr std::string_view kResizing = "out_size=OutSize size_tensor=SizeTensor scale=Scale|scale";

constexpr Rename kRenames[] = {
    // Elementwise
    {"atan2", "atan2", "X1 X2"},
    {"brelu", "hardtanh"},
    {"complex", "complex", "X Y"},
    {"i0", "i0", "x", "out"},
    {"i0e", "i0e", "x", "out"},
    {"i1", "i1", "x", "out"},
    {"i1e", "i1e", "x", "out"},
    {"nextafter", "nextafter", "x y", "out"},
    {"polygamma", "polygamma", "x", "out"},
    {"cast", "cast", "X", "Out", "dtype=out_dtype"},
    {"clip", "clip", "X", "Out", "min=Min|min max=Max|max"},
    {"elementwise_heaviside", "heaviside", "X Y"},
    {"equal_all", "equal_all", "X Y"},
    {"hard_shrink", "hardshrink"},
    {"hard_sigmoid", "hardsigmoid"},
    {"increment", "increment", "X", "Out", "value=step"},
    {"isfinite_v2", "isfinite"},
    {"isinf_v2", "isinf"},
    {"isnan_v2", "isnan"},
    {"leaky_relu", "leaky_relu", "X", "Out", "negative_slope=alpha"},
    {"lerp", "lerp", "X Y Weight"},
    {"mish", "mish", "X", "Out", "lambda=threshold"},
    {"pow", "pow", "X", "Out", "y=FactorTensor|factor"},
    {"prelu", "prelu", "X Alpha"},
    {"rrelu", "rrelu"},
    {"scale", "scale", "X", "Out", "scale=ScaleTensor|scale"},
    {"softshrink", "softshrink", "X", "Out", "threshold=lambda"},
    {"sum", "add_n", "X*"},
    {"where", "where", "Condition X Y"},
    // Products, norms and searches
    {"addmm", "addmm", "Input X Y", "Out", "alpha=Alpha beta=Beta"},
    {"arg_max", "argmax"},
    {"arg_min", "argmin"},
    {"argsort", "argsort", "X", "Out Indices"},
    {"batch_norm", "batch_norm", "X Mean Variance Scale? Bias?", "Y"},
    {"bmm", "bmm", "X Y"},
    {"cummax", "cummax", "x", "out indices"},
    {"cummin", "cummin", "x", "out indices"},
    {"dist", "dist", "X Y"},
    {"dot", "dot", "X Y"},
    {"einsum", "einsum", "Operands*"},
    {"frobenius_norm", "frobenius_norm", "X", "Out", "axis=dim"},
    {"group_norm", "group_norm", "X Scale? Bias?", "Y"},
    {"instance_norm", "instance_norm", "X Scale? Bias?", "Y"},
    {"kthvalue", "kthvalue", "X", "Out Indices"},
    {"layer_norm", "layer_norm", "X Scale? Bias?", "Y"},
    {"matmul_v2", "matmul", "X Y", "Out", "transpose_x=trans_x transpose_y=trans_y"},
    {"mean", "mean"},
    {"mode", "mode", "X", "Out Indices"},
    {"bincount", "bincount", "X Weights?"},
    {"histogram", "histogram"},
    {"segment_pool", "segment_pool", "X SegmentIds"},
    {"spectral_norm", "spectral_norm", "Weight U V"},
    {"unique", "unique", "X", "Out Indices Index Counts"},
    {"unique_consecutive", "unique_consecutive", "X", "Out Index Counts"},
    {"searchsorted", "searchsorted", "SortedSequence Values"},
    {"sync_batch_norm", "batch_norm", "X Mean Variance Scale? Bias?", "Y"},
    {"top_k", "topk", "X", "Out Indices", "k=K|k"},
    {"top_k_v2", "topk", "X", "Out Indices", "k=K|k"},
    // Matrices
    {"bilinear_tensor_product", "bilinear", "X Y Weight Bias?"},
    {"cross", "cross", "X Y", "Out", "axis=dim"},
    {"determinant", "det", "Input"},
    {"diag_embed", "diag_embed", "Input"},
    {"diag_v2", "diag"},
    {"diagonal", "diagonal", "Input"},
    {"inverse", "inverse", "Input", "Output"},
    {"kron", "kron", "X Y"},
    {"multi_dot", "multi_dot", "X*"},
    {"mv", "mv", "X Vec"},
    {"solve", "solve", "X Y"},
    {"trace", "trace", "Input"},
    {"cholesky_solve", "cholesky_solve", "X Y"},
    {"eig", "eig", "X", "Eigenvalues Eigenvectors"},
    {"eigh", "eigh", "X", "Eigenvalues Eigenvectors"},
    {"eigvalsh", "eigvalsh", "X", "Eigenvalues Eigenvectors", "uplo=UPLO"},
    {"lstsq", "lstsq", "X Y", "Solution Residuals Rank SingularValues"},

    {"lu_unpack", "lu_unpack", "X Pivots", "Pmat L U"},
    {"qr", "qr", "X", "Q R"},
    {"slogdeterminant", "slogdet", "Input"},
    {"svd", "svd", "X", "U S VH"},
    {"triangular_solve", "triangular_solve", "X Y"},
    // Losses
    {"bce_loss", "bce_loss", "X Label"},
    {"huber_loss", "huber_loss", "X Y"},
    {"kldiv_loss", "kldiv_loss", "X Target", "Loss"},
    {"label_smooth", "label_smooth", "X PriorDist?"},
    {"log_loss", "log_loss", "Predicted Labels", "Loss"},
    {"nll_loss", "nll_loss", "X Label Weight?", "Out Total_weight"},
    {"sigmoid_cross_entropy_with_logits", "sigmoid_cross_entropy_with_logits", "X Label pos_weight?"},
    {"softmax_with_cross_entropy", "cross_entropy_with_softmax", "Logits Label", "Softmax Loss"},
    {"warpctc", "warpctc", "Logits Label LogitsLength LabelLength", "Loss WarpCTCGrad"},
    // Shapes and copies
    {"broadcast_tensors", "broadcast_tensors", "X*", "Out*"},
    {"concat", "concat", "X*", "Out", "axis=AxisTensor|axis"},
    {"crop_tensor", "crop", "X", "Out",
     "shape=Shape|ShapeTensor|shape offsets=Offsets|OffsetsTensor|offsets"},
    {"expand", "tile", "X", "Out", "repeat_times=ExpandTimes|expand_times_tensor|expand_times"},
    {"expand_as_v2", "expand_as", "X Y?"},
    {"expand_v2", "expand", "X", "Out", "shape=Shape|expand_shapes_tensor|shape"},
    {"fill_diagonal_tensor", "fill_diagonal_tensor", "X Y"},
    {"flatten_contiguous_range", "flatten"},
    {"flip", "flip", "X", "Out", "axis=axis|dims"},
    {"meshgrid", "meshgrid", "X*", "Out*"},
    {"pad3d", "pad3d", "X", "Out", "paddings=Paddings|paddings pad_value=value"},
    {"reshape", "reshape", "X", "Out", "shape=ShapeTensor|Shape|shape"},
    {"reshape2", "reshape", "X", "Out", "shape=ShapeTensor|Shape|shape"},
    {"reverse", "flip"},
    {"roll", "roll", "X", "Out", "shifts=ShiftsTensor|shifts axis=axis|dims"},
    {"shape", "shape", "Input"},
    {"shuffle_channel", "channel_shuffle", "X", "Out", "groups=group"},
    {"size", "numel", "Input"},
    {"squeeze", "squeeze", "X", "Out", "axis=axes"},
    {"squeeze2", "squeeze", "X", "Out", "axis=axes"},
    {"stack", "stack", "X*", "Y"},
    {"tile", "tile", "X", "Out", "repeat_times=RepeatTimes|repeat_times_tensor|repeat_times"},
    {"transpose", "transpose", "X", "Out", "perm=axis"},
    {"transpose2", "transpose", "X", "Out", "perm=axis"},
    {"unsqueeze", "unsqueeze", "X", "Out", "axis=AxesTensorList|AxesTensor|axes"},
    {"unsqueeze2", "unsqueeze", "X", "Out", "axis=AxesTensorList|AxesTensor|axes"},
    {"unstack", "unstack", "X", "Y*"},
    // Indexing
    {"gather", "gather", "X Index", "Out", "axis=Axis|axis"},
    {"gather_nd", "gather_nd", "X Index"},
    {"gather_tree", "gather_tree", "Ids Parents"},
    {"graph_send_recv", "send_u_recv", "X Src_index Dst_index", "Out", "out_size=Out_size|out_size"},
    {"graph_send_ue_recv", "send_ue_recv", "X Y Src_index Dst_index", "Out", "out_size=Out_size|out_size"},
    {"graph_send_uv", "send_uv", "x y src_index dst_index", "out"},
    {"graph_reindex", "reindex_graph", "X Neighbors Count", "Reindex_Src Reindex_Dst Out_Nodes"},
    {"multiplex", "multiplex", "Ids X*"},
    {"index_add", "index_add", "X Index AddValue"},
    {"index_put", "index_put", "x value indices*", "out"},
    {"index_sample", "index_sample", "X Index"},
    {"index_select", "index_select", "X Index", "Out", "axis=dim"},
    {"lookup_table_v2", "embedding", "Ids W"},
    {"masked_select", "masked_select", "X Mask", "Y"},
    {"put_along_axis", "put_along_axis", "Input Index Value", "Result",
     "axis=Axis reduce=Reduce include_self=Include_self"},
    {"scatter", "scatter", "X Ids Updates"},
    {"scatter_nd_add", "scatter_nd_add", "X Index Updates"},
    {"take_along_axis", "take_along_axis", "Input Index", "Result", "axis=Axis"},
    {"where_index", "nonzero", "Condition"},
    // New tensors
    {"eye", "eye", ""},
    {"fill_any_like", "full_like"},
    {"gaussian_random", "gaussian", "", "Out", "shape=ShapeTensor|ShapeTensorList|shape"},
    {"linspace", "linspace", "", "Out", "start=Start stop=Stop number=Num"},
    {"logspace", "logspace", "", "Out", "start=Start stop=Stop num=Num base=Base"},
    {"randint", "randint", "", "Out", "shape=ShapeTensor|ShapeTensorList|shape"},
    {"randperm", "randperm", ""},
    {"tril_indices", "tril_indices", "", "out"},
    {"triu_indices", "triu_indices", "", "out"},
    {"uniform_random", "uniform", "", "Out", "shape=ShapeTensor|ShapeTensorList|shape"},
    // Images
    {"affine_channel", "affine_channel", "X Scale Bias"},
    {"affine_grid", "affine_grid", "Theta", "Output", "output_shape=OutputShape|output_shape"},
    {"bicubic_interp_v2", "bicubic_interp", "X", "Out", kResizing},
    {"bilinear_interp", "legacy_bilinear_interp", "X", "Out", kResizing},
    {"bilinear_interp_v2", "bilinear_interp", "X", "Out", kResizing},
    {"linear_interp_v2", "linear_interp", "X", "Out", kResizing},
    {"trilinear_interp_v2", "trilinear_interp", "X", "Out", kResizing},
    {"nearest_interp", "legacy_nearest_interp", "X", "Out", kResizing},
    {"nearest_interp_v2", "nearest_interp", "X", "Out", kResizing},
    {"conv2d_transpose", "conv2d_transpose", "Input Filter", "Output"},
    {"conv3d", "conv3d", "Input Filter", "Output"},
    {"conv3d_transpose", "conv3d_transpose", "Input Filter", "Output"},
    {"deformable_conv", "deformable_conv", "Input Offset Filter Mask?", "Output"},
    {"deformable_conv_v1", "deformable_conv", "Input Offset Filter", "Output"},
    {"depthwise_conv2d_transpose", "depthwise_conv2d_transpose", "Input Filter", "Output"},
    {"fold", "fold", "X", "Y"},
    {"grid_sampler", "grid_sample", "X Grid", "Output"},
    {"max_pool2d_with_index", "max_pool2d_with_index", "X", "Out Mask", "kernel_size=ksize"},
    {"max_pool3d_with_index", "max_pool3d_with_index", "X", "Out Mask", "kernel_size=ksize"},
    {"pool2d", "pool2d", "X", "Out", "kernel_size=ksize"},
    {"pool3d", "pool3d", "X", "Out", "kernel_size=ksize"},
    {"unfold", "unfold", "X", "Y"},
    {"unpool", "unpool", "X Indices", "Out", "padding=paddings"},
    {"unpool3d", "unpool3d", "X Indices"},
    // Detection
    {"anchor_generator", "anchor_generator", "Input", "Anchors Variances"},
    {"box_clip", "box_clip", "Input ImInfo", "Output"},
    {"collect_fpn_proposals", "collect_fpn_proposals", "MultiLevelRois* MultiLevelScores*", "FpnRois",
     "post_nms_top_n=post_nms_topN"},
    {"box_coder", "box_coder", "PriorBox PriorBoxVar? TargetBox", "OutputBox"},
    {"generate_proposals_v2", "generate_proposals", "Scores BboxDeltas ImShape Anchors Variances",
     "RpnRois RpnRoiProbs RpnRoisNum", "pre_nms_top_n=pre_nms_topN post_nms_top_n=post_nms_topN"},
    {"matrix_nms", "matrix_nms", "BBoxes Scores", "Out Index RoisNum"},
    {"multiclass_nms2", "multiclass_nms3", "BBoxes Scores", "Out Index"},
    {"multiclass_nms3", "multiclass_nms3", "BBoxes Scores RoisNum?", "Out Index NmsRoisNum"},
    {"nms", "nms", "Boxes", "KeepBoxesIdxs", "threshold=iou_threshold"},
    {"prior_box", "prior_box", "Input Image", "Boxes Variances"},
    {"psroi_pool", "psroi_pool", "X ROIs RoisNum?"},
    {"roi_pool", "roi_pool", "X ROIs RoisNum?", "Out Argmax"},
    {"roi_align", "roi_align", "X ROIs RoisNum?"},
    {"yolo_box", "yolo_box", "X ImgSize", "Boxes Scores"},
    // Tensor arrays
    {"create_array", "create_array", ""},
    {"lod_array_length", "array_length"},
    {"read_from_array", "array_read", "X I"},
    {"tensor_array_to_tensor", "array_to_tensor", "X", "Out OutIndex"},
    {"write_to_array", "array_write", "Array X I"},
    // Sequences
    {"lstm", "lstm", "Input H0? C0? Weight Bias", "Hidden Cell"},
    {"sequence_mask", "sequence_mask", "X", "Y", "max_len=MaxLenTensor|maxlen"},
    {"sequence_pool", "sequence_pool"},
    {"crf_decoding", "crf_decoding", "Emission Transition Length?", "ViterbiPath"},
    {"ctc_align", "ctc_align", "Input", "Output"},
    {"gru", "gru", "Input H0? Weight Bias?", "Hidden"},
    {"sequence_concat", "sequence_concat", "X*"},
    {"sequence_conv", "sequence_conv", "X Filter", "Out",
     "context_length=contextLength context_start=contextStart"},
    {"sequence_expand", "sequence_expand", "X Y"},
    {"sequence_expand_as", "sequence_expand_as", "X Y"},
    {"sequence_pad", "sequence_pad", "X PadValue", "Out Length"},
    {"sequence_reverse", "sequence_reverse", "X", "Y"},
    {"sequence_unpad", "sequence_unpad", "X Length"},
    {"viterbi_decode", "viterbi_decode", "Input Transition Length", "Scores Path"},
};

void apply(const Rename& rename, LegacyOp& op) {
  Values operands;
  for (const std::string_view slot : split_words(rename.inputs)) {
    const std::string_view bare = slot.substr(0, slot.size() - 1);
    if (slot.ends_with('*')) {
      for (const ValueId item : op.inputs(bare)) operands.push_back(item);
    } else {
      operands.push_back(slot.ends_with('?') ? op.optional_input(bare) : op.input(slot));
    }
  }
  Call call(op, rename.name, std::move(operands));
  for (const std::string_view entry : split_words(rename.attrs)) {
    const std::vector<std::string_view> sides = split_words(entry, '=');
    call.take(sides[0], sides[1]);
  }
  op.give_each(rename.outputs, call.emit_all());
}

}  // namespace

void add_renames(Translations& translations) {
  const auto add = [&](const Rename& rename) {
    translations[std::string(rename.legacy)] = [rename](LegacyOp& op) { apply(rename, op); };
  };
  for (const std::string_view name : split_words(kUnchanged)) add({name, name});
  for (const Rename& rename : kRenames) add(rename);
}

}  // namespace pirogue
