#include "pirogue/program.h"

#include "frontend/plan_file.h"
#include "frontend/program_file.h"
#include "frontend/weights.h"
#include "ir/schedule.h"
#include "ir/sharding/annotations.h"
#include "ir/support/api_call.h"
#include "ir/support/sole_owner.h"
#include "ir/support/suggest.h"
#include "ir/text.h"

namespace pirogue {
namespace {

Strings port_names(const Module& module, OpKind kind) {
  Strings names;
  for (const Op* op : ops_of(module, kind)) names.push_back(op->attrs.string("name"));
  return names;
}

const Type& declared_input(const Module& module, std::string_view name) {
  for (const Op* op : ops_of(module, OpKind::Data)) {
    if (op->attrs.string("name") == name) return module.type(op->results[0]);
  }
  fail_at(module.source, "there is no input '{}'{}", name, suggest(name, port_names(module, OpKind::Data)));
}

}  // namespace

Program::Program(Module module) : module_(std::make_shared<Module>(std::move(module))) {}

Program Program::load(const std::string& path) {
  return api_call([&] {
    Module module = read_program(path);
    load_weights_beside(module, path);
    return Program(std::move(module));
  });
}

Program Program::parse(std::string_view text, const std::string& source) {
  return api_call([&] { return Program(read_text_program(text, source)); });
}

void Program::save(const std::string& path) const {
  api_call([&] { write_program(*module_, path); });
}

std::string Program::text() const {
  return api_call([&] { return print_module(*module_); });
}

void Program::load_weights(const std::string& path) {
  api_call([&] { pirogue::load_weights(edit(), path); });
}

void Program::set_weight(const std::string& name, Tensor value) {
  api_call([&] { pirogue::set_weight(edit(), name, value); });
}

void Program::shard(std::string_view pattern, const Mesh& mesh, std::string_view dims) {
  api_call([&] {
    annotate(edit(), {{std::string(pattern), parse_sharding(dims, std::make_shared<Mesh>(mesh))}});
  });
}

void Program::apply_plan(std::string_view text, const std::string& source) {
  api_call([&] {
    auto annotated = std::make_shared<Module>(*module_);
    Schedule wanted = schedule_of(*annotated);
    annotate(*annotated, read_plan(text, source, *annotated, &wanted));
    check_schedule(*annotated, wanted);
    pirogue::set_schedule(*annotated, wanted);
    module_ = std::move(annotated);
  });
}

void Program::set_schedule(const Schedule& schedule) {
  api_call([&] {
    check_schedule(*module_, schedule);
    pirogue::set_schedule(edit(), schedule);
  });
}

Schedule Program::schedule() const {
  return api_call([&] { return schedule_of(*module_); });
}

std::vector<std::string> Program::input_names() const { return port_names(*module_, OpKind::Data); }

std::vector<std::string> Program::output_names() const { return port_names(*module_, OpKind::Fetch); }

DType Program::input_dtype(std::string_view name) const { return declared_input(*module_, name).dtype; }

Shape Program::input_shape(std::string_view name) const { return declared_input(*module_, name).shape; }

Module& Program::edit() {
  if (!is_sole_owner(module_)) module_ = std::make_shared<Module>(*module_);
  return *module_;
}

}  // namespace pirogue
