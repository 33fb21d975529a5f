// Factorisations of matrices, by Eigen.

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <Eigen/QR>
#include <Eigen/SVD>

#include "ir/support/error.h"
#include "kernels/cpu/numerical/matrices.h"

namespace pirogue::cpu {
namespace {

using RealMatrix = Matrix<double>;
using ComplexMatrix = Matrix<std::complex<double>>;

// Eigen's PartialPivLU takes only square matrices, and does not say which rows it swapped.
RealMatrices lu_factors(const RealMatrices& x, const Signature& /*op*/) {
  RealMatrix both = x[0], pivots(std::min(both.rows(), both.cols()), 1), first_zero = RealMatrix::Zero(1, 1);
  for (Eigen::Index step = 0; step < pivots.size(); ++step) {
    Eigen::Index chosen = step;
    for (Eigen::Index row = step + 1; row < both.rows(); ++row) {
      if (std::fabs(both(row, step)) > std::fabs(both(chosen, step)) || std::isnan(both(row, step)))
        chosen = row;
    }
    pivots(step) = static_cast<double>(chosen + 1);
    both.row(step).swap(both.row(chosen));
    const Eigen::Index below = both.rows() - step - 1, right = both.cols() - step - 1;
    if (both(step, step) == 0) {
      if (first_zero(0) == 0) first_zero(0) = static_cast<double>(step + 1);
      continue;
    }
    both.col(step).tail(below) /= both(step, step);
    both.bottomRightCorner(below, right).noalias() -= both.col(step).tail(below) * both.row(step).tail(right);
  }
  return {both, pivots, first_zero};
}

RealMatrices unpacked_lu(const RealMatrices& x, const Signature& /*op*/) {
  const Eigen::Index rows = x[0].rows(), steps = x[1].size();
  RealMatrix order = RealMatrix::Identity(rows, rows), lower = x[0].leftCols(steps),
             upper = x[0].topRows(steps);
  for (Eigen::Index step = 0; step < steps; ++step) {
    if (x[1](step) < 1 || x[1](step) > static_cast<double>(rows))
      fail("the pivot {} is not among the rows 1 to {}", x[1](step), rows);
    order.col(step).swap(order.col(static_cast<Eigen::Index>(x[1](step)) - 1));
    lower.col(step).head(step).setZero();
    lower(step, step) = 1;
    upper.row(step).head(step).setZero();
  }
  return {order, lower, upper};
}

RealMatrices solution_of(const RealMatrices& x, const Signature& op) {
  const std::string& triangle = op.attrs.string("triangle");
  if (triangle == "upper") return {x[0].triangularView<Eigen::Upper>().solve(x[1])};
  if (triangle == "lower") return {x[0].triangularView<Eigen::Lower>().solve(x[1])};
  const Eigen::PartialPivLU<RealMatrix> factors(x[0]);
  if ((factors.matrixLU().diagonal().array() == 0).any()) fail("a matrix is singular");
  return {factors.solve(x[1])};
}

RealMatrices cholesky_factor(const RealMatrices& x, const Signature& op) {
  const bool upper = op.attrs.flag("upper");
  const Eigen::LLT<RealMatrix> factors(upper ? RealMatrix(x[0].transpose()) : x[0]);
  if (factors.info() != Eigen::Success) fail("a matrix is not positive definite");
  const RealMatrix lower = factors.matrixL();
  return {upper ? RealMatrix(lower.transpose()) : lower};
}

RealMatrices qr_factors(const RealMatrices& x, const Signature& op) {
  const int64_t inner = op.result().shape.back();
  const RealMatrix first_columns = RealMatrix::Identity(x[0].rows(), inner);
  if (x[0].size() == 0) return {first_columns, RealMatrix(inner, x[0].cols())};
  const Eigen::HouseholderQR<RealMatrix> factors(x[0]);
  return {factors.householderQ() * first_columns,
          factors.matrixQR().topRows(inner).triangularView<Eigen::Upper>()};
}

void require_finite_matrix(bool is_finite) {
  if (!is_finite) fail("a matrix is not finite");
}

void require_convergence(Eigen::ComputationInfo outcome) {
  if (outcome != Eigen::Success) fail_run("the iteration did not converge");
}

RealMatrices singular_factors(const RealMatrices& x, const Signature& op) {
  require_finite_matrix(x[0].allFinite());
  const bool has_vectors = op.results.size() > 1;
  if (x[0].size() == 0) {
    return {RealMatrix::Identity(x[0].rows(), op.result().shape.back()), RealMatrix(0, 1),
            RealMatrix::Identity(op.result(2).shape.rbegin()[1], x[0].cols())};
  }
  const int vectors = !has_vectors                     ? 0
                      : op.attrs.flag("full_matrices") ? Eigen::ComputeFullU | Eigen::ComputeFullV
                                                       : Eigen::ComputeThinU | Eigen::ComputeThinV;
  const Eigen::BDCSVD<RealMatrix> factors(x[0], vectors);
  require_convergence(factors.info());
  if (!has_vectors) return {factors.singularValues()};
  return {factors.matrixU(), factors.singularValues(), factors.matrixV().transpose()};
}

// Real matrices stay real in these complex steps, which spares compiling them twice.
ComplexMatrices hermitian_eigenpairs(const ComplexMatrices& x, const Signature& op) {
  const ComplexMatrix lower =
      (op.attrs.string("UPLO") == "U" ? ComplexMatrix(x[0].adjoint()) : x[0]).triangularView<Eigen::Lower>();
  require_finite_matrix(lower.allFinite());
  const Eigen::SelfAdjointEigenSolver<ComplexMatrix> pairs(lower);
  require_convergence(pairs.info());
  return {pairs.eigenvalues().cast<std::complex<double>>(), pairs.eigenvectors()};
}

template <class Solver>
ComplexMatrices eigenpairs_by(const Solver& pairs, bool has_vectors) {
  require_convergence(pairs.info());
  return {pairs.eigenvalues(), has_vectors ? ComplexMatrix(pairs.eigenvectors()) : ComplexMatrix()};
}

// As in LAPACK, a real matrix's real eigenvalues are exactly real, and the largest element of each vector is
// made so.
ComplexMatrices eigenpairs(const ComplexMatrices& x, const Signature& op) {
  require_finite_matrix(x[0].allFinite());
  const bool has_vectors = op.results.size() > 1;
  ComplexMatrices pairs =
      is_complex(op.operand(0).dtype)
          ? eigenpairs_by(Eigen::ComplexEigenSolver<ComplexMatrix>(x[0], has_vectors), has_vectors)
          : eigenpairs_by(Eigen::EigenSolver<Eigen::MatrixXd>(x[0].real(), has_vectors), has_vectors);
  for (auto vector : pairs[1].colwise()) {
    Eigen::Index largest = 0;
    const double size = vector.cwiseAbs().maxCoeff(&largest);
    vector *= std::conj(vector(largest)) / size;
  }
  return pairs;
}

}  // namespace

void add_factorizations_kernels(KernelLibrary& library) {
  library.add_host("cholesky", by_matrix(cholesky_factor));
  library.add_host("eig", by_matrix(eigenpairs));
  library.add_host("eigh", by_matrix(hermitian_eigenpairs));
  library.add_host("eigvals", by_matrix(eigenpairs));
  library.add_host("lu", by_matrix(lu_factors));
  library.add_host("lu_unpack", by_matrix(unpacked_lu));
  library.add_host("qr", by_matrix(qr_factors));
  library.add_host("solve_matrices", by_matrix(solution_of));
  library.add_host("svd", by_matrix(singular_factors));
  library.add_host("svdvals", by_matrix(singular_factors));
}

}  // namespace pirogue::cpu
