#include "interpreter/fingerprint.h"

#include "interpreter/comm/fields.h"
#include "interpreter/file_pages.h"
#include "ir/api_call.h"

namespace pirogue {

// FNV-1a.
std::string fingerprint(std::string_view bytes) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001B3;
  return fmt::format("{:016x}", hash);
}

std::string fingerprint_of_weights(const Module& module, size_t sample_bytes) {
  Strings samples;
  for (const auto& [name, weight] : module.weights) {
    const size_t size = std::min(weight.byte_size(), sample_bytes);
    const char* middle = static_cast<const char*>(weight.data()) + (weight.byte_size() - size) / 2;
    samples.insert(samples.end(), {name, to_string(type_of(weight)), fingerprint({middle, size})});
    release_file_pages(weight);
  }
  return fingerprint(join_fields(samples));
}

void agree(Job::Impl& job, std::string_view purpose, const std::function<std::vector<Claim>()>& work) {
  Strings mine = {""};  // an error or nothing, and then three fields for each claim
  try {
    for (const Claim& claim : work()) mine.insert(mine.end(), {claim.subject, claim.key, claim.shown});
  } catch (const std::exception& error) {
    mine = {encode_error(as_error(error))};
  }
  std::vector<Strings> all;
  for (const std::string& bytes : job.share(join_fields(mine), purpose)) all.push_back(split_fields(bytes));

  for (int rank = 0; rank < job.size(); ++rank) {
    if (all[rank].at(0).empty()) continue;
    const Error error = decode_error(all[rank][0]);
    throw std::count(all.begin(), all.end(), all[rank]) == job.size() ? error : on_rank(error, rank);
  }
  for (size_t claim = 1; claim < all[0].size(); claim += 3) {
    for (int rank = 1; rank < job.size(); ++rank) {
      if (all[rank].at(claim + 1) == all[0][claim + 1]) continue;
      fail("the processes differ in their {}: rank 0 has {}, but rank {} has {}", all[0][claim],
           all[0][claim + 2], rank, all[rank].at(claim + 2));
    }
  }
}

}  // namespace pirogue
