#include "tests/fuzz/paddle_slices.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "tests/fuzz/proto_fields.h"

namespace pirogue::fuzz {
namespace {

using Names = std::set<std::string>;

struct SlicedOp {
  Names reads;
  Names writes;
};

// The places of the op at `last` and of those that it needs. `needed` gets the names that they mention.
std::set<size_t> needed_by(const std::vector<SlicedOp>& ops, size_t last, Names& needed) {
  std::set<size_t> places;
  for (size_t at = last + 1; at-- > 0;) {
    const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
    if (at != last && std::none_of(ops[at].writes.begin(), ops[at].writes.end(), is_needed)) continue;
    places.insert(at);
    needed.insert(ops[at].reads.begin(), ops[at].reads.end());
  }
  for (const size_t at : places) needed.insert(ops[at].writes.begin(), ops[at].writes.end());
  return places;
}

void collect_value_ids(const nlohmann::json& node, Names& ids) {
  if (node.contains("%")) ids.insert(node["%"].dump());
  if (!node.is_structured()) return;
  for (const nlohmann::json& child : node) collect_value_ids(child, ids);
}

// The numbers of the fields in Paddle's framework.proto.
constexpr uint32_t kProgramBlocks = 1, kBlockVariables = 3, kBlockOps = 4, kVariableName = 1;
constexpr uint32_t kOpInputs = 1, kOpOutputs = 2, kOpType = 3, kSlotVariables = 2;

std::vector<std::string> bytes_in(std::string_view message, uint32_t number) {
  std::vector<std::string> found;
  for (const ProtoField& field : fields_of(message)) {
    if (field.number == number) found.push_back(field.bytes);
  }
  return found;
}

Names variables_in(std::string_view op, uint32_t slots) {
  Names names;
  for (const std::string& slot : bytes_in(op, slots)) {
    for (const std::string& name : bytes_in(slot, kSlotVariables)) names.insert(name);
  }
  return names;
}

}  // namespace

std::vector<std::string> slices_of_pir_json(std::string_view text) {
  nlohmann::json program = nlohmann::json::parse(text);
  nlohmann::json& kept = program["program"]["regions"][0]["blocks"][0]["ops"];
  const nlohmann::json all = kept;
  std::vector<SlicedOp> ops;
  std::vector<std::string> slices;
  for (const nlohmann::json& op : all) {
    SlicedOp& sliced = ops.emplace_back();
    collect_value_ids(op, sliced.reads);
    collect_value_ids(op["O"], sliced.writes);
    if (op["#"] != "1.fetch") continue;
    kept.clear();
    Names needed;
    for (const size_t at : needed_by(ops, ops.size() - 1, needed)) kept.push_back(all[at]);
    slices.push_back(program.dump());
  }
  return slices;
}

std::vector<std::string> slices_of_program_desc(std::string_view bytes) {
  const std::vector<std::string> blocks = bytes_in(bytes, kProgramBlocks);
  // The other blocks use variables that their op need not list.
  if (blocks.size() > 1) return {std::string(bytes)};
  const std::vector<ProtoField> all = fields_of(blocks[0]);
  std::vector<SlicedOp> ops;  // by field
  for (const ProtoField& field : all) {
    SlicedOp& sliced = ops.emplace_back();
    if (field.number == kBlockOps)
      sliced = {variables_in(field.bytes, kOpInputs), variables_in(field.bytes, kOpOutputs)};
  }
  std::vector<std::string> slices;
  for (size_t last = 0; last < all.size(); ++last) {
    if (all[last].number != kBlockOps || bytes_in(all[last].bytes, kOpType).at(0) != "fetch") continue;
    Names needed;
    const std::set<size_t> places = needed_by(ops, last, needed);
    std::vector<ProtoField> kept;
    for (size_t at = 0; at < all.size(); ++at) {
      const bool is_kept = all[at].number == kBlockVariables
                               ? needed.contains(bytes_in(all[at].bytes, kVariableName).at(0))
                               : all[at].number != kBlockOps || places.contains(at);
      if (is_kept) kept.push_back(all[at]);
    }
    slices.push_back(
        message_of({{.number = kProgramBlocks, .kind = ProtoField::Bytes, .bytes = message_of(kept)}}));
  }
  return slices;
}

}  // namespace pirogue::fuzz
