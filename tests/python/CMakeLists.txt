# One entry for each file, so that they run side by side.

set(python_settings PYTHONPATH=${PROJECT_BINARY_DIR}/python PYTHONDONTWRITEBYTECODE=1)
set(environment ${python_settings})
if(TARGET pirogue_mpi)
  get_directory_property(mpi_settings DIRECTORY ../mpi DEFINITION mpi_settings)
  list(APPEND environment MPIEXEC=${MPIEXEC_EXECUTABLE} ${mpi_settings})
endif()

file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file ${files})
  cmake_path(GET file STEM name)
  string(REPLACE test_ "" name ${name})
  add_test(NAME Python.${name} COMMAND ${PIROGUE_PYTHON} -m pytest -q -rs -p no:cacheprovider ${file})
  # pytest's summary has no "passed" if it has skipped every test.
  set_tests_properties(Python.${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 600 LABELS python
                                                 SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in")
endforeach()
