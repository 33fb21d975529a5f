#include "interpreter/model_impl.h"
#include "interpreter/thread_ranks.h"

namespace pirogue {

class Session::Impl {
 public:
  explicit Impl(std::shared_ptr<Model::Impl> model)
      : model_(std::move(model)), ranks(model_->machine(), model_->module().rank_count()) {}

  void prepare(const Inputs& inputs) {
    const std::vector<Type> types = model_->types_of(inputs);
    if (ranks.plan() == nullptr || ranks.plan()->given_types != types) ranks.use(model_->plan_for(types));
  }

 private:
  std::shared_ptr<Model::Impl> model_;  // first, so that its back end outlives the ranks

 public:
  ThreadRanks ranks;
};

Session::Session(const Model& model) : impl_(std::make_unique<Impl>(model.impl())) {}
Session::~Session() = default;
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;

void Session::prepare(const Inputs& inputs) { impl_->prepare(inputs); }

std::vector<Tensor> Session::run(const Inputs& inputs) {
  impl_->prepare(inputs);
  return impl_->ranks.run(inputs);
}

std::vector<ShardedTensor> Session::run_sharded(const Inputs& inputs) {
  impl_->prepare(inputs);
  return impl_->ranks.run_sharded(inputs);
}

void Session::reset_state() { impl_->ranks.reset_state(); }

std::vector<int64_t> Session::bytes_received() const { return impl_->ranks.bytes_received(); }

}  // namespace pirogue
