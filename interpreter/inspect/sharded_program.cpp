#include <algorithm>

#include "interpreter/compile/executable.h"
#include "interpreter/compile/saved_ranks.h"
#include "interpreter/inspect/report/json.h"
#include "interpreter/inspect/report/page.h"
#include "interpreter/pieces.h"
#include "ir/support/api_call.h"
#include "ir/support/suggest.h"
#include "pirogue/inspect.h"

namespace pirogue {
namespace {

PassContext context_with_inputs(const Module& module, const InputTypes& inputs,
                                const CompileOptions& options) {
  std::map<std::string, Type> declared;
  Strings names;
  for (const Op* data : ops_of(module, OpKind::Data))
    declared[names.emplace_back(data->attrs.string("name"))] = module.type(data->results[0]);
  std::map<std::string, Type> types;
  for (const auto& [name, given] : inputs) {
    if (!declared.contains(name))
      fail_at(module.source, "there is no input '{}'{}", name, suggest(name, names));
    const ValueKind kind = declared[name].kind;
    if (std::ranges::any_of(given.shape,
                            [&](int64_t size) { return size < (kind == ValueKind::List ? kDynamic : 0); }))
      fail("the shape of '{}' must be known, but is {}", name, list_string(given.shape));
    // A stand-in with no elements checks the offsets.
    if (!given.lod.empty())
      Tensor(given.dtype, given.shape.empty() ? Shape{} : Shape{given.shape[0], 0}).with_lod(given.lod);
    types[name] = {given.dtype, given.shape, kind, given.lod};
  }
  return context_for(options, std::move(types));
}

TensorType public_type(const Type& type) { return {type.dtype, type.shape, type.lod}; }

}  // namespace

InputTypes input_types(const Inputs& inputs) {
  InputTypes types;
  for (const auto& [name, input] : inputs) {
    const auto* whole = std::get_if<Tensor>(&input);
    types[name] =
        public_type(whole != nullptr ? type_of(*whole) : std::get<ShardedTensor>(input).pieces().type);
  }
  return types;
}

std::vector<TensorType> output_types(const Program& program, const InputTypes& inputs) {
  return api_call([&] {
    Module module = program.module().rank ? interface_of(program.module()) : program.module();
    if (!program.module().rank)
      run_passes(Stage::Import, Stage::Specialize, module, context_with_inputs(module, inputs, {}));
    std::vector<TensorType> types;
    for (const Op* fetch : ops_of(module, OpKind::Fetch))
      types.push_back(public_type(module.type(fetch->operands[0])));
    return types;
  });
}

struct ShardedProgram::Impl {
  Module sharded;
  ShardingReport report;
};

ShardedProgram::ShardedProgram(const Program& program, const InputTypes& inputs,
                               const CompileOptions& options) {
  api_call([&] {
    Module module = program.module();
    run_passes(Stage::Import, Stage::Shard, module, context_with_inputs(module, inputs, options));
    ShardingReport report(program.module(), module, /*has_moves=*/true);
    impl_ = std::make_shared<Impl>(Impl{std::move(module), std::move(report)});
  });
}

std::vector<int64_t> ShardedProgram::bytes_received() const { return impl_->report.bytes_received; }

std::string ShardedProgram::report_text() const {
  return api_call([&] { return pirogue::report_text(impl_->report); });
}

std::string ShardedProgram::report_json() const {
  return api_call([&] { return pirogue::report_json(impl_->report, /*explain=*/true); });
}

std::string ShardedProgram::report_html() const {
  return api_call([&] { return pirogue::report_html(impl_->report, impl_->sharded, kNoValue); });
}

std::string ShardedProgram::explanation() const {
  return api_call([&] { return explanation_text(impl_->report); });
}

Program ShardedProgram::rank_program(int rank) const {
  return api_call([&] {
    Module local = program_of_rank(impl_->sharded, required_origin_op(impl_->sharded), rank);
    keep_own_weights(local);
    return Program(std::move(local));
  });
}

}  // namespace pirogue
