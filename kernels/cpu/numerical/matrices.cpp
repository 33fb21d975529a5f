#include "kernels/cpu/numerical/matrices.h"

#include "ir/host_tensor.h"

namespace pirogue::cpu {
namespace {

template <class Scalar, class Function>
std::vector<Tensor> for_each_matrix(const Function& function, const Signature& op,
                                    const std::vector<Tensor>& operands) {
  using Rows = Eigen::Map<Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;
  const Shape& first = operands[0].shape();
  const size_t batch_dims = first.size() - 2;
  const auto matrix_at = [&](Tensor& tensor, int64_t index) {
    const Shape& shape = tensor.shape();
    const int64_t rows = shape.size() > batch_dims ? shape[batch_dims] : 1,
                  columns = shape.size() > batch_dims + 1 ? shape.back() : 1;
    return Rows(static_cast<Scalar*>(tensor.data()) + index * rows * columns, rows, columns);
  };
  std::vector<Tensor> given, results;
  for (const Tensor& operand : operands) given.push_back(converted(operand, DTypeOf<Scalar>::value));
  for (const Type& type : op.results) results.emplace_back(DTypeOf<Scalar>::value, type.shape);
  for (int64_t index = 0; index < element_count(std::span(first).first(batch_dims)); ++index) {
    std::vector<Matrix<Scalar>> matrices;
    for (Tensor& operand : given) matrices.emplace_back(matrix_at(operand, index));
    matrices = function(matrices, op);
    for (size_t i = 0; i < results.size(); ++i) matrix_at(results[i], index) = matrices[i];
  }
  for (size_t i = 0; i < results.size(); ++i) results[i] = converted(results[i], op.results[i].dtype);
  return results;
}

}  // namespace

HostKernel by_matrix(RealMatrices (*function)(const RealMatrices&, const Signature&)) {
  return [function](const Signature& op, const std::vector<Tensor>& operands) {
    return for_each_matrix<double>(function, op, operands);
  };
}

HostKernel by_matrix(ComplexMatrices (*function)(const ComplexMatrices&, const Signature&)) {
  return [function](const Signature& op, const std::vector<Tensor>& operands) {
    return for_each_matrix<std::complex<double>>(function, op, operands);
  };
}

}  // namespace pirogue::cpu
