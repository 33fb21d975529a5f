#pragma once

// How a program takes turns with the peers in bench/peers. Its first argument is a folder that holds
// input0.npy and so on. It writes output0.npy and so on there, and prints a line. Then each line on standard
// input is a number of milliseconds to run for, and is answered with the median time of a run.

#include <algorithm>
#include <chrono>
#include <functional>
#include <iostream>
#include <string>
#include <vector>

#include "pirogue/files.h"

namespace pirogue::bench {

inline Tensor read_input(const std::string& folder, size_t place) {
  return read_npy(folder + "/input" + std::to_string(place) + ".npy");
}

inline void write_outputs(const std::string& folder, const std::vector<Tensor>& outputs) {
  for (size_t place = 0; place < outputs.size(); ++place)
    write_npy(outputs[place], folder + "/output" + std::to_string(place) + ".npy");
}

inline void take_turns(const std::function<void()>& run) {
  std::cout << "ready" << std::endl;
  for (double left = 0; std::cin >> left;) {
    std::vector<double> times;
    while (times.empty() || left > 0) {
      const auto start = std::chrono::steady_clock::now();
      run();
      const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
      times.push_back(time.count());
      left -= time.count();
    }
    std::sort(times.begin(), times.end());
    std::cout << (times[times.size() / 2] + times[(times.size() - 1) / 2]) / 2 << std::endl;
  }
}

}  // namespace pirogue::bench
