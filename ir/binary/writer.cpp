#include <program_generated.h>

#include <bit>

#include "ir/binary.h"
#include "ir/op_def.h"
#include "ir/support/checksum.h"

namespace pirogue {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are saved as they lie in memory");
static_assert(static_cast<int>(schema::DType::MAX) == static_cast<int>(DType::C128));

template <class T>
using Offset = flatbuffers::Offset<T>;

constexpr size_t kCacheLine = 64;
constexpr size_t kPage = 4096;

size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

struct Segment {
  size_t offset;
  Tensor tensor;
};

// Builds the FlatBuffer, and notes where each tensor's elements go.
class Encoder {
 public:
  // With no `segments_start` it is only to be measured, and reads no elements.
  Encoder(const Module& module, std::optional<size_t> segments_start)
      : module_(module), is_trial_(!segments_start), numbers_(module.values.size(), -1) {
    const auto meshes = each(module.meshes, [&](const MeshRef& item) { return mesh(*item); });
    const auto body = block(module.body);
    const auto weights = each(module.weights, [&](const auto& weight) {
      const auto name = builder_.CreateString(weight.first);
      return schema::CreateWeight(builder_, name, tensor(weight.second));
    });
    schema::FinishProgramBuffer(builder_, schema::CreateProgram(builder_, kFormatVersion, meshes, body,
                                                                weights, module.rank.value_or(-1),
                                                                segments_start.value_or(1), segments_size_));
  }

  std::string_view buffer() const {
    return {reinterpret_cast<const char*>(builder_.GetBufferPointer()), builder_.GetSize()};
  }
  const std::vector<Segment>& segments() const { return segments_; }

 private:
  template <class Items, class Encode, class Table = std::invoke_result_t<Encode, typename Items::value_type>>
  Offset<flatbuffers::Vector<Table>> each(const Items& items, Encode encode) {
    std::vector<Table> tables;
    for (const auto& item : items) tables.push_back(encode(item));
    return builder_.CreateVector(tables);
  }

  Offset<schema::Mesh> mesh(const Mesh& mesh) {
    const auto name = builder_.CreateString(mesh.name());
    const auto axes = each(mesh.axes(), [&](const Mesh::Axis& axis) {
      return schema::CreateAxis(builder_, builder_.CreateString(axis.name), axis.size);
    });
    return schema::CreateMesh(builder_, name, axes, builder_.CreateVector(mesh.ranks()));
  }

  Offset<schema::Sharding> sharding(const Sharding& sharding) {
    const auto found = std::find_if(module_.meshes.begin(), module_.meshes.end(),
                                    [&](const MeshRef& mesh) { return same_mesh(mesh, sharding.mesh); });
    if (found == module_.meshes.end()) fail("the mesh @{} is not declared", sharding.mesh->name());
    const auto dims =
        each(sharding.dims, [&](const Axes& axes) { return schema::CreateDimDirect(builder_, &axes); });
    return schema::CreateSharding(builder_, found - module_.meshes.begin(), dims,
                                  builder_.CreateVector(sharding.partial),
                                  static_cast<schema::Reduction>(sharding.reduction));
  }

  Offset<schema::Tensor> tensor(const Tensor& tensor) {
    if (tensor.is_list() || tensor.is_selected_rows()) fail("only dense tensors can be saved");
    const size_t offset = round_up(segments_size_, tensor.byte_size() >= 16 * kPage ? kPage : kCacheLine);
    segments_.push_back({offset, tensor});
    segments_size_ = offset + tensor.byte_size();
    return schema::CreateTensorDirect(builder_, static_cast<schema::DType>(tensor.dtype()), &tensor.shape(),
                                      offset, is_trial_ ? 1 : checksum(tensor));
  }

  Offset<schema::Value> define(ValueId id) {
    numbers_[id] = defined_++;
    const Value& value = module_.value(id);
    const auto placed = value.sharding ? sharding(*value.sharding) : Offset<schema::Sharding>();
    const auto name = builder_.CreateString(value.name);
    const auto shape = builder_.CreateVector(value.type.shape);
    const auto global_shape = value.sharding && module_.rank ? builder_.CreateVector(value.global_shape)
                                                             : Offset<flatbuffers::Vector<int64_t>>();
    return schema::CreateValue(builder_, name, static_cast<schema::DType>(value.type.dtype), shape,
                               static_cast<schema::ValueKind>(value.type.kind), placed, value.derived,
                               global_shape);
  }

  struct Fields {
    Offset<flatbuffers::Vector<int64_t>> ints;
    Offset<flatbuffers::Vector<double>> floats;
    Offset<flatbuffers::Vector<Offset<flatbuffers::String>>> strings;
    Offset<schema::Tensor> tensor;
    Offset<schema::Sharding> sharding;
  };
  Fields fields(bool value) { return fields(int64_t{value}); }
  Fields fields(int64_t value) { return fields(Ints{value}); }
  Fields fields(double value) { return fields(Floats{value}); }
  Fields fields(const std::string& value) { return fields(Strings{value}); }
  Fields fields(const Ints& value) { return {.ints = builder_.CreateVector(value)}; }
  Fields fields(const Floats& value) { return {.floats = builder_.CreateVector(value)}; }
  Fields fields(const Strings& value) { return {.strings = builder_.CreateVectorOfStrings(value)}; }
  Fields fields(const Tensor& value) { return {.tensor = tensor(value)}; }
  Fields fields(const Sharding& value) { return {.sharding = sharding(value)}; }

  Offset<schema::Attribute> attribute(const std::string& name, schema::AttributeKind kind,
                                      const Fields& held) {
    return schema::CreateAttribute(builder_, builder_.CreateSharedString(name), kind, held.ints, held.floats,
                                   held.strings, held.tensor, held.sharding);
  }

  std::vector<Offset<schema::Attribute>> attributes(const Op& op) {
    std::vector<Offset<schema::Attribute>> tables;
    for (const Attrs::Entry& entry : op.attrs) {
      // The schema lists the kinds in the variant's order.
      static_assert(std::variant_size_v<Attribute::Variant> ==
                    static_cast<size_t>(schema::AttributeKind::Value));
      const Attribute::Variant& held = entry.second.variant();
      tables.push_back(attribute(entry.first, static_cast<schema::AttributeKind>(held.index()),
                                 std::visit([&](const auto& value) { return this->fields(value); }, held)));
    }
    for (const AttrOperand& operand : op.attr_operands) {
      tables.push_back(
          attribute(operand.name, schema::AttributeKind::Value, fields(int64_t{numbers_[operand.value]})));
    }
    return tables;
  }

  Offset<schema::Op> op(const Op& op) {
    std::vector<int32_t> numbers;
    for (const ValueId id : op.operands) numbers.push_back(id == kNoValue ? -1 : numbers_[id]);
    const auto name = builder_.CreateSharedString(op.name);
    const auto operands = builder_.CreateVector(numbers);
    const auto attrs = builder_.CreateVector(attributes(op));
    const auto regions = each(op.regions, [&](const Block& region) { return block(region); });
    const auto results = each(op.results, [&](ValueId id) { return define(id); });
    return schema::CreateOp(builder_, name, operands, attrs, regions, results,
                            builder_.CreateString(op.location));
  }

  Offset<schema::Block> block(const Block& block) {
    const auto arguments = each(block.arguments, [&](ValueId id) { return define(id); });
    return schema::CreateBlock(builder_, arguments,
                               each(block.ops, [&](const Op& item) { return op(item); }));
  }

  const Module& module_;
  bool is_trial_;
  flatbuffers::FlatBufferBuilder builder_;
  std::vector<int32_t> numbers_;  // by value
  int32_t defined_ = 0;
  std::vector<Segment> segments_;
  size_t segments_size_ = 0;
};

}  // namespace

void require_portable(const Module& module) {
  walk(module.body, [](const Op& op) {
    if (op.def != nullptr && op.def->has(kInternal)) {
      fail_at(op.location, "{}: an op that is made for one machine cannot be in a saved program", op.name);
    }
  });
}

void write_binary(const Module& module, const std::function<void(std::string_view)>& write) {
  require_portable(module);
  // The buffer says where it ends, so a first one is built to be measured.
  const Encoder trial(module, std::nullopt);
  const bool has_large =
      std::any_of(trial.segments().begin(), trial.segments().end(),
                  [](const Segment& segment) { return segment.tensor.byte_size() >= kPage; });
  const size_t start = round_up(trial.buffer().size() + sizeof(uint64_t), has_large ? kPage : kCacheLine);
  const Encoder encoder(module, start);
  size_t written = 0;
  const auto write_at = [&](size_t offset, std::string_view bytes) {
    write(std::string(offset - written, '\0'));
    write(bytes);
    written = offset + bytes.size();
  };
  std::string head(encoder.buffer());
  head.resize(start - sizeof(uint64_t));
  const uint64_t sum = checksum(head);
  write_at(0, head);
  write_at(head.size(), {reinterpret_cast<const char*>(&sum), sizeof sum});
  for (const Segment& segment : encoder.segments()) {
    write_at(start + segment.offset,
             {static_cast<const char*>(segment.tensor.data()), segment.tensor.byte_size()});
  }
}

}  // namespace pirogue
