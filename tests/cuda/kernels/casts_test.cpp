// Casts that are joined with transposes, chains and each other, against the same ops as they are written.

#include "ir/emitter.h"
#include "ir/host_tensor.h"
#include "ir/text.h"
#include "kernels/cuda/target.h"
#include "passes/pipeline.h"
#include "tests/cuda/kernels/fused_programs.h"

namespace pirogue::device_test {
namespace {

class Casts : public DeviceTest {
 protected:
  // T is cast to U. The outputs must have the same bits after the pass, which must leave `ops`.
  void expect_fused(const std::string& body, const Strings& ops, bool narrows_too = true) {
    for (const auto& [from, to] :
         {std::pair{"f32", "f16"}, {"f32", "bf16"}, {"f16", "f32"}, {"bf16", "f32"}}) {
      if (!narrows_too && std::string_view(from) == "f32") continue;
      std::string text = "program {\n" + body + "\n}";
      for (size_t at = 0; (at = text.find("T[")) != std::string::npos;) text.replace(at, 1, from);
      for (size_t at = 0; (at = text.find("\"U\"")) != std::string::npos;) text.replace(at + 1, 1, to);
      for (size_t at = 0; (at = text.find("\"T\"")) != std::string::npos;) text.replace(at + 1, 1, from);
      Module written = parse_module(text, "test.pir");
      specialize(written, {});
      Module fused = written;
      PassManager({"chain-elementwise", "fuse-casts"}).run(fused, {.target = kCudaTarget});
      Strings left;
      for (const Op& op : fused.body.ops) {
        if (!op.def->is_structural()) left.push_back(op.name);
      }
      ASSERT_EQ(left, ops) << print_module(fused);
      const std::vector<std::string> expected = outputs_of(written, reference_kernels());
      for (const Placement placement : {Placement::Aligned, Placement::Unaligned, Placement::InPlace})
        EXPECT_TRUE(outputs_of(fused, on_device(placement)) == expected) << text;
    }
  }

 private:
  // Each as its name, its type and its bytes.
  static std::vector<std::string> outputs_of(const Module& module, const KernelLibrary& kernels) {
    cpu::ThreadPool pool(1);
    std::map<ValueId, Tensor> values;
    std::vector<std::string> outputs;
    for (const Op& op : module.body.ops) {
      std::vector<Tensor> operands;
      for (const ValueId id : op.operands) operands.push_back(values.at(id));
      if (op.is(OpKind::Fetch)) {
        outputs.push_back(op.attrs.string("name") + to_string(type_of(operands[0])) +
                          std::string(static_cast<const char*>(operands[0].data()), operands[0].byte_size()));
      } else if (op.def->is_structural()) {
        const Type& type = module.type(op.results[0]);
        Tensor elements(DType::F32, type.shape);
        Random random(op.results[0]);
        for (float& value : elements.values<float>())
          value = static_cast<float>(random.between(-4000000, 4000000)) / 1024;
        values[op.results[0]] = converted(elements, type.dtype);
      } else {
        const std::vector<Tensor> results = evaluate(kernels, signature_of(module, op), operands, pool);
        for (size_t i = 0; i < results.size(); ++i) values[op.results[i]] = results[i];
      }
    }
    return outputs;
  }
};

std::string cast(const std::string& from, const std::string& to) {
  return fmt::format("%{} = cast(%{}) {{dtype = \"U\"}}\n", to, from);
}
std::string transpose(const std::string& from, const std::string& to, const std::string& perm) {
  return fmt::format("%{} = transpose(%{}) {{perm = [{}]}}\n", to, from, perm);
}
std::string fetch(const std::string& name) { return fmt::format("fetch(%{0}) {{name = \"{0}\"}}\n", name); }

TEST_F(Casts, JoinATransposeOnEitherSide) {
  // Few channels, tiles that are partly empty, and more dims than a launch takes.
  for (const auto& [dims, perm] : {std::pair{"2, 3, 9, 11", "0, 2, 3, 1"},
                                   {"2, 5, 13, 70", "0, -1, 1, 2"},
                                   {"2, 2, 2, 2, 3, 2, 2, 2, 2, 3", "9, 8, 7, 6, 5, 4, 3, 2, 1, 0"}}) {
    expect_fused(input("x", dims) + cast("x", "c") + transpose("c", "y", perm) + fetch("y"), {"fused_casts"});
    expect_fused(input("x", dims) + transpose("x", "t", perm) + cast("t", "y") + fetch("y"), {"fused_casts"});
  }
}

TEST_F(Casts, TakeOnlyOneOfTwoTransposes) {
  expect_fused(input("x", "2, 3, 4") + transpose("x", "t", "1, 2, 0") + cast("t", "c") +
                   transpose("c", "y", "0, 2, 1") + fetch("y"),
               {"fused_casts", "transpose"});
}

TEST_F(Casts, LeaveAValueThatAnotherOpReads) {
  expect_fused(input("x", "3, 4") + cast("x", "c") + transpose("c", "y", "1, 0") + fetch("y") + fetch("c"),
               {"cast", "transpose"});
  expect_fused(input("x", "3, 4") + transpose("x", "t", "1, 0") + cast("t", "y") + fetch("y") + fetch("t"),
               {"transpose", "cast"});
}

TEST_F(Casts, LeaveTheWorkOnAWeightForTheLoad) {
  expect_fused(weight("w", "3, 4") + cast("w", "c") + transpose("c", "y", "1, 0") + fetch("y"),
               {"cast", "transpose"});
}

TEST_F(Casts, JoinInARowAndKeepTheOrderOfTheOutputs) {
  std::string inputs = input("scalar", "") + input("image", "9, 10"),
              casts = cast("scalar", "a") + fetch("a");
  casts += fetch("image") + transpose("image", "t", "1, 0") + cast("t", "b") + fetch("b");
  for (int i = 0; i < 14; ++i) {  // more than a launch takes
    const std::string name = fmt::format("x{}", i);
    inputs += input(name, fmt::format("{}, 3", 1 + 40 * i));
    casts += cast(name, name + "y") + fetch(name + "y");
  }
  expect_fused(inputs + casts, {"fused_casts"});
}

TEST_F(Casts, StayApartIfTheyAreLargeOrReadEachOther) {
  expect_fused(
      input("x", "257, 256") + input("z", "2") + cast("x", "a") + cast("z", "b") + fetch("a") + fetch("b"),
      {"cast", "cast"});
  expect_fused(input("x", "5") + cast("x", "a") + "%b = cast(%a) {dtype = \"f64\"}\n" + fetch("b"),
               {"cast", "cast"});
}

// One op in f32 is exact on any device, and so is a second that only picks.
TEST_F(Casts, JoinTheChainBetweenThem) {
  for (const auto& [dims, terms] :
       {std::pair{"3, 8", "8"}, {"3, 8", "3, 1"}, {"5, 7", "7"}, {"65539", "1"}}) {
    const std::string product =
        input("x", dims) + input("z", dims) + fmt::format("%w = data() {{name = \"w\"}} : f32[{}]\n", terms) +
        cast("x", "a") + cast("z", "b") + "%p = multiply(%a, %w)\n%m = maximum(%p, %b)\n";
    expect_fused(product + fetch("m"), {"elementwise_chain"}, false);
    expect_fused(product + "%y = cast(%m) {dtype = \"T\"}\n" + fetch("y"), {"elementwise_chain"}, false);
  }
  expect_fused(
      input("x", "16") + cast("x", "a") + "%p = square(%a)\n%y = cast(%p) {dtype = \"T\"}\n" + fetch("y"),
      {"elementwise_chain"}, false);
}

TEST_F(Casts, KeepTheRoundingThatAProgramAsksFor) {
  const std::string wide = input("x", "40") + cast("x", "a");
  expect_fused(wide + "%p = scale(%a) {scale = 0.3}\n%n = cast(%p) {dtype = \"T\"}\n" + cast("n", "b") +
                   "%y = square(%b)\n" + fetch("y"),
               {"elementwise_chain", "elementwise_chain"}, false);
  expect_fused(input("x", "40") + "%p = square(%x)\n" + cast("p", "b") + "%y = abs(%b)\n" + fetch("y"),
               {"square", "elementwise_chain"}, false);
}

}  // namespace
}  // namespace pirogue::device_test
