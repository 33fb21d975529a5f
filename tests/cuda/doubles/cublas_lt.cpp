// The double of cuBLASLt: D = epilogue(alpha op(A) op(B) + beta C), on column-major matrices.

#include <cublasLt.h>

#include <array>
#include <cmath>
#include <cstring>
#include <numbers>

#include "tests/cuda/doubles/math_libraries.h"
#include "tests/cuda/doubles/simulator.h"

struct cublasLtContext {
  int device = pirogue::simulated::current_device();
};

namespace pirogue::simulated {
namespace {

constexpr uint32_t kInitialized = 0x5eed1e55;
constexpr size_t kWorkspaceAlignment = 256;

// What the library's opaque structs hold here.

struct Layout {
  uint32_t mark = kInitialized;
  cudaDataType_t type;
  int64_t rows, columns, leading;
  int32_t batch = 1;
  int64_t batch_stride = 0;

  bool operator==(const Layout&) const = default;
  size_t bytes() const {
    return ((batch - 1) * batch_stride + (columns - 1) * leading + rows) * element_bytes(type);
  }
  size_t byte_offset(int64_t item, int64_t column) const {
    return (item * batch_stride + column * leading) * element_bytes(type);
  }
};

struct Operation {
  uint32_t mark = kInitialized;
  cublasComputeType_t compute;
  cudaDataType_t scale_type;
  int32_t transpose_a = CUBLAS_OP_N, transpose_b = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;

  bool has(cublasLtEpilogue_t part) const { return (epilogue & part) != 0; }
};

struct Preference {
  uint32_t mark = kInitialized;
  uint64_t workspace_bytes = 0;
  uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<uint32_t, 4> alignments = {256, 256, 256, 256};  // of A, B, C and D
};

// It relies on all that it was promised.
struct Algorithm {
  uint32_t mark = kInitialized;
  uint32_t epilogue;
  uint64_t workspace_bytes;
  std::array<uint32_t, 5> alignments;  // and of the bias
  bool rounds_partial_sums;
};

template <class T, class Opaque>
T load(const Opaque* opaque) {
  static_assert(sizeof(T) <= sizeof(Opaque));
  require(opaque != nullptr, "a descriptor is null");
  T value;
  std::memcpy(static_cast<void*>(&value), opaque, sizeof(T));
  require(value.mark == kInitialized, "a descriptor was not initialized");
  return value;
}

template <class T, class Opaque>
void store(Opaque* opaque, const T& value) {
  std::memcpy(opaque, &value, sizeof(T));
}

template <class T>
void assign(T& field, const void* value, size_t bytes) {
  require(value != nullptr && bytes == sizeof(T), "an attribute's value has the wrong size");
  std::memcpy(&field, value, bytes);
}

template <class Body>
cublasStatus_t guarded(const char* call, const Body& body) {
  try {
    return body();
  } catch (const Misuse& misuse) {
    report_misuse(std::string(call) + ": " + misuse.what());
    return CUBLAS_STATUS_INVALID_VALUE;
  }
}

// Changes a T in place.
template <class T, class Opaque, class Change>
cublasStatus_t update(const char* call, Opaque* opaque, const Change& change) {
  return guarded(call, [&] {
    T value = load<T>(opaque);
    change(value);
    store(opaque, value);
    return CUBLAS_STATUS_SUCCESS;
  });
}

struct Problem {
  Operation operation;
  Layout a, b, c, d;

  Problem(cublasLtHandle_t handle, cublasLtMatmulDesc_t described,
          const std::array<cublasLtMatrixLayout_t, 4>& layouts)
      : operation(load<Operation>(described)),
        a(load<Layout>(layouts[0])),
        b(load<Layout>(layouts[1])),
        c(load<Layout>(layouts[2])),
        d(load<Layout>(layouts[3])) {
    require(handle != nullptr && handle->device == current_device(),
            "the handle is not the current device's");
    for (const Layout& layout : {a, b, c, d}) {
      require(
          layout.rows > 0 && layout.columns > 0 && layout.rows <= INT32_MAX && layout.columns <= INT32_MAX,
          "a size is out of range");
      require(layout.leading >= layout.rows, "a leading dimension is below the number of rows");
      require(layout.type == d.type, "the matrices' types differ");
      require(layout.batch == d.batch && layout.batch > 0 && layout.batch_stride >= 0,
              "the batches do not match");
    }
    require((transposes_a() ? a.columns : a.rows) == d.rows &&
                (transposes_b() ? b.rows : b.columns) == d.columns &&
                (transposes_b() ? b.columns : b.rows) == depth() && c.rows == d.rows &&
                c.columns == d.columns,
            "the sizes do not match");
    require(d.batch == 1 || d.batch_stride >= d.rows, "the matrices of D overlap");
    const bool wide = d.type == CUDA_R_64F;
    require(operation.scale_type == (wide ? CUDA_R_64F : CUDA_R_32F) &&
                (operation.compute == (wide ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F) ||
                 (allows_tf32() && d.type == CUDA_R_32F)),
            "the compute, scale and matrix types do not go together");
    const uint32_t activation = operation.epilogue & ~CUBLASLT_EPILOGUE_BIAS;
    require(!has_epilogue() || activation == CUBLASLT_EPILOGUE_RELU || activation == CUBLASLT_EPILOGUE_GELU ||
                operation.epilogue == CUBLASLT_EPILOGUE_BIAS,
            "there is no such epilogue");
  }

  bool transposes_a() const { return operation.transpose_a != CUBLAS_OP_N; }
  bool transposes_b() const { return operation.transpose_b != CUBLAS_OP_N; }
  bool allows_tf32() const { return operation.compute == CUBLAS_COMPUTE_32F_FAST_TF32; }
  bool has_epilogue() const { return operation.epilogue != CUBLASLT_EPILOGUE_DEFAULT; }
  int64_t depth() const { return transposes_a() ? a.rows : a.columns; }
};

struct Multiplication {
  Problem problem;
  Algorithm algorithm;
  double alpha, beta;
  const std::byte *a, *b, *c;
  std::byte* d;
  void* workspace;

  void check_memory() const {
    const bool has_bias = problem.operation.has(CUBLASLT_EPILOGUE_BIAS);
    const std::array<const void*, 5> addresses = {a, b, c, d, has_bias ? problem.operation.bias : nullptr};
    for (size_t i = 0; i < addresses.size(); ++i)
      require(reinterpret_cast<uintptr_t>(addresses[i]) % algorithm.alignments[i] == 0,
              "an address is less aligned than the heuristic was told");
    require_device(a, problem.a.bytes(), "A");
    require_device(b, problem.b.bytes(), "B");
    if (beta != 0) require_device(c, problem.c.bytes(), "C");
    require_device(d, problem.d.bytes(), "D");
    if (has_bias)
      require_device(problem.operation.bias, problem.d.rows * element_bytes(problem.d.type), "the bias");
    require_device(workspace, algorithm.workspace_bytes, "the workspace");
    require(
        c == d ? problem.c == problem.d : beta == 0 || !overlap(c, problem.c.bytes(), d, problem.d.bytes()),
        "C and D overlap, but are not the same");
    const auto is_apart = [&](const void* data, size_t bytes) {
      return !overlap(data, bytes, a, problem.a.bytes()) && !overlap(data, bytes, b, problem.b.bytes());
    };
    require(is_apart(d, problem.d.bytes()), "D overlaps A or B");
    require(algorithm.workspace_bytes == 0 ||
                (is_apart(workspace, algorithm.workspace_bytes) &&
                 !overlap(workspace, algorithm.workspace_bytes, d, problem.d.bytes())),
            "the workspace overlaps a matrix");
  }

  // One matrix of a batch as rows along the depth, which runs down its columns or else across them.
  std::vector<double> along_depth(const std::byte* data, const Layout& layout, int64_t item,
                                  bool runs_down) const {
    std::vector<double> values(layout.rows * layout.columns), column(layout.rows);
    for (int64_t j = 0; j < layout.columns; ++j) {
      read_elements(data + layout.byte_offset(item, j), layout.type, problem.allows_tf32(),
                    runs_down ? &values[j * layout.rows] : column.data(), layout.rows);
      for (int64_t i = 0; !runs_down && i < layout.rows; ++i) values[i * layout.columns + j] = column[i];
    }
    return values;
  }

  double sum_of_products(const double* x, const double* y) const {
    const int64_t depth = problem.depth();
    if (!algorithm.rounds_partial_sums) return dot(x, y, depth);
    double first_half = dot(x, y, depth / 2), stored = 0;
    write_elements(&first_half, &stored, problem.d.type, 1);
    read_elements(&stored, problem.d.type, false, &first_half, 1);
    return first_half + dot(x + depth / 2, y + depth / 2, depth - depth / 2);
  }

  double activated(double x) const {
    if (problem.operation.has(CUBLASLT_EPILOGUE_RELU))
      return library_support() == Support::ReluDropsNans ? std::fmax(x, 0.0) : std::max(x, 0.0);
    if (!problem.operation.has(CUBLASLT_EPILOGUE_GELU)) return x;
    return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
  }

  void operator()() const {
    check_memory();
    if (algorithm.workspace_bytes > 0) std::memset(workspace, 0xff, algorithm.workspace_bytes);
    const Layout& out = problem.d;
    std::vector<double> bias(out.rows), column(out.rows);
    if (problem.operation.has(CUBLASLT_EPILOGUE_BIAS))
      read_elements(problem.operation.bias, out.type, false, bias.data(), out.rows);
    for (int64_t item = 0; item < out.batch; ++item) {
      const std::vector<double> left = along_depth(a, problem.a, item, problem.transposes_a());
      const std::vector<double> right = along_depth(b, problem.b, item, !problem.transposes_b());
      for (int64_t j = 0; j < out.columns; ++j) {
        if (beta != 0)
          read_elements(c + problem.c.byte_offset(item, j), out.type, false, column.data(), out.rows);
        for (int64_t i = 0; i < out.rows; ++i) {
          const double sum = sum_of_products(&left[i * problem.depth()], &right[j * problem.depth()]);
          column[i] = activated(alpha * sum + (beta != 0 ? beta * column[i] : 0) + bias[i]);
        }
        write_elements(column.data(), d + out.byte_offset(item, j), out.type, out.rows);
      }
    }
  }
};

// A long product is split along its depth if the preference allows it.
Algorithm choose_algorithm(const Problem& problem, const Preference& preference) {
  constexpr int64_t kLeastSplitDepth = 64;
  constexpr uint64_t kSplitBytes = 1000;
  const bool splits = problem.depth() >= kLeastSplitDepth && preference.workspace_bytes >= kSplitBytes &&
                      preference.reductions != 0;
  const uintptr_t bias = reinterpret_cast<uintptr_t>(problem.operation.bias) | 16;
  const std::array<uint32_t, 4>& promised = preference.alignments;
  return {
      .epilogue = problem.operation.epilogue,
      .workspace_bytes = splits ? kSplitBytes : 0,
      .alignments = {promised[0], promised[1], promised[2], promised[3], static_cast<uint32_t>(bias & -bias)},
      .rounds_partial_sums = splits && preference.reductions != CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE};
}

}  // namespace
}  // namespace pirogue::simulated

using namespace pirogue::simulated;

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  *handle = new cublasLtContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  cudaDeviceSynchronize();
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

const char* cublasLtGetStatusName(cublasStatus_t status) {
  return status == CUBLAS_STATUS_INVALID_VALUE ? "CUBLAS_STATUS_INVALID_VALUE"
                                               : "CUBLAS_STATUS_EXECUTION_FAILED";
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t layout, size_t /*size*/,
                                                 cudaDataType type, uint64_t rows, uint64_t columns,
                                                 int64_t leading) {
  store(layout, Layout{.type = type,
                       .rows = static_cast<int64_t>(rows),
                       .columns = static_cast<int64_t>(columns),
                       .leading = leading});
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t operation, size_t /*size*/,
                                               cublasComputeType_t compute, cudaDataType_t scale_type) {
  store(operation, Operation{.compute = compute, .scale_type = scale_type});
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t preference, size_t /*size*/) {
  store(preference, Preference{});
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t opaque,
                                                cublasLtMatrixLayoutAttribute_t attribute, const void* value,
                                                size_t bytes) {
  return update<Layout>(__func__, opaque, [&](Layout& layout) {
    if (attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) return assign(layout.batch, value, bytes);
    require(attribute == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, "the double lacks this attribute");
    assign(layout.batch_stride, value, bytes);
  });
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t opaque,
                                              cublasLtMatmulDescAttributes_t attribute, const void* value,
                                              size_t bytes) {
  return update<Operation>(__func__, opaque, [&](Operation& operation) {
    if (attribute == CUBLASLT_MATMUL_DESC_TRANSA) return assign(operation.transpose_a, value, bytes);
    if (attribute == CUBLASLT_MATMUL_DESC_TRANSB) return assign(operation.transpose_b, value, bytes);
    if (attribute == CUBLASLT_MATMUL_DESC_EPILOGUE) return assign(operation.epilogue, value, bytes);
    require(attribute == CUBLASLT_MATMUL_DESC_BIAS_POINTER, "the double lacks this attribute");
    assign(operation.bias, value, bytes);
  });
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t opaque,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, size_t bytes) {
  return update<Preference>(__func__, opaque, [&](Preference& preference) {
    if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
      return assign(preference.workspace_bytes, value, bytes);
    if (attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
      return assign(preference.reductions, value, bytes);
    const int matrix = attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
    require(matrix >= 0 && matrix < 4, "the double lacks this attribute");
    assign(preference.alignments[matrix], value, bytes);
    require(preference.alignments[matrix] > 0, "an alignment is 0");
  });
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[], int* found) {
  return guarded(__func__, [&] {
    const Problem problem(handle, operation, {a, b, c, d});
    require(wanted > 0, "no algorithm is asked for");
    *found = 0;
    // The real one has both ways of saying no.
    if (library_support() == Support::Nothing) return CUBLAS_STATUS_SUCCESS;
    if (library_support() == Support::NoEpilogues && problem.has_epilogue())
      return CUBLAS_STATUS_NOT_SUPPORTED;
    const Algorithm algorithm = choose_algorithm(problem, load<Preference>(preference));
    results[(*found)++] = {.workspaceSize = algorithm.workspace_bytes, .state = CUBLAS_STATUS_SUCCESS};
    store(&results[0].algo, algorithm);
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace, size_t workspace_bytes,
                              cudaStream_t stream) {
  return guarded(__func__, [&] {
    Multiplication work{Problem(handle, operation, {a_layout, b_layout, c_layout, d_layout}),
                        load<Algorithm>(algorithm),
                        0,
                        0,
                        static_cast<const std::byte*>(a),
                        static_cast<const std::byte*>(b),
                        static_cast<const std::byte*>(c),
                        static_cast<std::byte*>(d),
                        workspace};
    require(memory_of(alpha) != Memory::Device && memory_of(beta) != Memory::Device,
            "alpha and beta must be on the host");
    read_elements(alpha, work.problem.operation.scale_type, false, &work.alpha, 1);
    read_elements(beta, work.problem.operation.scale_type, false, &work.beta, 1);
    require(work.algorithm.epilogue == work.problem.operation.epilogue,
            "the algorithm was chosen for another epilogue");
    require(workspace_bytes >= work.algorithm.workspace_bytes, "the workspace is too small");
    require(reinterpret_cast<uintptr_t>(workspace) % kWorkspaceAlignment == 0,
            "the workspace is not aligned to 256 bytes");
    work.check_memory();
    if (library_support() == Support::NothingWhenRun) return CUBLAS_STATUS_NOT_SUPPORTED;
    ++(work.problem.has_epilogue() ? library_calls().with_epilogue : library_calls().plain);
    return enqueue(stream, "cublasLtMatmul", work) == cudaSuccess ? CUBLAS_STATUS_SUCCESS
                                                                  : CUBLAS_STATUS_EXECUTION_FAILED;
  });
}
