// What may be said by the attributes of a legacy op that its translation does not read.

#include <algorithm>

#include "passes/legacy/legacy_op.h"

namespace pirogue {
namespace {

// These change no result, whatever their values. "TYPE.NAME" stands for that op's alone.
constexpr std::string_view kHarmless =
    // Where and how Paddle runs the op
    "dst_place_type exhaustive_search force_cpu inplace onednn_data_type place_type skip_eager_deletion_vars "
    "use_addto use_onednn workspace_size_MB "
    // Training, and its parameter servers
    "entry entry_config epmap grad_inplace height_sections is_distributed is_sparse is_test remote_prefetch "
    "slot table_class table_names trainer_id gather.overwrite "
    // What the operands say already
    "in_dtype infer_flags x_data_format y_data_format set_value.dtype fill_zeros_like.dtype "
    "unpooling_type im2sequence.out_stride sequence_softmax.data_format softmax.data_format "
    "transpose.data_format transpose2.data_format "
    // Notes that a quantiser leaves on the ops that it does not change
    "activation_bits bit_length out_threshold skip_quant weight_bits "
    // Settings of a fused activation, which mean nothing without one
    "fuse_alpha fuse_beta fuse_brelu_threshold "
    // What is printed
    "first_n is_forward message print_phase print_tensor_layout print_tensor_lod print_tensor_name "
    "print_tensor_shape print_tensor_type summarize";

// These are 1, or true, by default. Any other is false, zero or empty.
constexpr std::string_view kOneByDefault =
    "Scale_in Scale_in_eltwise Scale_out Scale_weights Scale_x Scale_y diag_val fused_output_scale "
    "head_number contextStride pad_from_first_axis scale_out scale_x scale_y";

bool is_listed(std::string_view list, std::string_view name) {
  for (size_t at = list.find(name); at != std::string_view::npos; at = list.find(name, at + 1)) {
    const size_t end = at + name.size();
    if ((at == 0 || list[at - 1] == ' ') && (end == list.size() || list[end] == ' ')) return true;
  }
  return false;
}

bool is_at_default(const std::string& name, const Attribute& value) {
  const Attribute ones[] = {true, 1, 1.0, Floats{1.0}};
  const Attribute blanks[] = {false, 0, 0.0, "", Ints{}, Floats{}, Strings{}};
  if (is_listed(kOneByDefault, name))
    return std::find(std::begin(ones), std::end(ones), value) != std::end(ones);
  return std::find(std::begin(blanks), std::end(blanks), value) != std::end(blanks);
}

}  // namespace

void require_harmless(std::string_view type, const std::string& name, const Attribute& value) {
  // A quantiser also notes the range of each operand and result, as in "X0_threshold".
  if (is_at_default(name, value) || name.ends_with("0_threshold") || is_listed(kHarmless, name) ||
      is_listed(kHarmless, fmt::format("{}.{}", type, name))) {
    return;
  }
  if (name.starts_with("fuse") || name == "padding_weights")
    fail("{} = {} is the work of Paddle's optimiser; use the model as it was exported", name,
         to_string(value));
  fail("Pirogue lacks the form of it that has {} = {}", name, to_string(value));
}

}  // namespace pirogue
