#include "interpreter/checkpoint.h"

#include <algorithm>
#include <cmath>

#include "frontend/data/safetensors.h"
#include "frontend/files/atomic_file.h"
#include "interpreter/fingerprint.h"
#include "passes/random_keys.h"
#include "pirogue/files.h"

namespace pirogue {
namespace {

// Does `work`, and in a job waits for all, who then share any failure.
void together(Job::Impl* job, std::string_view purpose, const std::function<std::vector<Claim>()>& work) {
  if (job != nullptr) return agree(*job, purpose, work);
  work();
}

// Calls `write` with each stretch of the box that is unbroken in the global tensor: its offsets there and in
// the box, and its length, in elements.
void for_each_stretch(const Shape& shape, const Box& box,
                      const std::function<void(int64_t, int64_t, int64_t)>& write) {
  const Shape sizes = shape_of(box), strides = strides_of(shape);
  size_t outer = shape.size();
  int64_t length = 1;
  for (bool is_whole = true; outer > 0 && is_whole; is_whole = sizes[outer] == shape[outer])
    length *= sizes[--outer];
  for (int64_t local = 0; local < element_count(sizes); local += length) {
    int64_t global = 0, rest = local;
    for (size_t dim = shape.size(); dim-- > 0; rest /= sizes[dim])
      global += (box[dim].begin + rest % sizes[dim]) * strides[dim];
    write(global, local, length);
  }
}

// Short stretches would each cost a call of the system, so such pieces are first exchanged for as many whole
// rows.
Pieces in_long_stretches(const Pieces& pieces) {
  constexpr int64_t kShortBytes = 1024;
  const Shape& shape = pieces.type.shape;
  Sharding by_rows = pieces.sharding;
  int64_t bytes = pieces.type.byte_size();
  for (size_t dim = 1; dim < shape.size() && pieces.type.size() > 0; ++dim) {
    if (by_rows.dims[dim].empty()) continue;
    bytes = element_count(std::span(shape).subspan(dim)) * static_cast<int64_t>(byte_size(pieces.type.dtype));
    for (const int axis : std::exchange(by_rows.dims[dim], {})) by_rows.dims[0].push_back(axis);
  }
  const int64_t ranks = by_rows.mesh->size();
  const bool pays = by_rows != pieces.sharding && bytes < kShortBytes * ranks && shape[0] >= ranks;
  return pays ? rearrange(pieces, by_rows) : pieces;
}

template <class Float>
bool holds_nan(const Tensor& tensor) {
  return tensor.dtype() == DTypeOf<Float>::value &&
         std::ranges::any_of(tensor.values<Float>(), [](Float value) { return std::isnan(value); });
}

// Of replicas, the first writes.
void write_own_pieces(const Pieces& pieces, bool refuses_nan, const FilePatcher& file, int64_t start,
                      const Job::Impl* job) {
  const Mesh& mesh = *pieces.sharding.mesh;
  const auto unit = static_cast<int64_t>(byte_size(pieces.type.dtype));
  for (int position = 0; position < mesh.size(); ++position) {
    const int rank = mesh.ranks()[position];
    if ((job != nullptr && job->rank() != rank) || !is_first_replica(pieces.sharding, position)) continue;
    if (refuses_nan &&
        (holds_nan<float>(pieces.locals[position]) || holds_nan<double>(pieces.locals[position])))
      fail_run("it holds NaN, from a gradient that was not finite, so no checkpoint is written");
    const auto* bytes = static_cast<const char*>(pieces.locals[position].data());
    for_each_stretch(
        pieces.type.shape, *box_of(pieces.type.shape, pieces.sharding, rank),
        [&](int64_t global, int64_t local, int64_t length) {
          file.write_at(start + global * unit, {bytes + local * unit, static_cast<size_t>(length * unit)});
        });
  }
}

}  // namespace

void save_checkpoint(const States& states, const std::vector<Port>& declared, const std::string& path,
                     Job::Impl* job) {
  std::vector<Port> ports = states.with_extras(declared);
  // The widest elements first, so that all are aligned.
  std::ranges::stable_sort(ports, std::greater(),
                           [](const Port& port) { return byte_size(port.type.dtype); });
  std::vector<std::pair<std::string, Type>> types;
  int64_t bytes = 0;
  for (const Port& port : ports)
    bytes += types.emplace_back(port.name, Type{port.type.dtype, port.outer_shape}).second.byte_size();

  std::optional<AtomicFile> file;
  std::string header;
  together(job, "starting a checkpoint", [&] {
    header = located(path, "", [&] { return safetensors_header(types); });
    if (job == nullptr || job->rank() == 0) {
      file.emplace(path).leave_room(header.size() + bytes);
      FilePatcher(file->working_path(), path).write_at(0, header);
    }
    return std::vector<Claim>{
        {"states", fingerprint(header),
         fmt::format("{} of them (fingerprint {})", ports.size(), fingerprint(header))}};
  });
  std::string working_path = file ? file->working_path() : "";
  if (job != nullptr) working_path = job->share(working_path, "starting a checkpoint")[0];

  std::optional<FilePatcher> patcher;
  auto start = static_cast<int64_t>(header.size());
  for (const Port& port : ports) {
    const Pieces pieces = in_long_stretches(states.pieces(port));
    together(job, "writing a checkpoint", [&] {
      if (!patcher) patcher.emplace(working_path, path);
      located(path, fmt::format("the state '{}'", port.name),
              [&] { write_own_pieces(pieces, port.first.has_value(), *patcher, start, job); });
      if (&port == &ports.back()) patcher->sync();
      return std::vector<Claim>{};
    });
    start += port.type.byte_size();
  }
  together(job, "ending a checkpoint", [&] {
    if (file) file->commit();
    return std::vector<Claim>{};
  });
}

std::map<std::string, Tensor> map_checkpoint(const std::vector<Port>& declared, const std::string& path,
                                             Job::Impl* job) {
  std::map<std::string, Tensor> tensors;
  together(job, "comparing checkpoints", [&] {
    tensors = map_safetensors(path);
    std::map<std::string, Type> wanted = {{std::string(kRandomKeyState), {DType::I64}}};
    for (const Port& port : declared) {
      wanted[port.name] = {port.type.dtype, port.outer_shape};
      if (!tensors.contains(port.name))
        fail_at(path, "it lacks the state '{}'; to start from its weights alone, load it as the parameters",
                port.name);
    }
    Module contents;
    for (const auto& [name, tensor] : tensors) {
      if (!wanted.contains(name) && !is_extra_state(name))
        fail_at(path,
                "it has '{}', which is no state of this program; to start from its weights alone, load it as "
                "the parameters",
                name);
      if (wanted.contains(name) && wanted.at(name) != type_of(tensor))
        fail_at(path, "the state '{}' is {}, but the file holds {}", name, to_string(wanted.at(name)),
                to_string(type_of(tensor)));
      contents.weights.emplace(name, tensor);
    }
    const std::string key = job != nullptr ? fingerprint_of_weights(contents) : "";
    return std::vector<Claim>{{"checkpoints", key, fmt::format("{} (fingerprint {})", path, key)}};
  });
  return tensors;
}

}  // namespace pirogue
