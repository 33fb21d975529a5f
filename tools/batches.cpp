#include "tools/batches.h"

#include <algorithm>
#include <cstring>

#include "ir/attribute.h"
#include "ir/host_tensor.h"
#include "ir/support/error.h"

namespace pirogue::tools {
namespace {

constexpr const char* kNextRow = "extra.next_row";

bool is_batched(const Type& type, int64_t rows) { return type.rank() > 0 && type.shape[0] == rows; }

}  // namespace

int64_t rows_to_batch(const std::map<std::string, Type>& inputs) {
  const std::pair<const std::string, Type>* longest = nullptr;
  for (const auto& input : inputs) {
    const Type& type = input.second;
    if (type.kind != ValueKind::Dense || !type.lod.empty())
      fail("--batch takes rows of dense tensors with no offsets, and '{}' is not one", input.first);
    if (type.rank() > 0 && (longest == nullptr || type.shape[0] > longest->second.shape[0])) longest = &input;
  }
  if (longest == nullptr || longest->second.shape[0] == 0) fail("--batch needs an input that has rows");
  const int64_t rows = longest->second.shape[0];
  for (const auto& [name, type] : inputs) {
    if (type.rank() > 0 && type.shape[0] != 1 && type.shape[0] != rows)
      fail("--batch needs inputs with as many rows, but '{}' has {} and '{}' has {}", longest->first, rows,
           name, type.shape[0]);
  }
  return rows;
}

std::map<std::string, Type> types_of_batch(std::map<std::string, Type> inputs, int64_t batch) {
  const int64_t rows = batch > 0 ? rows_to_batch(inputs) : -1;
  for (auto& input : inputs) {
    if (batch > 0 && is_batched(input.second, rows)) input.second.shape[0] = batch;
  }
  return inputs;
}

Batches::Batches(Inputs all, int64_t batch) : all_(std::move(all)), batch_(batch) {
  if (batch == 0) return;
  std::map<std::string, Type> types;
  for (const auto& [name, input] : all_) types[name] = type_of(std::get<Tensor>(input));
  rows_ = rows_to_batch(types);
}

void Batches::resume_from(const Session& session) {
  if (std::ranges::count(session.state_names(), std::string(kNextRow)) == 0) return;
  const Ints place = to_ints(session.state(kNextRow));
  if (place.size() != 1 || place[0] < 0) fail("the checkpoint's '{}' is not the number of a row", kNextRow);
  start_ = place[0] % rows_;
}

void Batches::note_place(Session& session, int steps) const {
  if (batch_ > 0) session.set_state(kNextRow, Tensor::of<int64_t>({}, {first_row(steps)}));
}

Inputs Batches::at(int step) const {
  Inputs inputs = all_;
  for (auto& input : inputs) {
    Tensor& tensor = std::get<Tensor>(input.second);
    if (batch_ == 0 || !is_batched(type_of(tensor), rows_)) continue;
    Shape shape = tensor.shape();
    shape[0] = batch_;
    Tensor batch = uninitialized_tensor(tensor.dtype(), shape);
    const size_t row_bytes = tensor.byte_size() / rows_;
    for (int64_t row = 0; row < batch_ && row_bytes > 0; ++row) {
      std::memcpy(static_cast<std::byte*>(batch.data()) + row * row_bytes,
                  static_cast<const std::byte*>(tensor.data()) + (first_row(step) + row) % rows_ * row_bytes,
                  row_bytes);
    }
    tensor = std::move(batch);
  }
  return inputs;
}

}  // namespace pirogue::tools
