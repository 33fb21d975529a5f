# PIROGUE_SANITIZE=address adds AddressSanitizer, =undefined that and UBSan, and =thread ThreadSanitizer. Those have
# their own malloc and their own way to start threads, and cannot run under a limit on the address space.

set(PIROGUE_SANITIZE "" CACHE STRING "address, undefined or thread")
if(NOT PIROGUE_SANITIZE)
  return()
elseif(PIROGUE_SANITIZE STREQUAL address OR PIROGUE_SANITIZE STREQUAL undefined)
  set(pirogue_sanitizers -fsanitize=address -fno-sanitize-recover=all)
  if(PIROGUE_SANITIZE STREQUAL undefined)
    # A plug-in has its own copy of each class, which the check of virtual tables takes for another type.
    list(APPEND pirogue_sanitizers -fsanitize=undefined,float-cast-overflow -fno-sanitize=vptr)
  endif()
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  # Checks as calls, not inline: a build then takes half the time.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=0>)
elseif(PIROGUE_SANITIZE STREQUAL thread)
  set(pirogue_sanitizers -fsanitize=thread)
else()
  message(FATAL_ERROR "PIROGUE_SANITIZE is '${PIROGUE_SANITIZE}', and should be address, undefined or thread")
endif()

# At -O1, GCC takes three times as long over instrumented code.
add_compile_options(${pirogue_sanitizers} -Og -g1)
add_link_options(${pirogue_sanitizers})
