#include "interpreter/cuda/nccl_api.h"

#include <dlfcn.h>

#include "ir/error.h"

namespace pirogue::cuda {
namespace {

constexpr const char* kLibrary = "libnccl.so.2";

NcclApi load() {
  // A program that has its own NCCL keeps to that one.
  void* library = RTLD_DEFAULT;
  if (dlsym(library, "ncclCommInitRank") == nullptr) {
    library = dlopen(kLibrary, RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) fail_run("ranks on several GPUs need NCCL, which does not load: {}", dlerror());
  }
  const auto find = [&](const char* name) {
    void* address = dlsym(library, name);
    if (address == nullptr)
      fail_run("ranks on several GPUs need NCCL 2.18 or later: {} lacks {}", kLibrary, name);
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
  return kApi;
}

}  // namespace pirogue::cuda
