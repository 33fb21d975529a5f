#include <algorithm>
#include <charconv>
#include <map>
#include <sstream>
#include <variant>

#include "interpreter/compile/executable.h"
#include "ir/support/api_call.h"
#include "ir/support/ascii.h"
#include "ir/support/suggest.h"
#include "passes/train/minimize.h"

namespace pirogue {

Optimizer Optimizer::parse(std::string_view text) {
  return api_call([&] {
    const Strings kinds = {"sgd", "momentum", "adam", "adamw"};  // in the order of Kind
    const std::string name = in_lower_case(std::string(text.substr(0, text.find(':'))));
    const auto kind = std::ranges::find(kinds, name);
    if (kind == kinds.end()) fail("there is no optimiser '{}'; there are {}", name, list_names(kinds));
    Optimizer parsed{.kind = static_cast<Kind>(kind - kinds.begin())};

    std::map<std::string, std::variant<double*, bool*, std::optional<double>*>> fields = {
        {"lr", &parsed.lr}, {"weight_decay", &parsed.weight_decay}};
    if (parsed.kind == Kind::Momentum)
      fields.insert({{"momentum", &parsed.momentum}, {"nesterov", &parsed.nesterov}});
    if (name.starts_with("adam"))
      fields.insert({{"beta1", &parsed.beta1}, {"beta2", &parsed.beta2}, {"epsilon", &parsed.epsilon}});
    if (parsed.kind != Kind::Momentum) fields.insert({"lazy", &parsed.lazy});
    Strings keys;
    for (const auto& field : fields) keys.push_back(field.first);

    std::istringstream settings{std::string(text.substr(std::min(text.size(), name.size() + 1)))};
    for (std::string setting; std::getline(settings >> std::ws, setting, ',');) {
      const std::string key = setting.substr(0, setting.find('='));
      if (!fields.contains(key)) fail("{} has no setting '{}'; it has {}", name, key, list_names(keys));
      std::string value = key == setting ? "" : in_lower_case(setting.substr(key.size() + 1));
      const bool is_flag = std::holds_alternative<bool*>(fields.at(key));
      if (is_flag && (value.empty() || value == "true" || value == "false"))
        value = value == "false" ? "0" : "1";
      double number = 0;
      const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), number);
      if (error != std::errc() || end != value.data() + value.size() ||
          (is_flag && number != 0 && number != 1))
        fail("{} must be {}, not '{}'", key, is_flag ? "true or false" : "a number", value);
      std::visit([&](auto* field) { *field = number; }, fields.at(key));
    }
    return parsed;
  });
}

Program minimize(const Program& program, std::string_view loss, const TrainOptions& options) {
  return api_call([&] {
    Module module = program.module();
    PassManager({"translate-legacy"}).run(module, context_for(reference_kernels(), {}));
    add_training_step(module, loss, options);
    return Program(std::move(module));
  });
}

}  // namespace pirogue
