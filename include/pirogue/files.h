#pragma once

// Tensors in files. Those that are read have their own elements, whatever becomes of the file.

#include <map>
#include <string>

#include "pirogue/tensor.h"

namespace pirogue {

// Reads a NumPy file of any version, byte order and dim order. Unsigned types that Pirogue lacks are widened.
Tensor read_npy(const std::string& path);
// The same as `dtype`, if no more than rounding is lost. For bf16, a file of u16 holds the bits, as Paddle
// saves them.
Tensor read_npy(const std::string& path, DType dtype);
// Every array of a .npz file, by name.
std::map<std::string, Tensor> read_npz(const std::string& path);
// NumPy has no bf16, so that is written as f32.
void write_npy(const Tensor& tensor, const std::string& path);

// Every tensor of a .safetensors file, by name.
std::map<std::string, Tensor> read_safetensors(const std::string& path);
// The same for weights, of which a process may need only a part. Nothing is read yet, so the elements are
// aligned only if the file has them so: a program's parameters take them, but `Tensor::values` may not. If
// the file is then written to or cut short, a run that uses them fails and names it.
std::map<std::string, Tensor> map_safetensors(const std::string& path);

}  // namespace pirogue
