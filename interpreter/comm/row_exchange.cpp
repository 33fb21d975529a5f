#include "interpreter/comm/row_exchange.h"

#include <algorithm>
#include <cstring>

#include "ir/host_tensor.h"
#include "kernels/common/axis_view.h"

namespace pirogue {
namespace {

// Where each shard of a dim begins, and last where the dim ends, with `each` rows for an index.
Ints shard_bounds(const RowMove& move, int64_t size, int64_t each) {
  Ints bounds = {0};
  for (int shard = 0; shard < move.shards(); ++shard)
    bounds.push_back(shard_range(size, *move.from.mesh, move.from.dims[move.axis], shard).end * each);
  return bounds;
}

int shard_with(const Ints& bounds, int64_t row) {
  return static_cast<int>(std::ranges::upper_bound(bounds, row) - bounds.begin()) - 1;
}

// By shard, the operand's rows that it wants, in the order of its result.
std::vector<Ints> wanted_rows(const RowMove& move, const Ints& ids) {
  const int64_t size = move.sends() ? move.table_rows : move.shape[move.axis];
  const Ints bounds = shard_bounds(move, move.sends() ? size : move.count, 1);
  std::vector<Ints> wanted(move.shards());
  for (int64_t i = 0; i < move.count; ++i) {
    if (ids[i] < -size || ids[i] >= size)
      fail("the index {} is out of range for a dim of size {}", ids[i], size);
    const int64_t named = ids[i] < 0 ? ids[i] + size : ids[i];
    wanted[shard_with(bounds, move.sends() ? named : i)].push_back(move.sends() ? i : named);
  }
  return wanted;
}

template <class Item>
std::vector<Item> with_one_row_dim(std::vector<Item> dims, const RowMove& move, Item rows) {
  dims.erase(dims.begin() + move.axis + 1, dims.begin() + move.axis + move.dims);
  dims[move.axis] = std::move(rows);
  return dims;
}

// Row i of `to` becomes row places[i] of `from`.
void copy_rows(const void* from, const Shape& from_shape, const Ints& places, void* to, int64_t to_rows,
               int axis, DType dtype) {
  const AxisView view(from_shape, axis);
  const int64_t bytes = view.inner * static_cast<int64_t>(byte_size(dtype));
  for (int64_t outer = 0; outer < view.outer && bytes > 0; ++outer) {
    for (int64_t row = 0; row < std::ssize(places); ++row) {
      if (places[row] < 0) continue;
      std::memcpy(static_cast<std::byte*>(to) + (outer * to_rows + row) * bytes,
                  static_cast<const std::byte*>(from) + (outer * view.length + places[row]) * bytes, bytes);
    }
  }
}

}  // namespace

RowExchange::RowExchange(const RowMove& move, const Ints& ids, int rank, const Exchange& of_op) {
  const Mesh& mesh = *move.from.mesh;
  const int mine = shard_index(mesh, move.from.dims[move.axis], coordinates_at(mesh, mesh.position_of(rank)));
  const Ints held = shard_bounds(move, move.shape[move.axis],
                                 element_count(std::span(move.shape).subspan(move.axis + 1, move.dims - 1)));
  std::vector<Ints> wanted = wanted_rows(move, ids);
  const Ints own = wanted[mine];
  Ints packed(move.shards());  // how many rows each shard packs
  for (Ints& rows : wanted) {
    std::ranges::sort(rows);
    rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
    for (const int64_t row : rows) ++packed[shard_with(held, row)];
  }
  const int64_t room = std::ranges::max(packed);

  std::vector<Window> windows;
  std::ranges::fill(packed, 0);
  for (const Ints& rows : wanted) {
    Window& window = windows.emplace_back();
    for (const int64_t row : rows) {
      const int holder = shard_with(held, row);
      const int64_t place = holder * room + packed[holder]++;
      if (window.empty() || window.back().start + window.back().count != place) window.push_back({place, 0});
      ++window.back().count;
      if (holder == mine) sent.push_back(row - held[mine]);
    }
  }
  places.assign(move.sends() ? move.count : std::ssize(own), -1);
  for (size_t i = 0; i < own.size(); ++i)
    places[move.sends() ? own[i] : i] = std::ranges::lower_bound(wanted[mine], own[i]) - wanted[mine].begin();

  const Shape local = local_shape(move.shape, {move.from}, rank).value();
  operand_shape = with_one_row_dim(local, move, held[mine + 1] - held[mine]);
  packed_shape = with_one_row_dim(local, move, room);
  received_shape = with_one_row_dim(local, move, static_cast<int64_t>(wanted[mine].size()));
  Distribution to{move.from};
  to.sharding.dims = with_one_row_dim(move.from.dims, move, move.from.dims[move.axis]);
  to.windows.resize(local.size() - move.dims + 1);
  to.windows[move.axis] = std::move(windows);
  exchange.emplace(Move(with_one_row_dim(move.shape, move, room * move.shards()), to.sharding, to),
                   move.dtype, rank, of_op.name, of_op.location);
  exchange->planned_for = &of_op;
}

void RowExchanger::run(const RowMove& move, const Tensor& ids, int rank, const Exchange& of_op,
                       const void* operand, void* result, Communicator& communicator, cpu::ThreadPool& pool) {
  const RowExchange& plan = plan_.emplace(move, to_ints(ids), rank, of_op);
  const auto make_room = [&](std::vector<std::byte>& buffer, const Shape& shape) {
    buffer.resize(std::max(buffer.size(), element_count(shape) * byte_size(move.dtype)));
  };
  make_room(packed_, plan.packed_shape);
  make_room(received_, plan.received_shape);
  copy_rows(operand, plan.operand_shape, plan.sent, packed_.data(), plan.packed_shape[move.axis], move.axis,
            move.dtype);
  communicator.run(*plan.exchange, packed_.data(), received_.data(), pool);
  copy_rows(received_.data(), plan.received_shape, plan.places, result, std::ssize(plan.places), move.axis,
            move.dtype);
}

}  // namespace pirogue
