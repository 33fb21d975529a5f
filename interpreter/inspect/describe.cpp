#include <algorithm>

#include "ir/module.h"
#include "ir/states.h"
#include "ir/support/api_call.h"
#include "ir/support/bytes_text.h"
#include "pirogue/inspect.h"

namespace pirogue {

ProgramInfo describe(const Program& program, const InputTypes& inputs) {
  return api_call([&] {
    const Module& module = program.module();
    const auto named = [&](const Op& op, ValueId id) {
      return std::pair(op.attrs.string("name"), TensorType{module.type(id).dtype, module.type(id).shape});
    };
    ProgramInfo info{.ranks = module.rank_count()};
    walk(module.body, [&](const Op& op) {
      if (op.is(OpKind::Data)) {
        auto& [name, type] = info.inputs.emplace_back(named(op, op.results[0]));
        if (inputs.contains(name)) type = inputs.at(name);
      } else if (op.is(OpKind::Fetch)) {
        info.outputs.push_back(named(op, op.operands[0]));
      } else if (takes_weight(op)) {
        info.parameters.push_back(named(op, op.results[0]));
        info.parameter_bytes += std::max<int64_t>(module.type(op.results[0]).byte_size(), 0);
      } else if (!op.is(OpKind::Yield)) {
        ++info.op_counts[op.name];
      }
    });
    const std::vector<TensorType> inferred =
        inputs.empty() ? std::vector<TensorType>() : output_types(program, inputs);
    for (size_t i = 0; i < inferred.size(); ++i) info.outputs[i].second = inferred[i];
    for (const MeshRef& mesh : module.meshes) info.meshes.push_back(*mesh);
    return info;
  });
}

std::string to_string(const ProgramInfo& info) {
  std::string text;
  for (const auto& [label, list] : {std::pair("input", &info.inputs), std::pair("output", &info.outputs)}) {
    for (const auto& [name, type] : *list)
      text += fmt::format("{:10}{} : {}\n", label, name, to_string(Type{type.dtype, type.shape}));
  }
  text += fmt::format("{:10}{} in {} tensors\n", "weights", bytes_text(info.parameter_bytes),
                      info.parameters.size());
  std::vector<std::pair<std::string, int64_t>> counts(info.op_counts.begin(), info.op_counts.end());
  std::ranges::stable_sort(counts, std::greater(), [](const auto& entry) { return entry.second; });
  for (const auto& [name, count] : counts)
    text += fmt::format("{:10}{:5} {}\n", name == counts[0].first ? "ops" : "", count, name);
  return text;
}

}  // namespace pirogue
