#include "tools/output_files.h"

#include <filesystem>
#include <set>

#include "frontend/data/npy.h"
#include "ir/support/error.h"

namespace pirogue::tools {
namespace {

// A name that stays in its folder and is not hidden.
std::string safe_name(const std::string& name) {
  constexpr size_t kLongest = 200;  // bytes
  size_t size = std::min(name.size(), kLongest);
  while (size > 0 && size < name.size() && (name[size] & 0xC0) == 0x80)
    --size;  // keeps UTF-8 characters whole
  std::string safe = name.substr(0, size);
  for (char& c : safe) {
    if ((c & 0x80) == 0 && std::isalnum(c) == 0 && c != '.' && c != '-') c = '_';
  }
  return safe.empty() || safe[0] == '.' || safe[0] == '-' ? "_" + safe : safe;
}

class OutputWriter {
 public:
  OutputWriter(std::filesystem::path folder, StagedFiles& files)
      : folder_(std::move(folder)), files_(files) {}

  void write(Output& output, const std::string& suffix, const Tensor& tensor) {
    const std::string stem = safe_name(output.name) + suffix;
    std::string unique = stem;
    for (int copy = 2; !taken_.insert(unique).second; ++copy) unique = fmt::format("{}_{}", stem, copy);
    output.files.push_back(folder_ / (unique + ".npy"));
    write_npy(tensor, files_.add(output.files.back()));
  }

 private:
  std::filesystem::path folder_;
  StagedFiles& files_;
  std::set<std::string> taken_;
};

}  // namespace

void write_outputs(std::vector<Output>& outputs, const std::string& folder, StagedFiles& files) {
  files.make_folder(folder);
  OutputWriter writer(folder, files);
  for (Output& output : outputs) {
    const Tensor& value = output.value;
    if (!value.is_list()) writer.write(output, "", value);
    if (value.is_selected_rows()) {
      writer.write(output, ".rows",
                   Tensor::wrap(DType::I64, {std::ssize(value.rows())}, value.rows().data()));
    }
    for (size_t i = 0; i < value.items().size(); ++i)
      writer.write(output, fmt::format(".{}", i), value.items()[i]);
  }
}

}  // namespace pirogue::tools
