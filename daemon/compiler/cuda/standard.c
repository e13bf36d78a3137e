#include "daemon/compiler/cuda/standard.h"

#include <fnmatch.h>

#include "daemon/ipc/embed.h"

#define STANDARD(name) EMBEDDED("daemon/compiler/cuda/standard/" name ".cuh")

EMBED_TEXT(implicit_text, STANDARD("implicit"));
EMBED_TEXT(stdint_text, STANDARD("stdint"));
EMBED_TEXT(float_text, STANDARD("float"));
EMBED_TEXT(cmath_text, STANDARD("cmath"));
EMBED_TEXT(algorithm_text, STANDARD("algorithm"));
EMBED_TEXT(cub_text, STANDARD("cub"));

#define FROM_LIBCUDACXX(name)                    \
	"#pragma once\n#include <cuda/std/" name \
	">\nnamespace std { using namespace ::cuda::std; }\n"
#define USING(names) "namespace std { " names " }\n"

const char *const standard_prelude = implicit_text;

const struct header standard_headers[] = {
        {"stdint.h", stdint_text},
        {"cstdint", "#include <stdint.h>\n"},
        {"inttypes.h", "#include <stdint.h>\n"},
        {"float.h", float_text},
        {"cfloat", "#include <float.h>\n"},
        {"cmath", cmath_text},
        {"math.h", "#include <cmath>\n"},
        {"algorithm", algorithm_text},
        {"cub/cub.cuh", cub_text},
        {"limits", FROM_LIBCUDACXX("limits")},
        {"type_traits", FROM_LIBCUDACXX("type_traits")},
        {"cstdio", USING("using ::printf;")},
        {"cstddef", USING("using ::size_t; using ::ptrdiff_t;")},
        {"cstdlib", USING("using ::size_t; using ::abs; using ::malloc; using ::free;")},
        {"cstring", USING("using ::memcpy; using ::memset;")},
        /* All that device code can use of these is built in, or in the prelude. */
        {"assert.h", ""},
        {"cassert", ""},
        {"climits", ""},
        {"limits.h", ""},
        {"stdbool.h", ""},
        {"stddef.h", ""},
        {"stdio.h", ""},
        {"stdlib.h", ""},
        {"string.h", ""},
        {"cuda.h", "#include <stdint.h>\n#define CUDA_VERSION (__CUDACC_VER_MAJOR__ * 1000 + "
                   "__CUDACC_VER_MINOR__ * 10)\n"},
        {"cuda_runtime.h", ""},
        {"cuda_runtime_api.h", ""},
        {"device_launch_parameters.h", ""},
        {0},
};

bool header_is_of_library(const char *name)
{
	return !fnmatch("?(*/)@(cub|cuda|cute|cutlass|thrust)/*", name, FNM_EXTMATCH) ||
	       !fnmatch("@(cooperative_groups*|curand_kernel.h)", name, FNM_EXTMATCH);
}

bool name_is_of_library(const char *name)
{
	return !fnmatch(
	        "@(__cccl|@(cooperative_groups|cub|cuda|cute|cutlass|nv::target|thrust)::)*", name,
	        FNM_EXTMATCH);
}
