#include "tests/fuzz/targets.h"

#include <algorithm>

#include "frontend/data/npy.h"
#include "frontend/data/npz.h"
#include "frontend/data/pickle.h"
#include "frontend/data/safetensors.h"
#include "frontend/paddle/paddle.h"
#include "frontend/paddle/readers.h"
#include "frontend/plan_file.h"
#include "frontend/program_file.h"
#include "frontend/weights.h"
#include "ir/sharding/annotations.h"
#include "ir/support/alignment.h"
#include "tests/fuzz/fixtures.h"
#include "tests/fuzz/program_checks.h"

namespace pirogue::fuzz {
namespace {

// Reads every byte.
void check_tensor(const Tensor& tensor) {
  const Tensor copy = clone(tensor);
  const auto* bytes = static_cast<const uint8_t*>(copy.data());
  if (copy.dtype() == DType::Bool && std::any_of(bytes, bytes + copy.size(), [](uint8_t b) { return b > 1; }))
    throw Fault("a bool is neither 0 nor 1");
}

void check_aligned_tensor(const Tensor& tensor) {
  if (!is_aligned(tensor)) throw Fault("a tensor is not aligned");
  check_tensor(tensor);
}

uint64_t seed_from(std::string_view bytes) { return std::hash<std::string_view>()(bytes); }

void check_program(Module module, std::string_view bytes) {
  check_round_trips(module);
  compile(std::move(module), seed_from(bytes));
}

void fuzz_text(std::string_view bytes) { check_program(read_text_program(bytes, "input"), bytes); }

void fuzz_pirb(std::string_view bytes) {
  Module module = read_binary_copy(bytes);
  located("input", "", [&] { check_weights(module); });
  for (const auto& weight : module.weights) check_aligned_tensor(weight.second);
  check_program(std::move(module), bytes);
}

template <Module (*kRead)(std::string_view, const std::string&)>
void fuzz_paddle_program(std::string_view bytes) {
  Module module = kRead(bytes, "input");
  verify(module);
  check_program(std::move(module), bytes);
}

// The file names no program, so it is tried on each in turn.
void fuzz_paddle_weights(std::string_view bytes) {
  for (const Module& program : programs_with_weights()) {
    Module module = program;
    try {
      read_paddle_weights(file_of(bytes), module);
    } catch (const Error&) {
      if (&program == &programs_with_weights().back()) throw;
      continue;
    }
    if (find_missing_weight(module) != nullptr) throw Fault("a parameter has no value");
    for (const auto& weight : module.weights) check_tensor(weight.second);
    check_weights(module);
    return verify(module);
  }
}

void fuzz_safetensors(std::string_view bytes) {
  // An index leads to the files beside it, so it needs a folder of its own.
  const bool is_index = SafetensorsFile::recognises_index(bytes);
  const SafetensorsFile file(file_of(bytes, is_index ? folder_of_shards() + "/index.json" : "input"));
  for (const std::string& name : file.names()) check_tensor(file.tensor(name));
}

void fuzz_npy(std::string_view bytes) {
  if (!NpzFile::recognises(bytes)) return check_aligned_tensor(read_npy(file_of(bytes)));
  const NpzFile file(file_of(bytes));
  for (const std::string& name : file.names()) check_aligned_tensor(file.tensor(name));
}

void fuzz_pickle(std::string_view bytes) {
  const PickleFile file(file_of(bytes));
  for (const std::string& name : file.names()) check_aligned_tensor(file.tensor(name));
}

void check_plan_reads_back(const Mesh& mesh, const std::vector<Annotation>& annotations) {
  const std::string text = write_plan({mesh}, annotations);
  const auto is_same = [](const Annotation& a, const Annotation& b) {
    return a.pattern == b.pattern && a.reader == b.reader && a.sharding == b.sharding;
  };
  Module module;
  try {
    const std::vector<Annotation> again = read_plan(text, "written", module);
    if (std::equal(again.begin(), again.end(), annotations.begin(), annotations.end(), is_same)) return;
  } catch (const Error& error) {
    throw Fault(fmt::format("a written plan is refused:\n{}\n{}", text, error.what()));
  }
  throw Fault("a written plan reads back as another:\n" + text);
}

void fuzz_plan(std::string_view bytes) {
  Module module = program_for_plans();
  const std::vector<Annotation> annotations = read_plan(bytes, "input", module);
  if (module.meshes.size() == 1) check_plan_reads_back(*module.meshes[0], annotations);
  annotate(module, annotations);
  compile(std::move(module), seed_from(bytes));
}

}  // namespace

std::string FuzzTarget::refusal_of(std::string_view bytes) const {
  try {
    read(bytes);
    return {};
  } catch (const Error& error) {
    // The library blames itself: a pass has left a broken program, say.
    if (error.kind() != Error::Kind::BadInput) throw Fault(error.what());
    return error.what();
  }
}

const std::vector<FuzzTarget>& fuzz_targets() {
  static const std::vector<FuzzTarget> targets = {
      {"text", fuzz_text, Syntax::ProgramText},
      {"pirb", fuzz_pirb, Syntax::Words},
      {"program_desc", fuzz_paddle_program<read_legacy_program>, Syntax::Protobuf},
      {"pir_json", fuzz_paddle_program<read_pir_program>, Syntax::Tokens},
      {"paddle_weights", fuzz_paddle_weights, Syntax::Words},
      {"safetensors", fuzz_safetensors, Syntax::SafetensorsHeader},
      {"npy", fuzz_npy, Syntax::NpyHeader},
      {"pickle", fuzz_pickle, Syntax::Words},
      {"plan", fuzz_plan, Syntax::Tokens},
  };
  return targets;
}

const FuzzTarget* find_fuzz_target(std::string_view name) {
  for (const FuzzTarget& target : fuzz_targets()) {
    if (target.name == name) return &target;
  }
  return nullptr;
}

}  // namespace pirogue::fuzz
