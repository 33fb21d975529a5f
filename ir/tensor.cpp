#include "pirogue/tensor.h"

#include <atomic>
#include <cstring>

#include "ir/host_tensor.h"
#include "ir/support/error.h"

namespace pirogue {

namespace {

// The items of a list, and room for more. Lists that grew from one another share it, and each sees a prefix.
struct ItemStore {
  ItemStore(std::vector<Tensor> given, size_t room) : items(std::move(given)), taken(items.size()) {
    items.resize(items.size() + room);
  }

  std::vector<Tensor> items;
  std::atomic<size_t> taken;
};

void note_item_shape(Shape& common, const Shape& item) {
  for (size_t dim = 0; dim < common.size(); ++dim) {
    if (dim >= item.size() || item[dim] != common[dim]) common[dim] = kDynamic;
  }
}

}  // namespace

struct Tensor::Structure {
  ValueKind kind = ValueKind::Dense;
  Lod lod;
  std::vector<int64_t> rows;
  int64_t height = 0;
  std::shared_ptr<ItemStore> store;
  size_t item_count = 0;
  Shape item_shape;
};

namespace {

int64_t checked_size(const Shape& shape) {
  if (!is_static(shape)) fail("a tensor cannot have the shape {}", list_string(shape));
  if (shape.size() > kMaxRank) fail("a tensor may have {} dims, not {}", kMaxRank, shape.size());
  return element_count(shape);
}

void check_lod(const Lod& lod, const Shape& shape) {
  if (!lod.empty() && shape.empty()) fail("a scalar cannot have sequence offsets");
  for (size_t level = 0; level < lod.size(); ++level) {
    const std::vector<int64_t>& offsets = lod[level];
    const int64_t end = level + 1 < lod.size() ? static_cast<int64_t>(lod[level + 1].size()) - 1 : shape[0];
    if (offsets.empty() || offsets.front() != 0 || offsets.back() != end ||
        !std::is_sorted(offsets.begin(), offsets.end())) {
      fail("the sequence offsets {} must rise from 0 to {}", list_string(offsets), end);
    }
  }
}

}  // namespace

Tensor::Tensor() : shape_{0} {}

Tensor::Tensor(DType dtype, Shape shape) : Tensor(uninitialized_tensor(dtype, std::move(shape))) {
  std::memset(data(), 0, byte_size());
}

Tensor Tensor::wrap(DType dtype, Shape shape, const void* data, std::shared_ptr<const void> owner) {
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.size_ = checked_size(shape);
  tensor.shape_ = std::move(shape);
  if (data == nullptr && tensor.size_ > 0) fail("a tensor of {} elements cannot wrap null", tensor.size_);
  tensor.data_ = std::shared_ptr<void>(std::move(owner), const_cast<void*>(data));
  return tensor;
}

Tensor Tensor::selected_rows(Tensor values, std::vector<int64_t> rows, int64_t height) {
  if (values.shape().empty() || values.shape()[0] != static_cast<int64_t>(rows.size())) {
    fail("{} row ids do not fit values of shape {}", rows.size(), shape_string(values.shape()));
  }
  if (height < 0) fail("selected rows cannot have the height {}", height);
  for (const int64_t row : rows) {
    if (row < 0 || row >= height) fail("the row id {} is outside the height {}", row, height);
  }
  values.structure_ = std::make_shared<Structure>(
      Structure{.kind = ValueKind::SelectedRows, .rows = std::move(rows), .height = height});
  return values;
}

Tensor Tensor::list(DType dtype, std::vector<Tensor> items) {
  Tensor tensor;
  tensor.dtype_ = dtype;
  Structure list{.kind = ValueKind::List, .item_count = items.size()};
  list.item_shape = items.empty() ? tensor.shape() : items[0].shape();
  for (const Tensor& item : items) note_item_shape(list.item_shape, item.shape());
  list.store = std::make_shared<ItemStore>(std::move(items), 0);
  tensor.structure_ = std::make_shared<Structure>(std::move(list));
  return tensor;
}

Tensor Tensor::appended(Tensor item) const {
  if (!is_list()) fail("only a list can take another item");
  Structure longer = *structure_;
  const size_t place = longer.item_count++;
  if (place == 0) longer.item_shape = item.shape();
  note_item_shape(longer.item_shape, item.shape());
  // The first list to claim the next place gets it. Any other moves to a store of twice its length.
  size_t unclaimed = place;
  if (place == longer.store->items.size() ||
      !longer.store->taken.compare_exchange_strong(unclaimed, place + 1)) {
    longer.store = std::make_shared<ItemStore>(std::vector(items().begin(), items().end()), place + 1);
    ++longer.store->taken;
  }
  longer.store->items[place] = std::move(item);
  Tensor tensor = *this;
  tensor.structure_ = std::make_shared<Structure>(std::move(longer));
  return tensor;
}

const Shape& Tensor::item_shape() const { return is_list() ? structure_->item_shape : shape_; }

size_t Tensor::byte_size() const { return static_cast<size_t>(size_) * pirogue::byte_size(dtype_); }

Tensor Tensor::reshaped(Shape shape) const {
  if (checked_size(shape) != size_) {
    fail("cannot reshape {} to {}", shape_string(shape_), shape_string(shape));
  }
  Tensor tensor = *this;
  tensor.shape_ = std::move(shape);
  tensor.structure_.reset();
  return tensor;
}

Tensor Tensor::with_lod(Lod lod) const {
  if (lod == this->lod()) return *this;
  if (is_list() || is_selected_rows()) fail("only a dense tensor can have sequence offsets");
  check_lod(lod, shape_);
  Tensor tensor = *this;
  tensor.structure_ = lod.empty() ? nullptr : std::make_shared<Structure>(Structure{.lod = std::move(lod)});
  return tensor;
}

const Lod& Tensor::lod() const {
  static const Lod none;
  return structure_ ? structure_->lod : none;
}

bool Tensor::is_selected_rows() const { return structure_ && structure_->kind == ValueKind::SelectedRows; }
std::span<const int64_t> Tensor::rows() const {
  return structure_ ? structure_->rows : std::span<const int64_t>();
}
int64_t Tensor::height() const { return structure_ ? structure_->height : 0; }
bool Tensor::is_list() const { return structure_ && structure_->kind == ValueKind::List; }
std::span<const Tensor> Tensor::items() const {
  if (!is_list()) return {};
  return std::span(structure_->store->items).first(structure_->item_count);
}

void Tensor::require_dtype(DType dtype) const {
  if (dtype != dtype_) fail("the tensor holds {}, not {}", to_string(dtype_), to_string(dtype));
}

void Tensor::require_size(const Shape& shape, size_t size) {
  if (static_cast<int64_t>(size) != checked_size(shape))
    fail("{} values do not fill the shape {}", size, shape_string(shape));
}

}  // namespace pirogue
