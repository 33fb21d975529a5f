// Encoding and decoding boxes. The work is small, so it is all done in f64.

#include <cmath>

#include "ir/ops/sliding.h"
#include "kernels/kernel.h"

namespace pirogue::cpu {
namespace {

struct BoxCoder {
  Shape output;
  bool encodes;
  bool priors_by_row;
  double pixel;  // what a side has beyond the distance between its ends
  Floats variance;

  // Each of these takes one of the two sides: the numbers at 0 and 2.
  void encode(const double* prior, const double* variances, const double* target, double* code) const {
    const double length = prior[2] - prior[0] + pixel;
    code[0] = ((target[0] + target[2]) / 2 - (prior[0] + length / 2)) / length / variances[0];
    code[2] = std::log(std::fabs((target[2] - target[0] + pixel) / length)) / variances[2];
  }

  void decode(const double* prior, const double* variances, const double* code, double* box) const {
    const double length = prior[2] - prior[0] + pixel;
    const double centre = prior[0] + length * (0.5 + variances[0] * code[0]);
    const double half = std::exp(variances[2] * code[2]) * length / 2;
    box[0] = centre - half;
    box[2] = centre + half - pixel;
  }

  void operator()(const KernelArgs& args) const {
    for (int64_t box = 0; box < output[0] * output[1]; ++box) {
      const int64_t row = box / output[1];
      const int64_t prior = 4 * (priors_by_row ? row : box % output[1]);
      const double* variances = variance.empty() ? args.in<double>(1) + prior : variance.data();
      for (const int side : {0, 1}) {
        const double* target = args.in<double>(2) + 4 * (encodes ? row : box) + side;
        (this->*(encodes ? &BoxCoder::encode : &BoxCoder::decode))(
            args.in<double>(0) + prior + side, variances + side, target, args.out<double>() + 4 * box + side);
      }
    }
  }
};

std::optional<Kernel> bind_box_coder(const Signature& op, int /*threads*/) {
  if (op.result().dtype != DType::F64) return std::nullopt;
  const bool encodes = op.attrs.string("code_type") == "encode_center_size";
  BoxCoder coder{.output = op.result().shape,
                 .encodes = encodes,
                 .priors_by_row = !encodes && op.attrs.integer("axis") == 1,
                 .pixel = op.attrs.flag("box_normalized") ? 0.0 : 1.0,
                 .variance = op.attrs.floats("variance")};
  if (!op.has(1)) coder.variance.resize(4, 1.0);
  return Kernel{coder};
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

struct YoloHead {
  Image input;
  Ints anchors;
  int64_t classes;
  double threshold;
  double downsampling;
  bool clips;
  double scale;
  std::optional<double> iou_factor;

  int64_t anchor_count() const { return static_cast<int64_t>(anchors.size() / 2); }

  // `fields` has the anchor's channels at this pixel: x, y, width, height, objectness, classes.
  void decode_box(const double* fields, int64_t anchor, int64_t pixel, const int64_t* image_size,
                  double* box) const {
    const int64_t plane = input.channel_stride();
    for (const int side : {0, 1}) {
      const auto cells = static_cast<double>(input.spatial_size(1 - side));
      const auto extent = static_cast<double>(image_size[1 - side]);
      const int64_t cell = side == 0 ? pixel % input.width : pixel / input.width;
      const double centre = (cell + 0.5 + (logistic(fields[side * plane]) - 0.5) * scale) * extent / cells;
      const double half = std::exp(fields[(2 + side) * plane]) * anchors[2 * anchor + side] * extent /
                          (cells * downsampling) / 2;
      box[side] = clips ? std::max(centre - half, 0.0) : centre - half;
      box[2 + side] = clips ? std::min(centre + half, extent - 1) : centre + half;
    }
  }

  void operator()(const KernelArgs& args) const {
    const int64_t plane = input.channel_stride();
    args.pool.run(input.batch * anchor_count(), [&](int64_t task, int) {
      const int64_t anchor = task % anchor_count();
      const double* image = args.in<double>(0) + task / anchor_count() * input.batch_stride();
      for (int64_t pixel = 0; pixel < plane; ++pixel) {
        // The channels that predict overlap, one an anchor, come before all others.
        const double* fields =
            image + ((iou_factor ? anchor_count() : 0) + anchor * (classes + 5)) * plane + pixel;
        double confidence = logistic(fields[4 * plane]);
        if (iou_factor)
          confidence = std::pow(confidence, 1 - *iou_factor) *
                       std::pow(logistic(image[anchor * plane + pixel]), *iou_factor);
        double* box = args.out<double>(0) + (task * plane + pixel) * 4;
        double* scores = args.out<double>(1) + (task * plane + pixel) * classes;
        if (confidence < threshold) {
          std::fill_n(box, 4, 0.0);
          std::fill_n(scores, classes, 0.0);
          continue;
        }
        decode_box(fields, anchor, pixel, args.in<int64_t>(1) + task / anchor_count() * 2, box);
        for (int64_t label = 0; label < classes; ++label)
          scores[label] = confidence * logistic(fields[(5 + label) * plane]);
      }
    });
  }
};

std::optional<Kernel> bind_yolo_box(const Signature& op, int /*threads*/) {
  if (op.result().dtype != DType::F64 || op.operand(1).dtype != DType::I64) return std::nullopt;
  YoloHead head{.input = image_operand(op),
                .anchors = op.attrs.ints("anchors"),
                .classes = op.attrs.integer("class_num"),
                .threshold = op.attrs.number("conf_thresh"),
                .downsampling = op.attrs.number("downsample_ratio"),
                .clips = op.attrs.flag("clip_bbox"),
                .scale = op.attrs.number("scale_x_y")};
  if (op.attrs.flag("iou_aware")) head.iou_factor = op.attrs.number("iou_aware_factor");
  return Kernel{head};
}

}  // namespace

void add_boxes_kernels(KernelLibrary& library) {
  library.add("box_coder", bind_box_coder);
  library.add("yolo_box", bind_yolo_box);
}

}  // namespace pirogue::cpu
