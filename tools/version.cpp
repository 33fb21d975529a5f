#include "tools/version.h"

#include "interpreter/compile/model_impl.h"
#include "interpreter/plugin.h"
#include "kernels/cpu/tuned/vector_kernels.h"
#include "pirogue/version.h"

namespace pirogue::tools {
namespace {

// Highway has names of its own for some sets.
std::string_view vector_instructions() {
  const std::string_view name = cpu::tuned::best_vector_kernels().name;
  if (name.starts_with("AVX3")) return "AVX-512";
  if (name == "EMU128" || name == "SCALAR" || name == "Emu128" || name == "Scalar") return "plain loops";
  return name;
}

std::string plugin_state(const std::string& file, const char* symbol) {
  const std::optional<std::string> fault = plugin_fault(file, symbol);
  return fault ? "no: " + *fault : "yes: " + file + " loads";
}

}  // namespace

std::string version_text() {
  const int threads = machine_for({}).threads;
  return fmt::format("Pirogue {}\n  cpu   yes: {}, {} thread{}\n  cuda  {}\n  mpi   {}\n", version(),
                     vector_instructions(), threads, threads == 1 ? "" : "s",
                     plugin_state("libpirogue_cuda.so", "pirogue_make_cuda_backend"),
                     plugin_state("libpirogue_mpi.so", "pirogue_join_job"));
}

}  // namespace pirogue::tools
