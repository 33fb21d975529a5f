#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "pirogue/mesh.h"
#include "pirogue/options.h"
#include "pirogue/program.h"
#include "pirogue/tensor.h"

namespace pirogue {

// A global tensor that lies in pieces on the ranks of a mesh. Immutable; copies share the pieces.
class ShardedTensor {
 public:
  // Splits `global`. `dims` is written as in the text form: "[dp, _]".
  ShardedTensor(const Tensor& global, const Mesh& mesh, std::string_view dims);

  DType dtype() const;
  const Shape& shape() const;
  const Mesh& mesh() const;
  // The sharding, as the constructor takes it.
  std::string dims() const;

  // The piece on `rank`, which must be in the mesh. In a job, a process has only its own piece's elements.
  const Shape& local_shape(int rank) const;
  const Tensor& local(int rank) const;

  ShardedTensor reshard(const Mesh& mesh, std::string_view dims) const;
  Tensor gather() const;

  // For the library's own use.
  struct Pieces;
  explicit ShardedTensor(std::shared_ptr<const Pieces> pieces) : pieces_(std::move(pieces)) {}
  const Pieces& pieces() const { return *pieces_; }

 private:
  std::shared_ptr<const Pieces> pieces_;
};

// A program ready to run. Immutable and thread-safe; copies share the weights and the cache of executables.
class Model {
 public:
  explicit Model(const Program& program, CompileOptions options = {});

  // From the saved programs of all ranks, in order, each of which becomes a thread.
  static Model of_ranks(const std::vector<Program>& programs, CompileOptions options = {});

  // How many executables have been compiled: one for each set of input shapes met.
  int64_t plans_compiled() const;

  // For the library's own use.
  class Impl;
  explicit Model(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}
  const std::shared_ptr<Impl>& impl() const { return impl_; }

 private:
  std::shared_ptr<Impl> impl_;
};

using Inputs = std::map<std::string, std::variant<Tensor, ShardedTensor>>;

// Runs a model, and holds its working memory and its `state` values. A call fails while another thread is in
// one. It can go on after a failed run, which may have updated some states and not others.
class Session {
 public:
  explicit Session(const Model& model);
  ~Session();
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;

  // Returns the global outputs, in fetch order. They are the caller's: no later run changes them.
  std::vector<Tensor> run(const Inputs& inputs);
  // The same, into the caller's tensors. One that has its output's type is overwritten, and with it its
  // copies; any other is replaced, as is one that shares memory with an input. So with the same `outputs`, a
  // warm run allocates nothing, unless some shape depends on data.
  void run_into(const Inputs& inputs, std::vector<Tensor>& outputs);
  // Like `run`, with each output left as the ranks hold it.
  std::vector<ShardedTensor> run_sharded(const Inputs& inputs);

  // Compiles for these inputs' shapes now, so that the first run does not have to.
  void prepare(const Inputs& inputs);
  // The states, as global tensors. In a job, every process makes these calls, with the same values. A name
  // that starts with "extra." needs no state: the session just keeps that tensor, and saves it with the
  // others. One of the names is "pirogue.random_key", the place in the random numbers.
  std::vector<std::string> state_names() const;
  Tensor state(const std::string& name) const;
  void set_state(const std::string& name, const Tensor& value);
  // Every state, and the place in the random numbers, as one .safetensors file, which loads on any mesh. It
  // appears whole or not at all. In a job each process writes its own part, so all must see the file's
  // folder.
  void save_state(const std::string& path) const;
  void load_state(const std::string& path);
  // Sets every state back to its first value, and starts the random numbers again from the seed.
  void reset_state();
  // Starts the random numbers again from `seed`, which is 0 at first. The processes of a job must give the
  // same.
  void set_seed(uint64_t seed);
  // Each later run asks `should_stop` some twenty times a second, between two ops and on the thread that
  // began it, and fails if the answer is yes.
  void stop_when(std::function<bool()> should_stop);
  // What each rank received from other ranks in the last run.
  std::vector<int64_t> bytes_received() const;
  // What each rank holds after a run: its weights, states, inputs, outputs and working memory. A weight that
  // thread ranks share counts for each, and a value whose size depends on data for none.
  std::vector<int64_t> memory_bytes() const;

  // For the library's own use.
  class Impl;
  Impl& impl() { return *impl_; }

 private:
  std::unique_ptr<Impl> impl_;
};

}  // namespace pirogue
