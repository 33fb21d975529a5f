#include "kernels/common/generate.h"

#include "ir/op_def.h"

namespace pirogue {

template <class T>
Progression<T>::Progression(const Signature& op)
    : start(scalar_of(op.attrs.at("start"), DTypeOf<T>::value).template values<T>()[0]),
      step(scalar_of(op.attrs.at("step"), DTypeOf<T>::value).template values<T>()[0]),
      skip(op.attrs.integer("skip")) {}

template struct Progression<double>;
template struct Progression<int64_t>;

RandomValues::RandomValues(const Signature& op)
    : normal_(op.def->find_attr("std") != nullptr),
      base_(op.attrs.number(normal_ ? "mean" : "min")),
      spread_(normal_ ? op.attrs.number("std") : op.attrs.number("max") - base_),
      seed_(op.attrs.has("seed") && op.attrs.integer("seed") != 0 ? op.attrs.integer("seed")
                                                                  : scramble(op.attrs.integer("stream"))),
      skip_(op.attrs.integer("skip")) {}

std::vector<int64_t> RandomValues::strides_in_stream(const Signature& op) {
  const Ints& given = op.attrs.ints("global_strides");
  return given.empty() ? strides_of(op.result().shape) : given;
}

}  // namespace pirogue
