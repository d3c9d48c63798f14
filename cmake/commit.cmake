# A script that writes HEADER, with the commit of the checkout SOURCE. It runs in every build, and
# touches the file only if that has changed.

if(EXISTS ${SOURCE}/.git)
  execute_process(COMMAND git -C ${SOURCE} rev-parse --short=12 HEAD
    OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT commit)
  set(commit unknown)
endif()
file(CONFIGURE OUTPUT ${HEADER} CONTENT "#pragma once\n#define SPARSETRAIN_COMMIT \"${commit}\"\n")
