#include "interpreter/cuda/nccl_api.h"

#include <dlfcn.h>

#include "ir/support/error.h"

namespace pirogue::cuda {
namespace {

constexpr const char* kLibrary = "libnccl.so.2";
// Before this, aborts in a group ran one by one, and the first could wait for a call that the next would end.
constexpr int kLeastVersion = NCCL_VERSION(2, 22, 3);

// NCCL_VERSION has counted this way since 2.9. Anything older lacks some of our calls.
std::string nccl_version_string(int code) {
  return fmt::format("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
}

NcclApi load() {
  // A program that has its own NCCL keeps to that one.
  void* library = RTLD_DEFAULT;
  if (dlsym(library, "ncclGetVersion") == nullptr) {
    library = dlopen(kLibrary, RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) fail_run("ranks on several GPUs need NCCL, which does not load: {}", dlerror());
  }
  const auto find = [&](const char* name) {
    void* address = dlsym(library, name);
    if (address == nullptr)
      fail_run("ranks on several GPUs need NCCL {} or later: {} lacks {}", nccl_version_string(kLeastVersion),
               kLibrary, name);
    return address;
  };
  NcclApi api;
#define PIROGUE_FIND(name) api.name = reinterpret_cast<decltype(api.name)>(find(#name));
  PIROGUE_NCCL_CALLS(PIROGUE_FIND)
  return api;
}

}  // namespace

void NcclApi::check(ncclResult_t result, const char* call) const {
  if (result == ncclSuccess) return;
  const std::string_view detail = ncclGetLastError(nullptr);
  fail_run("{} failed: {}{}{}", call, ncclGetErrorString(result), detail.empty() ? "" : ": ", detail);
}

const NcclApi& nccl_api() {
  static const NcclApi kApi = load();
  int version = 0;
  kApi.check(kApi.ncclGetVersion(&version), "ncclGetVersion");
  if (version < kLeastVersion) {
    fail_run("ranks on several GPUs need NCCL {} or later, and this is NCCL {}",
             nccl_version_string(kLeastVersion), nccl_version_string(version));
  }
  return kApi;
}

}  // namespace pirogue::cuda
