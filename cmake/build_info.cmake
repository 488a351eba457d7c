# Run at every build, so that the commit is never stale. It rewrites the header only on a change.
execute_process(COMMAND git --git-dir=.git describe --always --dirty --abbrev=12 --exclude=*
                WORKING_DIRECTORY ${SOURCE} OUTPUT_VARIABLE COMMIT
                OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
file(CONFIGURE OUTPUT ${HEADER} CONTENT [[
#pragma once
#define STALLBENCH_VERSION "@VERSION@"
#define STALLBENCH_COMMIT "@COMMIT@"
#define LIBXML2_VERSION "@XML@"
#define LIBMICROHTTPD_VERSION "@MHD@"
]])
