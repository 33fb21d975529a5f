#pragma once

#include <Eigen/Core>
#include <complex>
#include <vector>

#include "kernels/kernel.h"

namespace pirogue::cpu {

template <class Scalar>
using Matrix = Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic>;
using RealMatrices = std::vector<Matrix<double>>;
using ComplexMatrices = std::vector<Matrix<std::complex<double>>>;

// A host kernel from a function of one matrix of each operand, which gives one of each result. The batch is
// operand 0's. A list is a column, and all are held in f64 or in c128.
HostKernel by_matrix(RealMatrices (*function)(const RealMatrices&, const Signature&));
HostKernel by_matrix(ComplexMatrices (*function)(const ComplexMatrices&, const Signature&));

}  // namespace pirogue::cpu
