// A user's program, written against the first release. It uses all of that release's public API, and must go
// on compiling and passing unchanged: NEVER EDIT IT. What a later release adds gets a client of its own.
//
// With PIROGUE_CLIENT_WITH_MPI defined, and MPI linked, it also compiles against pirogue/mpi.h.

#include <pirogue/auto_plan.h>
#include <pirogue/builder.h>
#include <pirogue/error.h>
#include <pirogue/files.h>
#include <pirogue/job.h>
#include <pirogue/mesh.h>
#include <pirogue/model.h>
#include <pirogue/pirogue.h>
#include <pirogue/program.h>
#include <pirogue/tensor.h>
#include <pirogue/version.h>
#ifdef PIROGUE_CLIENT_WITH_MPI
#include <pirogue/mpi.h>
#endif

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <stdexcept>

using namespace pirogue;

namespace {

using Numbers = std::vector<double>;

void check(bool holds, Caller caller = Caller::here()) {
  if (!holds)
    throw std::logic_error(std::string(caller.file) + ":" + std::to_string(caller.line) + ": wrong");
}

void check_values(const Tensor& tensor, const Numbers& expected, Caller caller = Caller::here()) {
  const std::span<const float> actual = tensor.values<float>();
  const auto is_close = [](double a, double b) { return std::abs(a - b) <= 1e-5 * (1 + std::abs(b)); };
  check(std::equal(actual.begin(), actual.end(), expected.begin(), expected.end(), is_close), caller);
}

template <class Body>
Error refusal_of(const Body& body, Caller caller = Caller::here()) {
  try {
    body();
  } catch (const Error& error) {
    check(error.kind() == Error::Kind::BadInput, caller);
    return error;
  }
  check(false, caller);
  std::abort();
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
  std::string write(const std::string& name, const std::string& bytes) const {
    std::ofstream(path(name), std::ios::binary) << bytes;
    return path(name);
  }

 private:
  std::string path_;
};

void use_errors_and_version() {
  const Error error(Error::Kind::RunFailed, "cause", "place");
  const std::runtime_error& base = error;
  check(error.kind() == Error::Kind::RunFailed && error.location() == "place");
  check(std::string(base.what()) == "place: cause");
  check(Error(Error::Kind::BadInput, "cause").location().empty());
  check(refusal_of([] { Program::parse("program {\n what }", "bad.pir"); })
            .location()
            .starts_with("bad.pir:2"));
  const std::string_view number = version();
  check(std::count(number.begin(), number.end(), '.') == 2);
}

template <class T>
void use_element_type(DType dtype) {
  const Tensor tensor = Tensor::of<T>({1}, {T{1}});
  check(DTypeOf<T>::value == dtype && tensor.dtype() == dtype && tensor.values<T>()[0] == T{1});
  check(byte_size(dtype) == sizeof(T));
}

void use_tensors() {
  use_element_type<float>(DType::F32);
  use_element_type<double>(DType::F64);
  use_element_type<int64_t>(DType::I64);
  use_element_type<int32_t>(DType::I32);
  use_element_type<int16_t>(DType::I16);
  use_element_type<int8_t>(DType::I8);
  use_element_type<uint8_t>(DType::U8);
  use_element_type<bool>(DType::Bool);
  check(byte_size(DType::F16) == 2 && byte_size(DType::C64) == 8 && byte_size(DType::C128) == 16);
  check(to_string(DType::BF16) == "bf16" && Tensor().size() == 0);

  Tensor tensor(DType::F32, {3, 2});
  tensor.values<float>()[1] = 5;
  static_cast<float*>(tensor.data())[2] = 7;
  check_values(tensor, {0, 5, 7, 0, 0, 0});
  check(tensor.shape() == Shape{3, 2} && tensor.size() == 6 && tensor.byte_size() == 24);
  const Tensor flat = tensor.reshaped({6});
  check(flat.shape() == Shape{6} && flat.data() == tensor.data());
  check(tensor.with_lod({{0, 1, 3}}).lod() == Lod{{0, 1, 3}});
  refusal_of([&] { tensor.values<int32_t>(); });

  const auto owner = std::make_shared<float>(4.0F);
  check(Tensor::wrap(DType::F32, {}, owner.get()).data() == owner.get());
  const Tensor wrapped = Tensor::wrap(DType::F32, {}, owner.get(), owner);
  check(owner.use_count() > 1);
  check_values(wrapped, {4});

  const Tensor rows = Tensor::selected_rows(tensor, {4, 0, 4}, 9);
  check(rows.is_selected_rows() && rows.rows()[2] == 4 && rows.height() == 9 && !rows.is_list());
  const Tensor list = Tensor::list(DType::F32, {tensor, tensor});
  check(list.is_list() && list.items().size() == 2 && !list.is_selected_rows());
}

void use_meshes() {
  const Mesh mesh({{"dp", 2}, Mesh::Axis{.name = "tp", .size = 2}}, {3, 2, 1, 0}, "grid");
  check(mesh.name() == "grid" && mesh.size() == 4 && mesh.ranks()[0] == 3);
  check(mesh.axes()[0] == Mesh::Axis{"dp", 2} && mesh.find_axis("tp") == 1 && mesh.position_of(1) == 2);
  check(Mesh::parse("dp=2,tp=2", "grid") == Mesh(mesh.axes(), {}, "grid") && Mesh().size() == 1);
}

// Builds a program with an output for each call of `expect`, and checks them all in one run.
class Answers {
 public:
  void expect(const Expr& value, const Numbers& expected, Caller caller = Caller::here()) {
    b.output("y" + std::to_string(expected_.size()), Operand(value, caller));
    expected_.emplace_back(expected, caller);
  }

  void check_on(const Inputs& inputs) const {
    for (const bool reference : {false, true}) {
      const std::vector<Tensor> outputs =
          Session(Model(b.build(), {.reference_kernels = reference})).run(inputs);
      for (size_t i = 0; i < expected_.size(); ++i)
        check_values(outputs.at(i), expected_[i].first, expected_[i].second);
    }
  }

  Builder b;

 private:
  std::vector<std::pair<Numbers, Caller>> expected_;
};

void use_arithmetic() {
  Answers a;
  const Expr x = a.b.input("x", DType::F32, {2});  // 1, -2
  const Expr y = a.b.constant(f32({2}, {4, 8}));
  a.expect(x + y, {5, 6});
  a.expect(x - y, {-3, -10});
  a.expect(x * y, {4, -16});
  a.expect(x / y, {0.25, -0.25});
  a.expect((x + 3) * 2, {8, 2});
  a.expect((x - 3) / 2, {-1, -2.5});
  a.expect(3 + 2 * x, {5, -1});
  a.expect(3 - 2 / x, {1, 4});
  a.expect(-x, {-1, 2});
  a.expect(add_n({x, y, y}), {9, 14});
  a.expect(relu(x), {1, 0});
  a.expect(gelu(x), {(1 + std::erf(std::sqrt(0.5))) / 2, std::erf(std::sqrt(2.0)) - 1});
  a.expect(gelu(x, true), {0.8411920, -0.0454023});
  a.expect(sigmoid(x), {1 / (1 + std::exp(-1.0)), 1 / (1 + std::exp(2.0))});
  a.expect(tanh(x), {std::tanh(1.0), std::tanh(-2.0)});
  a.expect(exp(x), {std::exp(1.0), std::exp(-2.0)});
  a.expect(cast(cast(x * 1.25, DType::I32), DType::F32), {1, -2});
  a.expect(softmax(x), {1 / (1 + std::exp(-3.0)), 1 / (1 + std::exp(3.0))});
  const double unit = 1.5 / std::sqrt(2.25 + 1e-5);
  a.expect(layer_norm(x, y, y), {4 + 4 * unit, 8 - 8 * unit});
  a.expect(layer_norm(x, y, Expr(), 4), {2.4, -4.8});
  a.check_on({{"x", f32({2}, {1, -2})}});
}

void use_ops_on_matrices() {
  Answers a;
  const Expr m = a.b.input("m", DType::F32, {2, 3});  // 1 2 3, 4 5 6
  const Expr ids = a.b.constant(Tensor::of<int64_t>({2, 1}, {1, 0}));
  const Expr one = a.b.constant(Tensor::of<int64_t>({}, {1}));
  a.expect(sum(m), {21});
  a.expect(sum(m, Dims{1}, true), {6, 15});
  a.expect(mean(m), {3.5});
  a.expect(mean(m, {0}, false), {2.5, 3.5, 4.5});
  a.expect(softmax(m * 0, 0), Numbers(6, 0.5));
  a.expect(matmul(m, m, false, true), {14, 32, 32, 77});
  a.expect(einsum("ij,ij->i", {m, m}), {14, 77});
  a.expect(embedding(ids, m), {4, 5, 6, 1, 2, 3});
  a.expect(transpose(m, {1, 0}), {1, 4, 2, 5, 3, 6});
  a.expect(select(reshape(m, {3, 2}), 0, -1), {5, 6});
  a.expect(slice(flatten(m), {0}, {2}, {4}), {3, 4});
  a.expect(strided_slice(flatten(m, 0, 1), {0}, {5}, {0}, {-2}), {6, 4, 2});
  const std::vector<Expr> parts = split(m, {1, 2}, 1);
  a.expect(concat({parts[1], parts[0]}, 1), {2, 3, 1, 5, 6, 4});
  a.expect(write_slice(m, parts[0], one, 1), {1, 1, 3, 4, 4, 6});
  a.expect(roll(m, {1}), {6, 1, 2, 3, 4, 5});
  a.expect(roll(m, {1}, {1}), {3, 1, 2, 6, 4, 5});
  const Expr diagonal = a.b.constant(f32({2}, {8, 9}));
  a.expect(fill_diagonal_tensor(m, diagonal), {8, 2, 3, 4, 9, 6});
  a.expect(fill_diagonal_tensor(m, diagonal, 1, 0, 1), {1, 8, 3, 4, 5, 9});
  a.expect(cast(shard_index(ids, 2, 2, 1), DType::F32), {0, -1});
  a.expect(cast(shard_index(ids, 2, 2, 0, -7), DType::F32), {-7, 0});
  // With keys of zero, a query takes the mean of the values that it sees.
  const Expr v = reshape(m, {1, 2, 1, 3});
  a.expect(attention(v, v * 0, v, true), {1, 2, 3, 2.5, 3.5, 4.5});
  a.expect(attention(slice(v, {1}, {0}, {1}), v * 0, v, false, one - 1), {1, 2, 3});
  a.check_on({{"m", f32({2, 3}, {1, 2, 3, 4, 5, 6})}});
}

void use_any_op_and_control_flow() {
  Answers a;
  Builder& b = a.b;
  const Expr x = b.input("x", DType::F32, {3});         // 1, 3, 2
  const Expr count = b.input("count", DType::I64, {});  // 3
  check(x.dtype() == DType::F32 && x.shape() == Shape{3} && Operand(x).expr.shape() == Shape{3});
  check(Operand(x).caller.line == __LINE__);
  const Attr axis("axis", Attr::Variant(int64_t{0}));
  check(axis.name == "axis" && std::get<int64_t>(axis.value) == 0);
  a.expect(b.op("cumsum", {x}, {axis}), {1, 4, 6});
  a.expect(b.op("abs", {-x}), {1, 3, 2});
  a.expect(b.op("scale", {x}, {{"scale", 0.5}, {"bias", 2}, {"bias_after_scale", false}}), {1.5, 2.5, 2});
  a.expect(b.op("tile", {x}, {{"repeat_times", {2}}}), {1, 3, 2, 1, 3, 2});
  a.expect(b.op("einsum", {x}, {{"equation", std::string("i->")}}), {6});
  a.expect(b.op("constant", {}, {{"value", f32({1}, {7})}}), {7});
  a.expect(b.op("arange", {}, {{"end", count}, {"dtype", DType::F32}}), {0, 1, 2});
  check(std::holds_alternative<std::vector<double>>(Attr("a", std::vector<double>{0.5}).value));
  check(std::holds_alternative<std::vector<std::string>>(Attr("a", std::vector<std::string>{"b"}).value));
  const std::vector<Expr> top = b.op_results("topk", {x}, {{"k", 2}});
  a.expect(top[0], {3, 2});
  a.expect(cast(top[1], DType::F32), {1, 2});

  const Expr zero = b.constant(Tensor::of<int64_t>({}, {0}));
  const Builder::Branch doubled = [&] { return std::vector{x * 2}; };
  a.expect(b.if_else(b.op("less_than", {zero, count}), doubled, [&] { return std::vector{-x}; })[0],
           {2, 6, 4});
  const Builder::Body turn = [&](const std::vector<Expr>& carried) {
    const Expr next = carried[0] + 1;
    return std::vector{b.op("less_than", {next, count}), next, carried[1] * 2};
  };
  a.expect(b.while_loop(b.op("less_than", {zero, count}), {zero, x}, turn)[1], {8, 24, 16});
  a.check_on({{"x", f32({3}, {1, 3, 2})}, {"count", Tensor::of<int64_t>({}, {3})}});

  const Error error = refusal_of([&] { b.op("no_such_op", {x}, {}, Caller{"mine.cpp", 12}); });
  check(error.location() == "mine.cpp:12");
}

// y = relu(x up) down, which takes a row (a, b) to (a + 3 (a + b) + 2 b) where both are positive.
Program perceptron(Builder b, bool annotated) {
  const auto lay = [&](const Expr& value, const char* dims) { return annotated ? value.shard(dims) : value; };
  const Expr x = lay(b.input("x", DType::F32, {kDynamic, 2}), "[dp, _]");
  const Expr up = lay(b.parameter("up", f32({2, 4}, {1, 0, 1, -1, 0, 1, 1, -1})), "[_, tp]");
  const Expr down = lay(b.parameter("down", DType::F32, {4, 1}), "[tp, _]");
  b.set_scope("layer");
  b.output("y", lay(matmul(relu(matmul(x, up)).named("hidden"), down), "[dp, _]"));
  Program program = b.build();
  program.set_weight("down", f32({4, 1}, {1, 2, 3, 4}));
  return program;
}

Tensor batch() { return f32({3, 2}, {1, 0, 0, 1, 2, 3}); }

void check_perceptron(const Program& program, const CompileOptions& options = {}) {
  check_values(Session(Model(program, options)).run({{"x", batch()}})[0], {4, 5, 23});
}

void use_a_sharded_model() {
  const Mesh mesh = Mesh::parse("dp=2,tp=2");
  const Program program = perceptron(Builder(mesh), true);
  check(has(program.text(), "%hidden") && has(program.text(), "%layer.matmul"));
  const Model model(program, {.threads = 4,
                              .reference_kernels = false,
                              .device = Device::Cpu,
                              .precision = Precision::F32,
                              .timeout_seconds = 600});
  Session first(model);
  const Inputs inputs = {{"x", batch()}};
  first.prepare(inputs);
  Session session = std::move(first);
  check_values(session.run(inputs)[0], {4, 5, 23});
  const std::vector<int64_t> received = session.bytes_received();
  check(model.plans_compiled() == 1 && received.size() == 4 && received[0] > 0);

  refusal_of([&] { session.run({}); });
  float memory[3] = {};
  std::vector<Tensor> outputs = {Tensor::wrap(DType::F32, {3, 1}, memory)};
  session.run_into(inputs, outputs);
  check(memory[2] == 23);

  session = Session(model);
  const ShardedTensor x(batch(), mesh, "[dp, _]");
  const ShardedTensor y = session.run_sharded({{"x", x}})[0];
  check(y.dtype() == DType::F32 && y.shape() == Shape{3, 1} && y.mesh() == mesh && y.dims() == "[dp, _]");
  check(y.local_shape(0) == Shape{2, 1});
  check_values(y.local(3), {23});
  check_values(y.reshard(Mesh::parse("p=3"), "[p, _]").local(1), {5});
  check_values(y.gather(), {4, 5, 23});

  // Small whole numbers are exact in every precision.
  for (const Precision precision : {Precision::TF32, Precision::F16, Precision::BF16})
    check_perceptron(program, {.precision = precision});
  check(Device::Cuda != CompileOptions().device);
}

void use_states_and_two_meshes() {
  const Mesh other({{"q", 2}}, {2, 3}, "other");
  Builder b(Mesh::parse("p=2"));
  const Expr x = reshard(b.input("x", DType::F32, {2}).shard("[_]"), "[p]");
  const Expr total = b.state("total", DType::F32, {2}).shard(other, "[q]") + reshard(x, other, "[q]");
  b.set_state("total", total);
  b.output("total", total);
  Session session{Model(b.build())};
  const Inputs inputs = {{"x", f32({2}, {1, 2})}};
  session.run(inputs);
  check_values(session.run(inputs)[0], {2, 4});
  session.reset_state();
  check_values(session.run(inputs)[0], {1, 2});
}

std::string little_endian(uint64_t number, int bytes) {
  std::string text;
  for (int i = 0; i < bytes; ++i) text += static_cast<char>(number >> (8 * i));
  return text;
}

// A zip archive of one member, which is not compressed.
std::string zipped(const std::string& name, const std::string& content) {
  uint32_t crc = 0xFFFFFFFF;
  for (const char byte : content) {
    crc ^= static_cast<unsigned char>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) != 0 ? 0xEDB88320 : 0);
  }
  const std::string facts = little_endian(20, 2) + std::string(8, '\0') + little_endian(~crc, 4) +
                            little_endian(content.size(), 4) + little_endian(content.size(), 4) +
                            little_endian(name.size(), 4);
  const std::string member = "PK\3\4" + facts + name + content;
  const std::string index = "PK\1\2" + little_endian(20, 2) + facts + std::string(14, '\0') + name;
  return member + index + "PK\5\6" + std::string(4, '\0') + little_endian(1, 2) + little_endian(1, 2) +
         little_endian(index.size(), 4) + little_endian(member.size(), 4) + std::string(2, '\0');
}

void use_files() {
  const Folder folder;
  write_npy(batch(), folder.path("x.npy"));
  check_values(read_npy(folder.path("x.npy")), {1, 0, 0, 1, 2, 3});
  std::ifstream npy(folder.path("x.npy"), std::ios::binary);
  const std::string npz = folder.write("x.npz", zipped("x.npy", {std::istreambuf_iterator<char>(npy), {}}));
  check_values(read_npz(npz).at("x"), {1, 0, 0, 1, 2, 3});

  const float down[] = {2, 4, 6, 8};
  const std::string header = R"({"down": {"dtype": "F32", "shape": [4, 1], "data_offsets": [0, 16]}})";
  const std::string weights =
      folder.write("down.safetensors", little_endian(header.size(), 8) + header +
                                           std::string(reinterpret_cast<const char*>(down), sizeof down));
  check_values(read_safetensors(weights).at("down"), {2, 4, 6, 8});
  check(map_safetensors(weights).at("down").shape() == Shape{4, 1});

  const Program plain = perceptron(Builder(), false);
  check(Program::parse(plain.text()).text() == plain.text());
  plain.save(folder.path("model.pirb"));
  Program program = Program::load(folder.path("model.pirb"));
  check(program.input_names() == std::vector<std::string>{"x"});
  check(program.output_names() == std::vector<std::string>{"y"});
  check(program.input_dtype("x") == DType::F32 && program.input_shape("x") == Shape{kDynamic, 2});
  refusal_of([&] { program.input_shape("y"); });
  program.shard("x", Mesh::parse("dp=3"), "[dp, _]");
  check_perceptron(program);

  Program changed = program;
  changed.load_weights(weights);
  check_values(Session(Model(changed)).run({{"x", batch()}})[0], {8, 10, 46});
  check_perceptron(program);
}

void use_the_planner() {
  const Folder folder;
  const Program program = perceptron(Builder(), false);
  AutoOptions options{.mesh = 2,
                      .input_shapes = {{"x", {3, 2}}},
                      .memory_limit = 1 << 20,
                      .cluster = folder.write("slow.cluster", "flops = 1 GFLOP/s\n")};
  const AutoPlan plan = auto_plan(program, options);
  check(!plan.text.empty() && plan.seconds > 0 && plan.memory > 0 && plan.memory <= options.memory_limit);
  check_perceptron(plan.program);
  options.mesh = Mesh::parse("rows=3");
  check(has(auto_plan(program, options).text, "rows"));
}

// This runs only under a launcher.
void use_a_job(const Job& job) {
  try {
    const Mesh mesh({{"dp", job.size()}});
    Program program = perceptron(Builder(), false);
    program.shard("x", mesh, "[dp, _]");
    const Tensor own = ShardedTensor(batch(), mesh, "[dp, _]").local(job.rank());
    const ShardedTensor x = job.sharded(own, {3, 2}, mesh, "[dp, _]");
    check_values(Session(job.compile(program)).run({{"x", x}})[0], {4, 5, 23});
    check_values(Session(job.compile(program, {.threads = 1})).run({{"x", x}})[0], {4, 5, 23});
  } catch (const std::exception& error) {
    job.abort(error);
  }
}

void use_mpi() {
  std::optional<Job> job = Job::launched();
  if (!job) job = Job::launched(60);
  if (!job) return;
  use_a_job(*job);
#ifdef PIROGUE_CLIENT_WITH_MPI
  use_a_job(job_of(MPI_COMM_WORLD));
  use_a_job(job_of(MPI_COMM_SELF, 60));
#endif
}

}  // namespace

int main() {
  int failures = 0;
  for (const auto use : {use_errors_and_version, use_tensors, use_meshes, use_arithmetic, use_ops_on_matrices,
                         use_any_op_and_control_flow, use_a_sharded_model, use_states_and_two_meshes,
                         use_files, use_the_planner, use_mpi}) {
    try {
      use();
    } catch (const std::exception& error) {
      std::cerr << error.what() << "\n";
      ++failures;
    }
  }
  if (failures == 0) std::cout << "Pirogue " << version() << " serves a client of the first release\n";
  return failures == 0 ? 0 : 1;
}
