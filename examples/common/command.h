#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <iostream>

#include "pirogue/error.h"

namespace examples {

// Parses the command line and does the work. Returns the exit status: 2 for bad usage or bad input, and 1 for
// a failed run.
inline int run_command(CLI::App& app, int argc, char** argv, const std::function<void()>& work) {
  const auto fail = [&](const std::exception& error, int status) {
    std::cerr << app.get_name() << ": error: " << error.what() << "\n";
    return status;
  };
  try {
    app.parse(argc, argv);
    work();
    return 0;
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    return fail(error, 2);
  } catch (const pirogue::Error& error) {
    return fail(error, error.kind() == pirogue::Error::Kind::BadInput ? 2 : 1);
  } catch (const std::exception& error) {
    return fail(error, 1);
  }
}

}  // namespace examples
