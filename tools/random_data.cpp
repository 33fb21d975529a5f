#include "tools/random_data.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include "ir/support/error.h"
#include "ir/support/suggest.h"
#include "pirogue/inspect.h"

namespace pirogue::tools {

namespace {

Shape with_sizes(Shape shape, int64_t batch, int64_t size) {
  for (size_t dim = 0; dim < shape.size(); ++dim)
    shape[dim] = shape[dim] != kDynamic ? shape[dim] : dim == 0 ? batch : size;
  return shape;
}

// Whether the program's types can be worked out with these for its inputs' dynamic dims.
bool takes_sizes(const Module& module, int64_t batch, int64_t size) {
  InputTypes types;
  for (const Op* data : ops_of(module, OpKind::Data)) {
    const Type& type = module.type(data->results[0]);
    if (type.kind == ValueKind::Dense)
      types[data->attrs.string("name")] = {type.dtype, with_sizes(type.shape, batch, size)};
  }
  try {
    output_types(Program(module), types);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

std::string random_source(const Module& module, const Shape& shape) {
  if (is_static(shape)) return "random";
  // Images mostly need a multiple of 32, or one of the usual sizes.
  constexpr std::pair<int64_t, int64_t> kTries[] = {{8, 8},   {1, 8},   {1, 32},  {1, 64},  {1, 48}, {1, 12},
                                                    {1, 112}, {1, 224}, {1, 320}, {1, 512}, {1, 1}};
  const auto* found = std::ranges::find_if(
      kTries, [&](const auto& sizes) { return takes_sizes(module, sizes.first, sizes.second); });
  Strings sizes;
  for (const int64_t size :
       found != std::end(kTries) ? with_sizes(shape, found->first, found->second) : shape)
    sizes.push_back(size == kDynamic ? "SIZE" : std::to_string(size));
  return fmt::format("random:{}", fmt::join(sizes, "x"));
}

void refuse_mistyped_random(const std::string& path) {
  const std::string hint = suggest(path.substr(0, path.find(':')), {"random"});
  if (!hint.empty() && ::access(path.c_str(), F_OK) != 0) fail("there is no file '{}'{}", path, hint);
}

}  // namespace pirogue::tools
