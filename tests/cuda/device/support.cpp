#include "tests/cuda/device/support.h"

#include "interpreter/inspect/compare.h"
#include "tests/support/errors.h"

namespace pirogue::testing {

InputMaker random_inputs(const Program& program) {
  return [program](Random& random) {
    Inputs inputs;
    for (const Op* op : ops_of(program.module(), OpKind::Data)) {
      const Value& value = program.module().value(op->results[0]);
      const Tensor global = random_tensor(random, value.type, value.type.dtype == DType::Bool ? 0 : -2, 2);
      auto& input = inputs[op->attrs.string("name")] = global;
      if (value.sharding)
        input = ShardedTensor(std::make_shared<Pieces>(random_pieces(random, global, *value.sharding)));
    }
    return inputs;
  };
}

void expect_close(const Tensor& actual, const Tensor& expected) {
  const Difference difference = compare(actual, expected);
  EXPECT_FALSE(difference.first) << difference.description;
}

void expect_as_on_cpu(const Program& program, const InputMaker& make_inputs) {
  Session cpu{Model(program, kOnReference)};
  Session gpu{Model(program, kOnCuda)};
  Random random(7);
  for (int run = 0; run < kRunsToReplay; ++run) {
    SCOPED_TRACE(fmt::format("run {}", run));
    const Inputs inputs = make_inputs(random);
    const std::vector<ShardedTensor> expected = cpu.run_sharded(inputs);
    const std::vector<ShardedTensor> actual = gpu.run_sharded(inputs);
    for (size_t output = 0; output < expected.size(); ++output) {
      SCOPED_TRACE(fmt::format("output {}", output));
      for (const int rank : expected[output].mesh().ranks())
        expect_close(actual.at(output).local(rank), expected[output].local(rank));
    }
    EXPECT_EQ(gpu.bytes_received(), cpu.bytes_received());
  }
}

std::string failure_of(Session& session, const Inputs& inputs) {
  return error_from([&] { session.run(inputs); });
}

Program reshard_program(const std::string& meshes, const std::string& type, const std::string& from,
                        const std::string& to) {
  return Program::parse(fmt::format(R"({}
    program {{
      %x = data() {{name = "x"}} : {} {}
      %y = reshard(%x) : {} {}
      fetch(%y) {{name = "y"}}
    }})",
                                    meshes, type, from, type, to),
                        "reshard.pir");
}

Program every_kind_of_move(int ranks) {
  const std::string meshes =
      fmt::format("mesh @m = [p = {}] mesh @last = [q = 1] ranks [{}]", ranks, ranks - 1);
  const std::string even = fmt::format("[{}, {}]", 2 * ranks, 3 * ranks);
  const std::string uneven =
      fmt::format("[{}, {}]", 2 * ranks + 1, ranks - 1);  // the last shard of dim 1 is empty
  const std::string whole = "@m[_, _]";
  const std::string sum = "@m[_, _] partial(sum: p)";
  std::string body;
  int moves = 0;
  const auto add = [&](const std::string& type, const std::string& from, const std::string& to) {
    body += fmt::format(
        "%x{0} = data() {{name = \"x{0}\"}} : {1} {2}\n%y{0} = reshard(%x{0}) : {1} {3}\n"
        "fetch(%y{0}) {{name = \"y{0}\"}}\n",
        moves++, type, from, to);
  };
  for (const std::string& shape : {even, uneven}) {
    add("f32" + shape, sum, whole);
    for (const std::string split : {"@m[p, _]", "@m[_, p]"}) {
      add("f32" + shape, split, whole);
      add("f32" + shape, sum, split);
    }
    add("f32" + shape, "@m[p, _]", "@m[_, p]");
  }
  add("f32" + even, "@last[_, _]", whole);
  add("f32" + even, "@m[p, _]", "@last[_, _]");
  add("f32" + even, "@last[_, _]", sum);
  for (const std::string type : {"f16", "bf16", "f64", "i64", "i16", "c64"}) add(type + even, sum, whole);
  for (const std::string type : {"f32", "i32"}) add(type + even, "@m[_, _] partial(max: p)", whole);
  add("bool" + even, "@m[_, _] partial(and: p)", whole);
  add("bool" + even, "@m[_, _] partial(or: p)", "@m[p, _]");
  return Program::parse(meshes + " program {\n" + body + "}", "moves.pir");
}

InputMaker mlp_rows(int64_t rows) {
  return [rows](Random& random) {
    return Inputs{{"x", random_tensor(random, {DType::F32, {rows, 8}}, -1, 1)}};
  };
}

Program split_mlp(int ranks) {
  Program program = Program::parse(fmt::format("mesh @m = [p = {}]", ranks) + R"(
    program {
      %x = data() {name = "x"} : f32[?, 8] @m[_, _]
      %up = parameter() {name = "up"} : f32[8, 64] @m[_, p]
      %down = parameter() {name = "down"} : f32[64, 8] @m[p, _]
      %wide = matmul(%x, %up)
      %active = relu(%wide)
      %narrow = matmul(%active, %down) : f32[?, 8] @m[_, _] partial(sum: p)
      %whole = reshard(%narrow) : f32[?, 8] @m[_, _]
      %y = add(%whole, %x)
      fetch(%y) {name = "y"}
    })",
                                   "mlp.pir");
  Random random(3);
  program.set_weight("up", random_tensor(random, {DType::F32, {8, 64}}, -1, 1));
  program.set_weight("down", random_tensor(random, {DType::F32, {64, 8}}, -1, 1));
  return program;
}

}  // namespace pirogue::testing
