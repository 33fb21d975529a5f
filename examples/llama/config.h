#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace llama {

// What a Hugging Face config.json says of the network.
struct Config {
  int64_t vocabulary = 0;
  int64_t width = 0;
  int64_t mlp_width = 0;
  int64_t layers = 0;
  int64_t heads = 0;
  int64_t key_heads = 0;  // each serves heads / key_heads neighbouring heads
  int64_t head_size = 0;
  int64_t longest_text = 0;  // in tokens
  double epsilon = 0;
  bool tied_head = false;  // the embedding also gives the logits, unless the weights have a head of their own
  bool input_biases = false;  // of the queries, keys and values
  bool output_bias = false;   // of attention
  bool mlp_biases = false;
  bool norms_heads = false;  // each query and key, before it is turned
  bool turns_neighbours =
      false;  // elements 2i and 2i + 1 of a head are a pair, and not i and i + head_size / 2
  // For each of a head's head_size / 2 pairs, the angle that it turns by from one token to the next.
  std::vector<float> frequencies;
};

// Refuses, by name, a setting that would make it another network than the one that model.cpp builds.
Config read_config(const std::string& path);

}  // namespace llama
