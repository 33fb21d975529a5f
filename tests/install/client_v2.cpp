// A user's program, written against release 0.2. It uses all that this release added to the public API, and
// must go on compiling and passing unchanged: NEVER EDIT IT. What a later release adds gets a client of its
// own.

#include <pirogue/device_tensor.h>
#include <pirogue/inspect.h>
#include <pirogue/options.h>
#include <pirogue/pirogue.h>
#include <pirogue/schedule.h>
#include <pirogue/train.h>
#include <pirogue/weights.h>
#if __has_include(<dlpack/dlpack.h>)
#include <pirogue/dlpack.h>
#endif

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <stdexcept>

using namespace pirogue;

namespace {

using Numbers = std::vector<double>;

void check(bool holds, Caller caller = Caller::here()) {
  if (!holds)
    throw std::logic_error(std::string(caller.file) + ":" + std::to_string(caller.line) + ": wrong");
}

void check_values(const Tensor& tensor, const Numbers& expected, double tolerance = 1e-5,
                  Caller caller = Caller::here()) {
  const std::span<const float> actual = tensor.values<float>();
  const auto is_close = [&](double a, double b) { return std::abs(a - b) <= tolerance * (1 + std::abs(b)); };
  check(std::equal(actual.begin(), actual.end(), expected.begin(), expected.end(), is_close), caller);
}

template <class Body>
bool fails(const Body& body) {
  try {
    body();
  } catch (const Error&) {
    return true;
  }
  return false;
}

bool has(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }

Tensor f32(const Shape& shape, const std::vector<float>& values) { return Tensor::of(shape, values); }

class Folder {
 public:
  Folder() : path_((std::filesystem::temp_directory_path() / "pirogue-client-XXXXXX").string()) {
    check(mkdtemp(path_.data()) != nullptr);
  }
  ~Folder() { std::filesystem::remove_all(path_); }

  std::string path(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

// y = x w v, with w = (1, 2) and v = 1, and the loss is the mean of its squares.
Program regression() {
  Builder b;
  const Expr x = b.input("x", DType::F32, {kDynamic, 2});
  const Expr hidden = matmul(x, b.parameter("w", f32({2, 1}, {1, 2}))).named("hidden");
  const Expr y = matmul(hidden, b.parameter("v", f32({1, 1}, {1})));
  b.output("loss", mean(y * y));
  b.output("y", y);
  return b.build();
}

Program split(Program program) {
  program.apply_plan("mesh @grid = [dp = 2]\nx = @grid[dp, _]\n");
  return program;
}

// On these y is (1, 2, 3, 0) and the loss 3.5. Its gradient is (2, 2.5) by w, and 7 by v.
Inputs batch() { return {{"x", f32({4, 2}, {1, 0, 0, 1, 1, 1, 0, 0})}}; }

void use_gradients() {
  Builder b;
  const Expr x = b.input("x", DType::F32, {1, 2});
  const Expr label = b.constant(Tensor::of<int64_t>({1, 1}, {1}));
  b.output("slope", grad(sum(x * stop_gradient(x)), {x})[0]);
  b.output("entropy", cross_entropy(x, label));
  b.output("ignored", cross_entropy(x, label, 1));
  b.output("soft", cross_entropy(x, b.constant(f32({1, 2}, {0.5, 0.5}))));
  const std::vector<Tensor> outputs = Session(Model(b.build())).run({{"x", f32({1, 2}, {1, 3})}});
  check_values(outputs[0], {1, 3});
  check_values(outputs[1], {std::log(1 + std::exp(-2.0))});
  check_values(outputs[2], {0});
  check_values(outputs[3], {1 + std::log(1 + std::exp(-2.0))});
}

void use_seeds() {
  Builder b;
  b.output("y", dropout(b.constant(f32({64}, std::vector<float>(64, 1))), 0.5));
  Session session{Model(b.build())};
  const auto draw = [&] {
    const Tensor y = session.run({})[0];
    return Numbers(y.values<float>().begin(), y.values<float>().end());
  };
  session.set_seed(7);
  const Numbers first = draw();
  check(std::count(first.begin(), first.end(), 0) + std::count(first.begin(), first.end(), 2) == 64);
  check(draw() != first);
  session.set_seed(7);
  check(draw() == first);
}

void use_states() {
  Builder b;
  const Expr doubled = b.state("value", f32({2}, {1, 2})) * 2;
  b.set_state("value", doubled);
  b.output("doubled", doubled);
  const Model model(b.build(), {.cache_bytes = 1 << 20});
  Session session(model);
  const std::vector<std::string> names = session.state_names();
  check(std::count(names.begin(), names.end(), "value") == 1);
  check(std::count(names.begin(), names.end(), "pirogue.random_key") == 1);
  check_values(session.run({})[0], {2, 4});
  session.set_state("value", f32({2}, {3, 5}));
  session.set_state("extra.note", f32({}, {9}));

  const Folder folder;
  session.save_state(folder.path("state.safetensors"));
  Session resumed(model);
  resumed.load_state(folder.path("state.safetensors"));
  check_values(resumed.run({})[0], {6, 10});
  check_values(resumed.state("extra.note"), {9});
  resumed.reset_state();
  check_values(resumed.state("value"), {1, 2});
}

void use_stopping() {
  Builder b;
  const Expr yes = b.input("yes", DType::Bool, {});
  const Builder::Body turn = [&](const std::vector<Expr>& carried) {
    return std::vector{yes, carried[0] + 1};
  };
  b.output("turns", b.while_loop(yes, {b.constant(f32({}, {0}))}, turn)[0]);
  Session session{Model(b.build())};
  session.stop_when([] { return true; });
  check(fails([&] { session.run({{"yes", Tensor::of<bool>({}, {true})}}); }));
}

Tensor after_a_step(const Program& program, const TrainOptions& options, const std::string& name) {
  Session session{Model(minimize(program, "loss", options))};
  check_values(session.run(batch())[0], {3.5});
  return session.state(name);
}

void use_optimizers() {
  const Optimizer sgd = Optimizer::parse("sgd:lr=0.1");
  check(sgd.kind == Optimizer::Kind::Sgd && sgd.lr == 0.1);
  check_values(after_a_step(regression(), {.optimizer = sgd}, "w"), {0.8, 1.75});
  check_values(after_a_step(regression(), {.optimizer = sgd, .parameters = {"v"}, .clip_norm = 2}, "v"),
               {0.8});
  const Optimizer momentum = {
      .kind = Optimizer::Kind::Momentum, .lr = 0.1, .momentum = 0.5, .nesterov = true};
  check_values(after_a_step(regression(), {.optimizer = momentum}, "w"), {0.7, 1.625});
  // Adam's first step is as long as its rate.
  check(Optimizer().kind == Optimizer::Kind::Adam);
  check_values(after_a_step(regression(), {}, "w"), {0.999, 1.999});
  const Optimizer adamw = {.kind = Optimizer::Kind::AdamW,
                           .lr = 0.1,
                           .beta1 = 0.5,
                           .beta2 = 0.75,
                           .epsilon = 1e-9,
                           .weight_decay = 0.5,
                           .lazy = false};
  check_values(after_a_step(regression(), {.optimizer = adamw}, "w"), {0.85, 1.8});

  Session session{Model(minimize(regression(), "loss", {.optimizer = sgd, .learning_rate_input = "rate"}))};
  Inputs inputs = batch();
  inputs.emplace("rate", f32({}, {1}));
  session.run(inputs);
  check_values(session.state("v"), {-6});
}

void use_schedules() {
  const TrainOptions sgd = {.optimizer = Optimizer::parse("sgd:lr=0.1")};
  Program program = split(regression());
  check(program.schedule().order == Schedule::Order::OneForwardOneBackward);
  const Schedule schedule = {
      .micro_batches = 2, .order = Schedule::Order::GPipe, .zero = 3, .recompute = {"hidden"}};
  program.set_schedule(schedule);
  check(program.schedule() == schedule);
  check_values(after_a_step(program, sgd, "w"), {0.8, 1.75});
  check(fails([&] { program.apply_plan("what", "mine.plan"); }));

  const AutoPlan plan = auto_plan(regression(), {.mesh = 2, .input_shapes = {{"x", {4, 2}}}, .stages = 2});
  check(describe(plan.program).meshes.size() == 2);
  check_values(Session(Model(plan.program)).run(batch())[1], {1, 2, 3, 0});
}

void use_weights() {
  for (const WeightFormat format :
       {WeightFormat::BF16, WeightFormat::F16, WeightFormat::Int8, WeightFormat::Int4}) {
    for (const Narrowing when : {Narrowing::AtLoad, Narrowing::Now})
      check_values(Session(Model(narrow_weights(regression(), format, when))).run(batch())[1], {1, 2, 3, 0},
                   0.1);
  }
  Builder b;
  b.output("w", b.parameter("w", DType::F32, {3}));
  const auto first_weight = [&] {
    return Session(Model(with_random_weights(b.build()))).run({})[0].values<float>()[0];
  };
  const float first = first_weight();
  check(first != 0 && first == first_weight());

  const Folder folder;
  write_npy(Tensor::of<int32_t>({2}, {3, 4}), folder.path("x.npy"));
  check_values(read_npy(folder.path("x.npy"), DType::F32), {3, 4});
}

void use_descriptions() {
  const InputTypes types = input_types(batch());
  const TensorType& x = types.at("x");
  check(x.dtype == DType::F32 && x.shape == Shape{4, 2} && x.lod.empty());
  check(output_types(regression())[1].shape == Shape{kDynamic, 1});
  check(output_types(regression(), types)[1].shape == Shape{4, 1});

  const ProgramInfo info = describe(split(regression()), types);
  const ProgramInfo::NamedTypes& inputs = info.inputs;
  check(inputs.at(0).first == "x" && info.outputs.at(1).second.shape == Shape{4, 1});
  check(info.parameters.size() == 2 && info.parameter_bytes == 12 && info.op_counts.at("matmul") == 2);
  check(info.meshes.at(0).name() == "grid" && info.ranks == 2 && has(to_string(info), "loss"));
}

void use_reports_and_the_ranks_programs() {
  Program program = split(regression());
  program.apply_plan("hidden = @grid[_, _]");
  const ShardedProgram sharded(program, input_types(batch()), {.precision = Precision::F32});
  for (const std::string& report :
       {sharded.report_text(), sharded.report_json(), sharded.report_html(), sharded.explanation()})
    check(has(report, "hidden"));
  Session session(Model::of_ranks({sharded.rank_program(0), sharded.rank_program(1)}, {.threads = 2}));
  check_values(session.run(batch())[0], {3.5});
  check(session.bytes_received() == sharded.bytes_received());
  check(session.memory_bytes().size() == 2 && session.memory_bytes()[0] >= 12);
}

void use_checks() {
  const Model model(split(regression()));
  check(check_against_one_device(model, batch(), Session(model).run(batch())).passed);
  const CheckResult wrong =
      check_against_one_device(model, batch(), {f32({}, {4.5}), f32({4, 1}, {1, 2, 3, 0})});
  check(!wrong.passed && wrong.max_abs_error == 1 && !wrong.message.empty());

  const Model training(minimize(split(regression()), "loss"));
  Session session(training);
  session.set_state("v", f32({1, 1}, {2}));
  session.run(batch());
  const std::vector<Tensor> outputs = session.run(batch());
  const CheckResult result = check_against_one_device(training, batch(), outputs,
                                                      {.tolerance = 1e-4,
                                                       .seed = 0,
                                                       .steps = 2,
                                                       .inputs_of_step = [](int) { return batch(); },
                                                       .first_states = {{"v", f32({1, 1}, {2})}},
                                                       .last_states = {{"w", session.state("w")}}});
  check(result.passed && std::count(result.notes.begin(), result.notes.end(), "") == 0);
}

void use_profiles() {
  Session session{Model(split(regression()))};
  const Recording recording(session, batch(), 2);
  const Profile profile = recording.profile();
  check(profile.runs == 2 && profile.run_ms > 0 && !profile.on_gpus && has(to_string(profile), "ms"));
  const Profile::Limits& limits = profile.thread_limits;
  check(limits.flops > 0 && limits.bytes > 0 && limits.cached_bytes > 0);
  const Profile::Rank& rank = profile.ranks.at(1);
  check(rank.rank == 1 && rank.compute_ms + rank.communication_ms + rank.waiting_ms + rank.other_ms > 0);
  const auto is_timed = [](const Profile::Cost& cost) {
    return cost.calls > 0 && cost.flops + cost.bytes > 0 && cost.waiting_ms >= 0 && cost.least_ms >= 0 &&
           cost.ms >= 0 && cost.rated_ms >= 0 && cost.share_of_limit().value_or(0) >= 0;
  };
  check(std::any_of(profile.ops.begin(), profile.ops.end(), [&](const Profile::Op& op) {
    return op.rank == 1 && !op.kind.empty() && !op.value.empty() && has(op.type, "f32") &&
           has(op.location, ":") && is_timed(op.cost);
  }));
  check(std::any_of(profile.kinds.begin(), profile.kinds.end(),
                    [&](const Profile::Kind& kind) { return !kind.name.empty() && is_timed(kind.cost); }));
  std::string trace;
  check(recording.write_trace([&](std::string_view piece) { trace += piece; }) && has(trace, "\"ph\""));
}

// With no GPU this only shows that the calls compile and link.
void use_a_gpu() {
  const Tensor x = std::get<Tensor>(batch().at("x"));
  if (fails([&] { return DeviceTensor(x); })) return;
  DeviceTensor copy(x, 0);
  check(copy.dtype() == DType::F32 && copy.shape() == x.shape() && copy.size() == 8);
  check(copy.byte_size() == 32 && copy.gpu() == 0);
  const DeviceInputs inputs = {
      {"x", DeviceTensor::wrap(DType::F32, {4, 2}, copy.data(), std::make_shared<DeviceTensor>(copy))}};
  Session session{Model(regression(), {.device = Device::Cuda})};
  check_values(run_on_device(session, inputs, nullptr)[1].to_host(nullptr), {1, 2, 3, 0});
#ifdef DLPACK_DLPACK_H_
  check(std::get<DeviceTensor>(from_dlpack(to_dlpack(copy))).data() == copy.data());
#endif
}

void use_dlpack() {
#ifdef DLPACK_DLPACK_H_
  const Tensor ours = f32({2}, {1, 2});
  DLManagedTensor* theirs = to_dlpack(ours);
  check(std::get<Tensor>(from_dlpack(theirs)).data() == ours.data());
#endif
}

}  // namespace

int main() {
  int failures = 0;
  for (const auto use : {use_gradients, use_seeds, use_states, use_stopping, use_optimizers, use_schedules,
                         use_weights, use_descriptions, use_reports_and_the_ranks_programs, use_checks,
                         use_profiles, use_a_gpu, use_dlpack}) {
    try {
      use();
    } catch (const std::exception& error) {
      std::cerr << error.what() << "\n";
      ++failures;
    }
  }
  if (failures == 0) std::cout << "Pirogue " << version() << " serves a client of release 0.2\n";
  return failures == 0 ? 0 : 1;
}
