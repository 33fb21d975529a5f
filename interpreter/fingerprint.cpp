#include "interpreter/fingerprint.h"

#include "interpreter/comm/fields.h"
#include "ir/support/api_call.h"
#include "ir/support/checksum.h"

namespace pirogue {

namespace {

// Two fields for each: its name, and what stands for its value.
Strings describe_weights(const Module& module) {
  Strings fields;
  for (const auto& [name, weight] : module.weights) {
    const std::string rows = weight.is_selected_rows() ? list_string(weight.rows()) : "";
    fields.insert(fields.end(), {name, fmt::format("{}{} with the checksum {:016x}",
                                                   to_string(type_of(weight)), rows, checksum(weight))});
  }
  return fields;
}

}  // namespace

// FNV-1a.
std::string fingerprint(std::string_view bytes) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001B3;
  return fmt::format("{:016x}", hash);
}

std::string fingerprint_of_weights(const Module& module) {
  return fingerprint(join_fields(describe_weights(module)));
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

void require_same_weights(Job::Impl& job, const Module& module) {
  const Strings all = job.share(join_fields(describe_weights(module)), "comparing weights");
  std::map<std::string, std::pair<int, std::string>> first_seen;  // by name: the rank, and what it has
  for (int rank = 0; rank < job.size(); ++rank) {
    const Strings fields = split_fields(all[rank]);
    for (size_t i = 0; i + 1 < fields.size(); i += 2) {
      const auto& [holder, held] = first_seen.try_emplace(fields[i], rank, fields[i + 1]).first->second;
      if (held == fields[i + 1]) continue;
      fail("the processes differ in their weights: as '{}', rank {} has {}, but rank {} has {}", fields[i],
           holder, held, rank, fields[i + 1]);
    }
  }
}

}  // namespace pirogue
