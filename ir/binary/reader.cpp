#include <program_generated.h>

#include "ir/binary.h"
#include "ir/binary/verification.h"
#include "ir/emitter.h"
#include "ir/host_tensor.h"
#include "ir/inference.h"
#include "ir/op_def.h"
#include "ir/support/checksum.h"
#include "ir/support/limits.h"
#include "ir/text.h"

namespace pirogue {
namespace {

template <class Ours, class Stored>
Ours checked_enum(Stored stored, std::string_view what) {
  if (stored > Stored::MAX) fail("{} is not a known {}", static_cast<int>(stored), what);
  return static_cast<Ours>(stored);
}

bool gives_attribute(const Op& op, const std::string& name) {
  return op.attrs.has(name) || std::any_of(op.attr_operands.begin(), op.attr_operands.end(),
                                           [&](const AttrOperand& operand) { return operand.name == name; });
}

// Copies a verified buffer into a module, trusting none of its numbers.
class Decoder {
 public:
  Decoder(std::string_view bytes, std::shared_ptr<const void> owner)
      : program_(*schema::GetProgram(bytes.data())),
        segments_(bytes.substr(program_.segments_start(), program_.segments_size())),
        owner_(std::move(owner)),
        allowance_(kMostReuse * program_.segments_start()),
        element_allowance_(kMostReuse * segments_.size()) {}

  Module decode() && {
    for (const schema::Mesh* stored : *program_.meshes()) add_mesh(*stored);
    if (program_.rank() < -1 || program_.rank() >= module_.rank_count())
      fail("there is no rank {}", program_.rank());
    if (program_.rank() >= 0) module_.rank = program_.rank();
    Emitter emitter(module_, module_.body);
    read_block(*program_.body(), module_.body, emitter, 0);
    for (const schema::Weight* weight : *program_.weights()) {
      const std::string name = string(weight->name());
      if (!module_.weights.emplace(name, tensor(weight->tensor(), "weight", name)).second)
        fail("the weight '{}' is stored twice", name);
    }
    return std::move(module_);
  }

 private:
  // Many tables may point at one list or tensor. This bounds the memory and time that a small file can claim
  // so.
  static constexpr size_t kMostReuse = 16;

  static void spend(size_t& allowance, size_t bytes) {
    if (bytes > allowance) fail("the file is damaged: it uses the same bytes over and over");
    allowance -= bytes;
  }

  std::string string(const flatbuffers::String* stored) {
    spend(allowance_, stored->size() + sizeof(uint32_t));
    return stored->str();
  }

  template <class T>
  std::vector<T> list(const flatbuffers::Vector<T>* stored) {
    if (stored == nullptr) return {};
    spend(allowance_, stored->size() * sizeof(T));
    // The verifier does not see to it that 8-byte elements are aligned.
    std::vector<T> items(stored->size());
    std::copy_n(stored->Data(), items.size() * sizeof(T), reinterpret_cast<uint8_t*>(items.data()));
    return items;
  }

  template <class T>
  static T only(std::vector<T> items) {
    if (items.size() != 1) fail("a scalar attribute has {} values", items.size());
    return std::move(items[0]);
  }

  void add_mesh(const schema::Mesh& stored) {
    std::vector<Mesh::Axis> axes;
    for (const schema::Axis* axis : *stored.axes()) axes.push_back({string(axis->name()), axis->size()});
    const Mesh mesh(std::move(axes), list(stored.ranks()), string(stored.name()));
    if (module_.find_mesh(mesh.name())) fail("the mesh @{} is declared twice", mesh.name());
    module_.add_mesh(mesh);
  }

  Sharding sharding(const schema::Sharding* stored) {
    if (stored == nullptr) fail("a sharding is missing");
    if (stored->mesh() >= module_.meshes.size()) fail("there is no mesh number {}", stored->mesh());
    if (stored->dims()->size() > kMaxRank) fail("a tensor may have {} dims at most", kMaxRank);
    Sharding sharding{module_.meshes[stored->mesh()]};
    for (const schema::Dim* dim : *stored->dims()) sharding.dims.push_back(list(dim->axes()));
    sharding.partial = list(stored->partial());
    sharding.reduction = checked_enum<Reduction>(stored->reduction(), "reduction");
    // For the axes alone: a bool admits every reduction.
    check_sharding(sharding, Type{DType::Bool, Shape(sharding.dims.size(), 1)});
    return sharding;
  }

  // It is the weight or the attribute of that name.
  Tensor tensor(const schema::Tensor* stored, std::string_view kind, std::string_view name) {
    if (stored == nullptr) fail("a tensor is missing");
    const auto dtype = checked_enum<DType>(stored->dtype(), "element type");
    const uint64_t offset = stored->offset();
    if (offset > segments_.size()) fail("a tensor starts past the end of the file");
    const char* start = segments_.data() + offset;
    Tensor tensor = Tensor::wrap(dtype, list(stored->shape()), start, owner_);
    if (tensor.byte_size() > segments_.size() - offset) fail("a tensor ends past the end of the file");
    spend(element_allowance_, tensor.byte_size());
    if (reinterpret_cast<uintptr_t>(start) % byte_size(dtype) != 0) fail("a tensor is not aligned");
    if (program_.version() >= kChecksumVersion && checksum(tensor) != stored->checksum())
      fail("the file is damaged: the {} '{}' does not match its checksum", kind, name);
    if (dtype == DType::Bool &&
        std::any_of(start, start + tensor.size(), [](char c) { return (c & ~1) != 0; })) {
      fail("a bool is neither 0 nor 1");
    }
    return tensor;
  }

  Type type(const schema::Value& stored) {
    Type type{checked_enum<DType>(stored.dtype(), "element type"), list(stored.shape()),
              checked_enum<ValueKind>(stored.kind(), "kind of value")};
    check_type(type);
    return type;
  }

  // A value's id is its number in the file.
  ValueId define(const schema::Value& stored, Type type) {
    const ValueId id = module_.add_value(std::move(type), string(stored.name()));
    Value& value = module_.value(id);
    if (stored.sharding() != nullptr) value.sharding = sharding(stored.sharding());
    value.derived = stored.derived();
    value.global_shape = list(stored.global_shape());
    element_count(value.global_shape);
    return id;
  }

  ValueId use(int64_t number) const {
    if (number < 0 || number >= static_cast<int64_t>(module_.values.size())) {
      fail("there is no value number {}", number);
    }
    return static_cast<ValueId>(number);
  }

  Strings strings(const schema::Attribute& stored) {
    Strings items;
    if (stored.strings() == nullptr) return items;
    for (const flatbuffers::String* item : *stored.strings()) items.push_back(string(item));
    return items;
  }

  void read_attribute(const schema::Attribute& stored, Op& op) {
    using Kind = schema::AttributeKind;
    const std::string name = string(stored.name());
    if (gives_attribute(op, name))
      fail_at(op.location, "{}: the attribute '{}' is given twice", op.name, name);
    switch (checked_enum<Kind>(stored.kind(), "kind of attribute")) {
      // clang-format off
      case Kind::Bool: return op.attrs.set(name, only(list(stored.ints())) != 0);
      case Kind::Int: return op.attrs.set(name, only(list(stored.ints())));
      case Kind::Float: return op.attrs.set(name, only(list(stored.floats())));
      case Kind::String: return op.attrs.set(name, only(strings(stored)));
      case Kind::Ints: return op.attrs.set(name, list(stored.ints()));
      case Kind::Floats: return op.attrs.set(name, list(stored.floats()));
      case Kind::Strings: return op.attrs.set(name, strings(stored));
      case Kind::Tensor: return op.attrs.set(name, tensor(stored.tensor(), "attribute", name));
      case Kind::Sharding: return op.attrs.set(name, sharding(stored.sharding()));
      case Kind::Value: return op.attr_operands.push_back({name, use(only(list(stored.ints())))});
        // clang-format on
    }
  }

  void read_op(const schema::Op& stored, Emitter& emitter, int depth) {
    Op op;
    op.name = string(stored.name());
    op.location = string(stored.location());
    for (const int32_t number : list(stored.operands()))
      op.operands.push_back(number == -1 ? kNoValue : use(number));
    require_attribute_count(stored.attributes()->size());
    for (const schema::Attribute* attribute : *stored.attributes()) read_attribute(*attribute, op);
    for (const schema::Block* block : *stored.regions()) {
      Block region;
      Emitter inner(emitter, region);
      read_block(*block, region, inner, depth + 1);
      op.regions.push_back(std::move(region));
    }
    std::vector<Type> types;
    for (const schema::Value* result : *stored.results()) types.push_back(type(*result));
    // This also gives the op any attribute that it has gained since the file was written.
    // As in the text form, a dim that inference knows is not left dynamic.
    const size_t stored_count = types.size();
    types = emitter.check(op, types);
    if (types.size() != stored_count)
      fail_at(op.location, "{}: it has {} results, not {}", op.name, types.size(), stored_count);
    for (size_t i = 0; i < types.size(); ++i)
      op.results.push_back(define(*stored.results()->Get(i), std::move(types[i])));
    emitter.choose_stream(op);
    emitter.keep(std::move(op));
  }

  void read_block(const schema::Block& stored, Block& block, Emitter& emitter, int depth) {
    if (depth > kMaxNesting) fail("regions may nest {} deep at most", kMaxNesting);
    for (const schema::Value* argument : *stored.arguments()) {
      block.arguments.push_back(define(*argument, type(*argument)));
    }
    for (const schema::Op* op : *stored.ops()) read_op(*op, emitter, depth);
  }

  const schema::Program& program_;
  std::string_view segments_;
  std::shared_ptr<const void> owner_;
  size_t allowance_;          // bytes of lists and strings
  size_t element_allowance_;  // bytes of tensors
  Module module_;
};

}  // namespace

bool has_binary_identifier(std::string_view bytes) {
  return bytes.size() >= 8 && schema::ProgramBufferHasIdentifier(bytes.data());
}

Module read_binary(std::string_view bytes, const std::shared_ptr<const void>& owner,
                   const std::string& source) {
  try {
    verify_binary(bytes);
    Module module = Decoder(bytes, owner).decode();
    require_portable(module);
    verify(module);
    module.source = source;
    return module;
  } catch (const Error& error) {
    // An op's own location is where it was first written, so the file is named as well.
    throw Error(error.kind(), error.what(), source);
  }
}

}  // namespace pirogue
