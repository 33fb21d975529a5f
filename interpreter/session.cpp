#include "interpreter/model_impl.h"
#include "interpreter/thread_ranks.h"

namespace pirogue {
namespace {

// Whether `plan` is the one for these inputs, as far as that can be seen without allocating.
bool is_for(const Plan& plan, const Inputs& inputs) {
  if (inputs.size() != plan.inputs.size()) return false;
  for (size_t i = 0; i < plan.inputs.size(); ++i) {
    const auto given = inputs.find(plan.inputs[i].name);
    if (given == inputs.end()) return false;
    const auto* whole = std::get_if<Tensor>(&given->second);
    const bool fits = whole != nullptr
                          ? is_dense_of(plan.given_types[i], *whole)
                          : std::get<ShardedTensor>(given->second).pieces().type == plan.given_types[i];
    if (!fits) return false;
  }
  return true;
}

}  // namespace

class Session::Impl {
 public:
  explicit Impl(std::shared_ptr<Model::Impl> model)
      : model_(std::move(model)), ranks(model_->machine(), model_->module().rank_count()) {}

  void prepare(const Inputs& inputs) {
    if (ranks.plan() != nullptr && is_for(*ranks.plan(), inputs)) return;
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

void Session::run_into(const Inputs& inputs, std::vector<Tensor>& outputs) {
  impl_->prepare(inputs);
  impl_->ranks.run_into(inputs, outputs);
}

std::vector<ShardedTensor> Session::run_sharded(const Inputs& inputs) {
  impl_->prepare(inputs);
  return impl_->ranks.run_sharded(inputs);
}

void Session::reset_state() { impl_->ranks.reset_state(); }

std::vector<int64_t> Session::bytes_received() const { return impl_->ranks.bytes_received(); }

std::vector<Executor*> executors_of(Session& session) { return session.impl().ranks.executors(); }

}  // namespace pirogue
