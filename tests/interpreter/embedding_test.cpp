// What a program that embeds the library relies on: errors that it can catch and go on from, threads that
// share a model, and a process that is left as it was.

#include <gmock/gmock.h>
#include <pthread.h>

#include <cfenv>
#include <clocale>
#include <cmath>
#include <csignal>
#include <cstring>
#include <future>
#include <set>
#include <thread>

#include "interpreter/compile/model_impl.h"
#include "interpreter/cpu/cpu_program.h"
#include "ir/support/host_memory.h"
#include "pirogue/pirogue.h"
#include "tests/interpreter/live_heap.h"
#include "tests/support/float_vectors.h"
#include "tests/support/programs.h"
#include "tests/support/scratch.h"

namespace pirogue::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

// The kind and the message of the Error that `body` throws.
std::string failure_of(const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    return (error.kind() == Error::Kind::BadInput ? "BadInput: " : "RunFailed: ") + std::string(error.what());
  }
  return "no error";
}

// Each of two ranks takes the relu of its half, and then needs the other's.
Program gathered_relu() {
  return Program::parse(R"(mesh @m = [p = 2]
    program {
      %x = data() {name = "x"} : f32[?] @m[p]
      %y = relu(%x) : f32[?] @m[p]
      %all = reshard(%y) : f32[?] @m[_]
      fetch(%all) {name = "all"}
    })",
                        "relu.pir");
}

void expect_relu_works(Session& session) {
  EXPECT_THAT(floats(session.run({{"x", vector_of({-1, 2})}})[0]), ElementsAre(0, 2));
}

// A session of `gathered_relu` whose kernel calls `hook` on the rank that is given the number 13.
class HookedRelu : public ::testing::Test {
 protected:
  Session session_with(const std::function<void()>& hook, double timeout_seconds = 0) {
    kernels_.add("relu", [hook](const Signature&, int) {
      return Kernel{[hook](const KernelArgs& args) {
        if (*args.in<float>(0) == 13) hook();
        *args.out<float>() = std::max(*args.in<float>(0), 0.0F);
      }};
    });
    Machine machine = cpu_machine(kernels_, 2);
    machine.timeout_seconds = timeout_seconds;
    machine.on_failure = [this](const Error&) {
      if (!has_failed_.exchange(true)) has_failed_.notify_all();
    };
    return Session(Model(make_model({gathered_relu().module()}, std::move(machine))));
  }

  const Inputs unlucky_ = {{"x", vector_of({1, 13})}};
  std::atomic<int> has_failed_ = false;

 private:
  KernelLibrary kernels_;
};

TEST_F(HookedRelu, AnyExceptionOnARanksThreadComesAsAnError) {
  int calls = 0;
  Session session = session_with([&] {
    if (++calls == 1) throw std::bad_alloc();
    if (calls == 2) throw std::length_error("vector::reserve");
    throw std::logic_error("a fault");
  });
  for (const std::string cause : {"out of memory", "out of memory", "a fault"}) {
    EXPECT_EQ(failure_of([&] { session.run(unlucky_); }), "RunFailed: " + cause);
    expect_relu_works(session);
  }
}

TEST_F(HookedRelu, ASessionGoesOnAfterATimeOut) {
  Session session = session_with([&] { has_failed_.wait(false); }, 1);
  EXPECT_EQ(failure_of([&] { session.run(unlucky_); }),
            "RunFailed: relu.pir:5: all_gather: rank 1 did not come within 1 s");
  expect_relu_works(session);
}

TEST_F(HookedRelu, ASecondThreadIsRefusedAndTheFirstGoesOn) {
  Strings refusals;
  Session session = session_with([&] {
    std::jthread([&] {
      refusals = {failure_of([&] { session.run(unlucky_); }), failure_of([&] { session.prepare({}); }),
                  failure_of([&] { session.run_sharded({}); }), failure_of([&] { session.reset_state(); }),
                  failure_of([&] { session.bytes_received(); })};
    }).join();
  });
  EXPECT_THAT(floats(session.run(unlucky_)[0]), ElementsAre(1, 13));
  EXPECT_EQ(refusals.size(), 5);
  EXPECT_THAT(refusals, ::testing::Each(StartsWith("BadInput: this session is in use on another thread")));
  std::jthread([&] { expect_relu_works(session); }).join();
}

TEST(Embedded, AThreadThatCannotStartIsAnError) {
  if (PIROGUE_SANITIZED) GTEST_SKIP() << "a sanitizer may end the process when a thread cannot start";
  Session session{Model(gathered_relu())};
  pthread_attr_t usual, impossible;
  ASSERT_EQ(pthread_getattr_default_np(&usual), 0);
  pthread_attr_init(&impossible);
  pthread_attr_setstacksize(&impossible, size_t{1} << 60);
  ASSERT_EQ(pthread_setattr_default_np(&impossible), 0);
  const std::string failure = failure_of([&] { session.run({{"x", vector_of({1, 2})}}); });
  pthread_setattr_default_np(&usual);
  EXPECT_THAT(failure, StartsWith("RunFailed: cannot start 2 threads: "));
  expect_relu_works(session);
}

TEST(Embedded, WhatCannotFitInMemoryIsRefusedBeforeItIsTouched) {
  Session session{Model(Program::parse(R"(mesh @m = [p = 4]
    program {
      %x = data() {name = "x"} : f32[?]
      %column = reshape(%x) {shape = [-1, 1]}
      %square = multiply(%column, %x) : f32[?, ?] @m[p, _]
      %sums = sum(%square) {axis = [1]}
      fetch(%sums) {name = "sums"}
    })"))};
  // The square is twice too large, but a rank's quarter of it is not.
  const auto side = static_cast<int64_t>(std::sqrt(static_cast<double>(memory_left()) / 2));
  EXPECT_THAT(failure_of([&] {
                session.prepare({{"x", Tensor(DType::F32, {side})}});
              }),
              StartsWith("RunFailed: out of memory: a run on these inputs needs "));
  EXPECT_THAT(floats(session.run({{"x", vector_of({1, 2})}})[0]), ElementsAre(3, 6));
  EXPECT_THAT(failure_of([] { Tensor(DType::F32, {int64_t{1} << 46}); }),
              StartsWith("RunFailed: out of memory: a tensor needs 256.0 TiB"));
}

TEST(Embedded, TheMemoryLeftHeedsControlGroups) {
  const Scratch root;
  for (const char* folder : {"proc/self", "sys/fs/cgroup/a/b", "sys/fs/cgroup/memory"})
    std::filesystem::create_directories(root.path(folder));
  root.write("proc/meminfo", "MemTotal:     9000 kB\nMemFree:  1 kB\nSwapTotal:    500 kB\n");
  root.write("proc/self/status", "Name:\ttest\nRssAnon:\t   20 kB\n");
  EXPECT_EQ(memory_left(root.folder()), 9480 * 1024);
  root.write("proc/self/cgroup", "0::/a/b\n");
  root.write("sys/fs/cgroup/a/b/memory.max", "max\n");
  root.write("sys/fs/cgroup/a/memory.max", "4096000\n");
  EXPECT_EQ(memory_left(root.folder()), 4480 * 1024);
  // In a container, the old kind of group names a path of the host's and has its limit at the top.
  root.write("proc/self/cgroup", "5:pids:/\n4:memory:/docker/1\n0::/\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "1024000\n");
  EXPECT_EQ(memory_left(root.folder()), 1480 * 1024);
}

TEST(Embedded, ImpossibleTensorsAreRefused) {
  constexpr int64_t kHuge = int64_t{1} << 32;
  const float one = 1;
  for (const Shape& shape :
       {Shape{-1}, Shape{-2, -2}, Shape{kHuge, kHuge}, Shape{0, kHuge, kHuge}, Shape(13, 1)}) {
    EXPECT_THAT(failure_of([&] { Tensor(DType::F32, shape); }), StartsWith("BadInput"));
    EXPECT_THAT(failure_of([&] { Tensor::wrap(DType::F32, shape, &one); }), StartsWith("BadInput"));
  }
  EXPECT_THAT(failure_of([] { Tensor::wrap(DType::F32, {1}, nullptr); }), HasSubstr("cannot wrap null"));
}

TEST(Embedded, TakesMisalignedMemoryAndChecksAListsItems) {
  alignas(8) char bytes[9];
  const float numbers[] = {1, 2};
  std::memcpy(bytes + 1, numbers, sizeof numbers);
  const Tensor odd = Tensor::wrap(DType::F32, {2}, bytes + 1);
  Program program = Program::parse(R"(program {
      %x = data() {name = "x"} : f32[2]
      %list = data() {name = "list"} : list<f32[2]>
      %w = parameter() {name = "w"} : f32[2]
      %zero = full() {shape = [1], value = 0, dtype = "i64"}
      %item = array_read(%list, %zero)
      %y = add_n(%x, %w, %item)
      fetch(%y) {name = "y"}
    })",
                                   "list.pir");
  program.set_weight("w", odd);
  Session session{Model(program)};
  const auto with_item = [&](const Tensor& item) {
    return Inputs{{"x", odd}, {"list", Tensor::list(DType::F32, {item})}};
  };
  std::vector<Tensor> outputs = {odd};
  session.run_into(with_item(odd), outputs);
  EXPECT_THAT(floats(outputs[0]), ElementsAre(3, 6));
  EXPECT_EQ(failure_of([&] { session.run(with_item(Tensor(DType::I8, {2}))); }),
            "BadInput: list.pir:3: the input 'list': a list of f32 cannot hold i8[2]");
}

// NOLINTBEGIN(bugprone-use-after-move)
TEST(Embedded, WhatHasBeenMovedFromIsRefusedOrReplaced) {
  Builder b;
  b.output("y", 2 * b.input("x", DType::F32, {}));
  Model model(b.build());
  Session first(model);
  Session session = std::move(first);
  const Model other = std::move(model);
  EXPECT_EQ(failure_of([&] { first.run({}); }), "BadInput: this session has been moved from");
  EXPECT_EQ(failure_of([&] { Session{model}; }), "BadInput: this model has been moved from");

  std::vector<Tensor> outputs = session.run({{"x", Tensor::of<float>({}, {1})}});
  const Tensor two = std::move(outputs[0]);
  EXPECT_THAT(failure_of([&] {
                session.run({{"x", outputs[0]}});
              }),
              HasSubstr("'x': it has been moved from"));
  session.run_into({{"x", two}}, outputs);
  EXPECT_THAT(floats(outputs[0]), ElementsAre(4));
}
// NOLINTEND(bugprone-use-after-move)

TEST(Embedded, StatesOutlastRefusedInputsAndCanBeResetAfterAFailedRun) {
  const Mesh mesh = Mesh::parse("p=2");
  Builder b(mesh);
  const Expr ids = b.input("ids", DType::I64, {kDynamic}).shard("[p]");
  const Expr total = b.state("total", DType::F32, {2, 1}).shard("[p, _]") +
                     embedding(ids, b.parameter("table", Tensor::of<float>({2, 1}, {1, 10})));
  b.set_state("total", total);
  b.output("total", total);
  Session session{Model(b.build())};
  const auto add = [&](const std::vector<int64_t>& rows) {
    return floats(session.run({{"ids", Tensor::of({std::ssize(rows)}, rows)}})[0]);
  };
  EXPECT_THAT(add({0, 1}), ElementsAre(1, 10));
  EXPECT_THAT(failure_of([&] { session.run({}); }), HasSubstr("'ids' is missing"));
  EXPECT_THAT(failure_of([&] { add({0, 0, 0}); }), HasSubstr(": add: "));  // it does not compile
  EXPECT_THAT(add({1, 1}), ElementsAre(11, 20));
  EXPECT_THAT(failure_of([&] { add({0, 2}); }), HasSubstr(": embedding: "));
  session.reset_state();
  EXPECT_THAT(add({1, 0}), ElementsAre(10, 1));
}

TEST(Embedded, ThreadsShareOneModelsPackedWeightsWhileItsPlansComeAndGo) {
  constexpr int kThreads = 4;
  constexpr int64_t kShapes = 40;  // more than a model keeps executables for
  constexpr int64_t kWidth = 64;
  Builder b(Mesh::parse("tp=2"));
  const Tensor weight = Tensor::of({kWidth, kWidth}, std::vector<float>(kWidth * kWidth, 0.5F));
  const Expr x = b.input("x", DType::F32, {kDynamic, kWidth});
  b.output("y", matmul(x, b.parameter("w", weight).shard("[_, tp]")));
  const Model model(b.build());

  // They are held, so that no two can have had the same address.
  const auto serve = [&](int thread) {
    std::set<LoadedTensor> weights;
    Session session(model);
    for (int64_t turn = 0; turn < kShapes; ++turn) {
      const int64_t rows = 64 + (turn + 10 * thread) % kShapes;
      const std::vector<float> numbers(rows * kWidth, static_cast<float>(thread + 1));
      const Tensor y = session.run({{"x", Tensor::of({rows, kWidth}, numbers)}})[0];
      EXPECT_EQ(floats(y), std::vector<float>(rows * kWidth, 32.0F * (thread + 1)));
      const std::shared_ptr<const Executable> executable =
          model.impl()->executable_for({{DType::F32, {rows, kWidth}}});
      for (const Executable::Rank& rank : executable->ranks) {
        for (const LoadedTensor& loaded : static_cast<const CpuProgram&>(*rank.program).loaded) {
          if (loaded) weights.insert(loaded);
        }
      }
    }
    return weights;
  };
  std::vector<std::future<std::set<LoadedTensor>>> threads;
  for (int thread = 0; thread < kThreads; ++thread)
    threads.push_back(std::async(std::launch::async, serve, thread));
  std::set<LoadedTensor> weights;
  for (auto& thread : threads) weights.merge(thread.get());
  EXPECT_GE(model.plans_compiled(), kShapes);
  ASSERT_EQ(weights.size(), 2);  // one for each shard
  for (const LoadedTensor& packed : weights) EXPECT_NE(packed->data(), weight.data());
}

// Only ThreadSanitizer can fail this: nothing but the output's memory orders the two threads.
TEST(Embedded, AnOutputMayBeReadAndDroppedOnAnotherThread) {
  Session session{Model(gathered_relu())};
  std::atomic<bool> is_dropped = false;
  const std::jthread reader([&is_dropped, outputs = session.run({{"x", vector_of({3, 4})}})]() mutable {
    EXPECT_THAT(floats(outputs[0]), ElementsAre(3, 4));
    outputs.clear();
    is_dropped.store(true, std::memory_order_relaxed);
  });
  while (!is_dropped.load(std::memory_order_relaxed)) std::this_thread::yield();
  expect_relu_works(session);
}

TEST(Embedded, NeitherUsesNorChangesTheCallersFloatingPointMode) {
  const Inputs inputs = {{"x", vector_of({0.25F, 100, 0.25F, 100})}};
  const Program program = Program::parse(R"(mesh @m = [p = 2]
    program {
      %x = data() {name = "x"} : f32[4] @m[p]
      %whole = round(%x)
      %huge = exp(%x)
      fetch(%whole) {name = "whole"}
      fetch(%huge) {name = "huge"}
    })");
  std::vector<Tensor> outputs;
  std::jthread([&] {
    std::fesetround(FE_UPWARD);
    std::feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_OVERFLOW);
    const int traps = fegetexcept();
    outputs = Session(Model(program)).run(inputs);
    EXPECT_EQ(std::fegetround(), FE_UPWARD);
    EXPECT_EQ(fegetexcept(), traps);
  }).join();
  EXPECT_THAT(floats(outputs.at(0)), ElementsAre(0, 100, 0, 100));
  EXPECT_EQ(floats(outputs.at(1))[3], INFINITY);
}

TEST(Embedded, PrintsNothingAndHandlesNoSignal) {
  const auto handlers = [] {
    std::vector<void (*)(int)> all;
    for (int signal = 1; signal < SIGRTMIN; ++signal) {
      struct sigaction action {};
      sigaction(signal, nullptr, &action);
      all.push_back(action.sa_handler);
    }
    return all;
  };
  const auto before = handlers();
  ::testing::internal::CaptureStdout();
  ::testing::internal::CaptureStderr();
  Session session{Model(gathered_relu())};
  session.run({{"x", vector_of({1, 2})}});
  const std::string failure = failure_of([&] { session.run({}); });
  EXPECT_EQ(::testing::internal::GetCapturedStderr() + ::testing::internal::GetCapturedStdout(), "");
  EXPECT_THAT(failure, StartsWith("BadInput"));
  EXPECT_EQ(handlers(), before);
}

// For as long as it lives, C and C++ write 1234.5 as 1.234,5, if the system can make such a locale.
class DecimalComma {
 public:
  DecimalComma() {
    struct Marks : std::numpunct<char> {
      char do_decimal_point() const override { return ','; }
      char do_thousands_sep() const override { return '.'; }
      std::string do_grouping() const override { return "\3"; }
    };
    folder_.write("source",
                  "LC_NUMERIC\ndecimal_point \",\"\nthousands_sep \".\"\ngrouping 3\nEND LC_NUMERIC\n");
    // It complains of the parts that are left out.
    std::ignore = std::system(
        fmt::format("localedef -c -i {0}/source {0}/comma 2>/dev/null", folder_.folder()).c_str());
    setenv("LOCPATH", folder_.folder().c_str(), 1);
    std::locale::global(std::locale(std::locale::classic(), new Marks));
    std::setlocale(LC_NUMERIC, "comma");
  }
  ~DecimalComma() {
    unsetenv("LOCPATH");
    std::locale::global(std::locale::classic());
  }

 private:
  Scratch folder_;
};

TEST(Embedded, ReadsAndWritesNumbersAlikeUnderADecimalComma) {
  const Scratch scratch;
  const std::string paddle = PIROGUE_SOURCE_DIR "/tests/frontend/paddle_programs/activations.pir.json";
  const std::string imported = Program::load(paddle).text();
  const DecimalComma locale;
  if (*std::localeconv()->decimal_point != ',') GTEST_SKIP() << "localedef cannot make a locale here";

  const Program program = Program::parse(R"(program {
      %x = data() {name = "x"} : f32[1000]
      %y = scale(%x) {scale = 0.5, bias = 1234.25}
      fetch(%y) {name = "y"}
    })");
  EXPECT_THAT(program.text(), HasSubstr("1234.25"));
  EXPECT_EQ(Program::load(paddle).text(), imported);
  program.save(scratch.path("scale.pir"));
  write_npy(vector_of(std::vector<float>(1000, 3)), scratch.path("x.npy"));
  Session session{Model(Program::load(scratch.path("scale.pir")))};
  EXPECT_THAT(floats(session.run({{"x", read_npy(scratch.path("x.npy"))}})[0]), ::testing::Each(1235.75F));
  EXPECT_STREQ(std::setlocale(LC_NUMERIC, nullptr), "comma");
}

TEST(Interruption, StopsAnEndlessLoopOnTheCallersThreadAndLeavesTheSessionUsable) {
  for (const int ranks : {1, 3}) {
    Session session(Model(program_on(ranks, R"(%go = data() {name = "go"} : bool[]
        %y = while(%go, %go) : bool[] do (%again : bool[]) { yield(%again, %again) })")));
    session.stop_when([caller = std::this_thread::get_id(), asked = 0]() mutable {
      EXPECT_EQ(std::this_thread::get_id(), caller);
      return ++asked == 2;
    });
    EXPECT_THAT(
        [&] {
          session.run({{"go", Tensor::of<bool>({}, {true})}});
        },
        ::testing::ThrowsMessage<Error>(::testing::HasSubstr("the run was interrupted")));
    EXPECT_FALSE(session.run({{"go", Tensor::of<bool>({}, {false})}})[0].values<bool>()[0]);
  }
}

}  // namespace
}  // namespace pirogue::testing
