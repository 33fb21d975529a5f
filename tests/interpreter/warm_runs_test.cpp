// What a session costs once it is warm, and what a model keeps as its inputs' sizes change.

#include <gmock/gmock.h>

#include <atomic>
#include <filesystem>

#include "interpreter/compile/model_impl.h"
#include "interpreter/cpu/cpu_program.h"
#include "pirogue/weights.h"
#include "tests/interpreter/live_heap.h"
#include "tests/support/float_vectors.h"
#include "tests/support/published.h"

// A sanitizer has its own malloc, which must not be replaced.
#if defined(__GLIBC__) && !PIROGUE_SANITIZED && !defined(__clang__)
#define PIROGUE_COUNTS_ALLOCATIONS 1
#else
#define PIROGUE_COUNTS_ALLOCATIONS 0
#endif

namespace {
std::atomic<int64_t> allocations{0};  // by every thread
}  // namespace

#if PIROGUE_COUNTS_ALLOCATIONS
// `new` and Eigen both come here, and a tensor's aligned memory has its owner from `new`.
extern "C" void* __libc_malloc(size_t bytes);
extern "C" void* malloc(size_t bytes) noexcept {
  allocations.fetch_add(1, std::memory_order_relaxed);
  return __libc_malloc(bytes);
}
#endif

namespace pirogue::testing {
namespace {

using ::testing::ElementsAre;

const std::string kModels = published_model("");

void expect_no_allocation(const Program& program, const Inputs& inputs) {
  if (!PIROGUE_COUNTS_ALLOCATIONS) GTEST_SKIP() << "allocations are not counted in this build";
  Session session(Model(program, {.threads = 4}));
  std::vector<Tensor> outputs;
  const int64_t cold = allocations;
  session.run_into(inputs, outputs);
  const int64_t warm = allocations;
  for (int run = 0; run < 3; ++run) session.run_into(inputs, outputs);
  const int64_t last = allocations;
  EXPECT_GT(warm, cold);
  EXPECT_EQ(last, warm);
}

TEST(WarmRun, OfAShardedBlockAllocatesNothing) {
  const Program program =
      with_random_weights(Program::load(PIROGUE_SOURCE_DIR "/examples/transformer_block.pir"));
  const Type& x = program.module().type(ops_of(program.module(), OpKind::Data).at(0)->results[0]);
  expect_no_allocation(program, {{program.input_names().at(0), Tensor(x.dtype, x.shape)}});
}

TEST(WarmRun, WithAStateALoopShardedInputsAndAPartialOutputAllocatesNothing) {
  const Program program = Program::parse(R"(mesh @m = [p = 3]
    program {
      %x = data() {name = "x"} : f32[4, 7] @m[_, p]
      %y = data() {name = "y"} : f32[4, 7] @m[p, _]
      %old = state() {name = "total"} : f32[4, 7]
      %new = add_n(%old, %x, %y)
      set_state(%new) {name = "total"}
      %zero = full() {shape = [], value = 0, dtype = "i64"}
      %one = full() {shape = [], value = 1, dtype = "i64"}
      %go = less_than(%zero, %one)
      %turns, %rolled = while(%go, %zero, %new) : i64[], f32[4, 7] do (%i : i64[], %v : f32[4, 7]) {
        %next = add(%i, %one)
        %more = less_equal(%next, %one)
        %moved = roll(%v) {shifts = [1], axis = [1]}
        yield(%more, %next, %moved)
      }
      %sums = sum(%x) {axis = [1]} : f32[4] @m[_] partial(sum: p)
      fetch(%rolled) {name = "rolled"}
      fetch(%sums) {name = "sums"}
    })",
                                         "state.pir");
  const Tensor zeros(DType::F32, {4, 7});
  expect_no_allocation(program, {{"x", zeros}, {"y", ShardedTensor(zeros, Mesh::parse("p=3"), "[p, _]")}});
}

TEST(WarmRun, OfThePublishedOcrModelsAllocatesNothing) {
  if (!std::filesystem::exists(kModels)) GTEST_SKIP() << "there is no " << kModels;
  for (const char* name : {"ppocr_v2_cls", "ppocr_v2_rec_french", "ppocr_v3_det"}) {
    SCOPED_TRACE(name);
    expect_no_allocation(Program::load(kModels + name), {{"x", Tensor(DType::F32, {1, 3, 32, 96})}});
  }
}

Model rolling() {
  return Model(Program::parse(R"(program {
      %x = data() {name = "x"} : f32[?]
      %y = roll(%x) {shifts = [1], axis = [0]}
      %z = add(%y, %y)
      fetch(%y) {name = "y"}
      fetch(%z) {name = "z"}
    })",
                              "roll.pir"));
}

TEST(RunInto, WritesToTheCallersMemoryWhereTheTypeFits) {
  Session session(rolling());
  std::vector<float> memory(3);
  std::vector<Tensor> outputs = {Tensor::wrap(DType::F32, {3}, memory.data()), Tensor(DType::I32, {3}),
                                 Tensor()};
  session.run_into({{"x", Tensor::of<float>({3}, {1, 2, 3})}}, outputs);
  EXPECT_THAT(memory, ElementsAre(3, 1, 2));
  ASSERT_EQ(outputs.size(), 2);
  EXPECT_THAT(floats(outputs[1]), ElementsAre(6, 2, 4));

  session.run_into({{"x", Tensor::of<float>({2}, {5, 6})}}, outputs);
  EXPECT_THAT(floats(outputs[0]), ElementsAre(6, 5));
  EXPECT_THAT(memory, ElementsAre(3, 1, 2));
}

TEST(RunInto, OverwritesNeitherAnInputNorAnotherOutput) {
  Session session(rolling());
  const Tensor x = Tensor::of<float>({3}, {1, 2, 3});
  const Tensor room(DType::F32, {3});
  for (std::vector<Tensor> outputs : {std::vector{x, x}, std::vector{room, room}}) {
    session.run_into({{"x", x}}, outputs);
    EXPECT_THAT(floats(x), ElementsAre(1, 2, 3));
    EXPECT_THAT(floats(outputs[0]), ElementsAre(3, 1, 2));
    EXPECT_THAT(floats(outputs[1]), ElementsAre(6, 2, 4));
  }
}

// The bytes of the different tensors that these executables have loaded.
size_t loaded_bytes(const std::vector<std::weak_ptr<const Executable>>& executables) {
  std::map<const void*, size_t> sizes;
  for (const auto& weak : executables) {
    const std::shared_ptr<const Executable> executable = weak.lock();
    if (!executable) continue;
    for (const LoadedTensor& tensor : static_cast<const CpuProgram&>(*executable->ranks[0].program).loaded) {
      if (tensor) sizes[tensor->data()] = tensor->byte_size();
    }
  }
  size_t bytes = 0;
  for (const auto& entry : sizes) bytes += entry.second;
  return bytes;
}

void expect_bounded_cache(const Program& program, int64_t widths, int64_t cache_bytes) {
  const Model model(program, {.threads = 1, .cache_bytes = cache_bytes});
  std::vector<std::weak_ptr<const Executable>> executables;
  int64_t heap_when_full = 0;
  for (int64_t i = 0; i < widths; ++i) {
    executables.push_back(model.impl()->executable_for({{DType::F32, {1, 3, 32, 64 + i}}}));
    if (i == 50) heap_when_full = live_heap_bytes();
  }
  EXPECT_EQ(model.plans_compiled(), widths);
  EXPECT_TRUE(executables[widths - 50].expired());
  EXPECT_FALSE(executables[widths - 5].expired());
  EXPECT_GT(loaded_bytes({executables.back()}), 0);
  EXPECT_EQ(loaded_bytes(executables), loaded_bytes({executables.back()}));
  EXPECT_LE(live_heap_bytes(), heap_when_full + (1 << 20));
}

TEST(ManySizes, ShareTheirPackedWeightsInABoundedCache) {
  expect_bounded_cache(with_random_weights(Program::parse(R"(program {
      %x = data() {name = "x"} : f32[1, 3, 32, ?]
      %w = parameter() {name = "w"} : f32[24, 3, 3, 3]
      %y = conv2d(%x, %w)
      fetch(%y) {name = "y"}
    })",
                                                          "conv.pir")),
                       100, 300 << 10);
}

TEST(ManySizes, AThousandWidthsOfThePublishedRecogniser) {
  if (!std::filesystem::exists(kModels)) GTEST_SKIP() << "there is no " << kModels;
  expect_bounded_cache(Program::load(kModels + "ppocr_v2_rec_french"), PIROGUE_SLOW_BUILD ? 60 : 1000,
                       8 << 20);
}

TEST(ManySizes, FortyWidthsAreCompiledOnceAndTakeTheMemoryThatIsAllowed) {
  if (!std::filesystem::exists(kModels)) GTEST_SKIP() << "there is no " << kModels;
  const Program program = Program::load(kModels + "ppocr_v2_rec_french");
  const auto growth_over_two_turns = [](const Model& model) {
    int64_t first = 0;
    for (int64_t i = 0; i < 80; ++i) {
      model.impl()->executable_for({{DType::F32, {1, 3, 32, 64 + i % 40}}});
      if (i == 0) first = live_heap_bytes();
    }
    return static_cast<double>(live_heap_bytes() - first);
  };
  const Model usual(program, {.threads = 1});
  growth_over_two_turns(usual);
  EXPECT_EQ(usual.plans_compiled(), 40);
  EXPECT_NEAR(growth_over_two_turns(Model(program, {.threads = 1, .cache_bytes = 4 << 20})), 4 << 20,
              2 << 20);
}

}  // namespace
}  // namespace pirogue::testing
