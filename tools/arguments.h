#pragma once

// What the tools and the examples add to CLI11: messages that say what was meant.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace pirogue::tools {

inline constexpr int kMostThreads = 4096;

// An option whose value is a whole number from `least` to `most`.
CLI::Option* add_count(CLI::App& app, const std::string& name, int& value, int least, int most,
                       const std::string& help);
// The same for any number that 64 bits hold.
CLI::Option* add_seed(CLI::App& app, const std::string& name, uint64_t& value, const std::string& help);
// An option whose value is one of `choices`, in any case or under a name that other software has for it.
CLI::Option* add_choice(CLI::App& app, const std::string& name, std::string& value,
                        const std::vector<std::string>& choices, const std::string& help);

// The same, and `take` gets the choice's place in the list.
CLI::Option* add_choice(CLI::App& app, const std::string& name, const std::vector<std::string>& choices,
                        const std::string& help, std::function<void(size_t)> take);

// Adds --version, and parses. Fails on bad usage, and returns false once it has answered --help or --version.
// `sibling` is another tool, whose options are easily given to this one.
bool parse_arguments(CLI::App& app, int argc, char** argv, const CLI::App* sibling = nullptr);

// "; did you mean '--check'?" for "check", or nothing if the word is like no option's name.
std::string suggest_option(const CLI::App& app, const std::string& word);

}  // namespace pirogue::tools
