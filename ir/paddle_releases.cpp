#include "ir/paddle_releases.h"

#include <cmath>

#include "ir/ops/support.h"

namespace pirogue {
namespace {

// Floats closer than 1e-8 were equal. No two of f16 are.
Values compare_with_tolerance(Op op, Emitter& emitter) {
  const Values operands = op.operands;
  const bool is_equal = op.name == "equal";
  const ValueId exact = emitter.add(std::move(op))[0];
  const DType dtype = emitter.type(operands[0]).dtype;
  if (!is_float(dtype) || dtype == DType::F16) return {exact};
  const ValueId distance =
      cast_to(emitter, emitter.emit("abs", {emitter.emit("subtract", operands)}), DType::F64);
  const ValueId is_near = emitter.emit("less_than", {distance, emitter.scalar(1e-8, DType::F64)});
  if (is_equal) return {emitter.emit("logical_or", {exact, is_near})};
  return {emitter.emit("logical_and", {exact, emitter.emit("logical_not", {is_near})})};
}

Values round_halves_away(Op op, Emitter& emitter) {
  op.attrs.set("halves_away", true);
  return emitter.add(std::move(op));
}

// The threshold itself became 0 too.
Values shrink_the_threshold_too(Op op, Emitter& emitter) {
  const double threshold = op.attrs.number("threshold");
  const bool is_wide = emitter.type(op.operands[0]).dtype == DType::F64;
  op.attrs.set("threshold", is_wide ? std::nextafter(threshold, HUGE_VAL)
                                    : double{std::nextafter(static_cast<float>(threshold), HUGE_VALF)});
  return emitter.add(std::move(op));
}

// It was max(x, slope * x), which is the same up to a slope of 1.
Values leak_by_maximum(Op op, Emitter& emitter) {
  const double slope = op.attrs.number("negative_slope");
  if (slope <= 1) return emitter.add(std::move(op));
  return {
      emitter.emit("maximum", {op.operands[0], emitter.emit("scale", {op.operands[0]}, {{"scale", slope}})})};
}

// It had no sign to give its pole at 0.
Values undefined_at_zero(Op op, Emitter& emitter) {
  const ValueId x = op.operands[0];
  const DType dtype = emitter.type(x).dtype;
  const ValueId is_zero = emitter.emit("equal", {x, emitter.scalar(0, dtype)});
  return {emitter.emit("where", {is_zero, emitter.scalar(NAN, dtype), emitter.add(std::move(op))[0]})};
}

struct EarlierMeaning {
  std::string_view op;
  int64_t until;  // the first release with our meaning
  Values (*add)(Op, Emitter&);
};

constexpr EarlierMeaning kEarlierMeanings[] = {
    {"leaky_relu", paddle_release(2, 0), leak_by_maximum},
    {"equal", paddle_release(3, 1), compare_with_tolerance},
    {"not_equal", paddle_release(3, 1), compare_with_tolerance},
    {"round", paddle_release(3, 1), round_halves_away},
    {"digamma", paddle_release(3, 1), undefined_at_zero},
    {"grid_sample", paddle_release(3, 2), round_halves_away},
    {"hardshrink", paddle_release(3, 2), shrink_the_threshold_too},
};

}  // namespace

Values add_as_in_release(int64_t release, Op op, Emitter& emitter) {
  for (const EarlierMeaning& earlier : kEarlierMeanings) {
    if (earlier.op != op.name || release >= earlier.until) continue;
    emitter.check(op);  // which also fills in its defaults
    return earlier.add(std::move(op), emitter);
  }
  return emitter.add(std::move(op));
}

}  // namespace pirogue
