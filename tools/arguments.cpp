#include "tools/arguments.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <charconv>
#include <filesystem>

#include "ir/support/error.h"
#include "ir/support/suggest.h"
#include "tools/tool.h"
#include "tools/version.h"

namespace pirogue::tools {
namespace {

// What other software calls our choices.
constexpr std::pair<std::string_view, std::string_view> kOtherNames[] = {
    {"gpu", "cuda"},    {"nvidia", "cuda"}, {"fp32", "f32"}, {"float32", "f32"},   {"float", "f32"},
    {"float16", "f16"}, {"fp16", "f16"},    {"half", "f16"}, {"bfloat16", "bf16"}, {"txt", "text"}};

std::string our_name_for(const std::string& given) {
  std::string word = CLI::detail::to_lower(given);
  for (const auto& [other, ours] : kOtherNames) {
    if (word == other) return std::string(ours);
  }
  return word;
}

std::string suggest_choice(const std::string& given, const std::vector<std::string>& choices) {
  return suggest(our_name_for(given.substr(0, given.find(':'))), choices);  // as in "gpu:0"
}

std::string or_see_help(const std::string& hint) { return hint.empty() ? "; see --help" : hint; }

[[noreturn]] void refuse_option(const CLI::App& app, const std::string& argument, const CLI::App* sibling) {
  const std::string name = argument.substr(0, argument.find('='));
  const CLI::Option* theirs = sibling != nullptr ? sibling->get_option_no_throw(name) : nullptr;
  if (theirs != nullptr && app.get_option_no_throw(theirs->get_name()) == nullptr)
    fail("unknown option '{}'; it is one of {}'s", name, sibling->get_name());
  fail("unknown option '{}'{}", name,
       or_see_help(suggest_option(app, theirs != nullptr ? theirs->get_name() : name)));
}

[[noreturn]] void refuse_word(const CLI::App& app, const std::string& word) {
  const std::string hint =
      word.ends_with(']') ? "; a sharding with spaces needs quotes around it" : suggest_option(app, word);
  for (const CLI::Option* option : app.get_options()) {
    if (!hint.empty() || !option->get_positional() || option->count() == 0) continue;
    // In `pir-run check mlp.pir`, the first word is at fault.
    const std::string& taken = option->results().front();
    std::error_code ignored;
    if (std::filesystem::exists(word, ignored) && !std::filesystem::exists(taken, ignored))
      fail("unexpected argument '{}' before '{}'{}", taken, word, or_see_help(suggest_option(app, taken)));
  }
  fail("unexpected argument '{}'{}", word, or_see_help(hint));
}

// Options come first, since the value of an unknown one is left over too.
void refuse_leftovers(const CLI::App& app, const CLI::App* sibling) {
  std::vector<std::string> leftovers = app.remaining();
  std::erase(leftovers, "--");
  for (const std::string& argument : leftovers) {
    if (argument.starts_with('-')) refuse_option(app, argument, sibling);
  }
  if (!leftovers.empty()) refuse_word(app, leftovers.front());
}

void refuse_wrong_counts(const CLI::App& app, const std::string& last_argument) {
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_expected_min() == 0) continue;
    if (last_argument.starts_with('-') && option->check_name(last_argument))
      fail("{} needs a value: {}", last_argument, option->get_type_name());
    const bool takes_one =
        option->get_expected_max() == 1 && option->get_multi_option_policy() == CLI::MultiOptionPolicy::Throw;
    if (takes_one && option->count() > 1) fail("{} is given twice", option->get_name());
  }
}

// CLI11 takes an empty value for none, and a script's unset variable would go unnoticed.
void refuse_empty_values(const CLI::App& app) {
  for (const CLI::Option* option : app.get_options()) {
    const std::vector<std::string>& values = option->results();
    if (option->get_expected_min() > 0 && std::count(values.begin(), values.end(), "") > 0)
      fail("{} is empty", option->get_name());
  }
}

template <class Number>
CLI::Option* add_whole_number(CLI::App& app, const std::string& name, Number& value, Number least,
                              Number most, const std::string& help) {
  const auto read = [name, &value, least, most](const CLI::results_t& texts) {
    const std::string& text = texts.back();
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size() || value < least || value > most)
      fail("{} must be a whole number from {} to {}, not '{}'", name, least, most, text);
    return true;
  };
  return app.add_option(name, CLI::callback_t(read), help)->type_name("N");
}

}  // namespace

CLI::Option* add_count(CLI::App& app, const std::string& name, int& value, int least, int most,
                       const std::string& help) {
  return add_whole_number(app, name, value, least, most, help);
}

CLI::Option* add_seed(CLI::App& app, const std::string& name, uint64_t& value, const std::string& help) {
  return add_whole_number<uint64_t>(app, name, value, 0, UINT64_MAX, help);
}

CLI::Option* add_choice(CLI::App& app, const std::string& name, std::string& value,
                        const std::vector<std::string>& choices, const std::string& help) {
  return add_choice(app, name, choices, help, [&value, choices](size_t choice) { value = choices[choice]; });
}

CLI::Option* add_choice(CLI::App& app, const std::string& name, const std::vector<std::string>& choices,
                        const std::string& help, std::function<void(size_t)> take) {
  const auto read = [name, choices, take = std::move(take)](const CLI::results_t& texts) {
    const std::string value = our_name_for(texts.back());
    if (const auto found = std::find(choices.begin(), choices.end(), value); found != choices.end()) {
      take(found - choices.begin());
      return true;
    }
    fail("{} must be {} or {}, not '{}'{}", name, list_names({choices.begin(), choices.end() - 1}),
         choices.back(), texts.back(), suggest_choice(value, choices));
  };
  return app.add_option(name, CLI::callback_t(read), help)->type_name(CLI::detail::join(choices, "|"));
}

bool parse_arguments(CLI::App& app, int argc, char** argv, const CLI::App* sibling) {
  constexpr int kHelpColumn = 32;
  app.get_formatter()->column_width(kHelpColumn);
  app.get_help_ptr()->description("Prints this help");
  const CLI::Option* version = app.add_flag("--version")->description("Prints the version and the back ends");
  app.allow_extras();
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    print_output(app.help());
    return false;
  } catch (const CLI::ParseError& error) {
    if (version->count() == 0) {
      refuse_leftovers(app, sibling);  // a required option may only be mistyped
      refuse_wrong_counts(app, argv[argc - 1]);
      fail("{}; see --help", error.what());
    }
  }
  if (version->count() > 0) {
    print_output(version_text());
    return false;
  }
  refuse_leftovers(app, sibling);
  refuse_empty_values(app);
  return true;
}

std::string suggest_option(const CLI::App& app, const std::string& word) {
  std::vector<std::string> known;
  for (const CLI::Option* option : app.get_options()) {
    if (!option->get_positional()) known.push_back(option->get_name());
  }
  return suggest("--" + word.substr(std::min(word.find_first_not_of('-'), word.size())), known);
}

}  // namespace pirogue::tools
