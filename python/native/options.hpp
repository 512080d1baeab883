// The options of an acquire. nxlock/_options.py fills them.
#pragma once

#include "support.hpp"

namespace nxlock_python
{

struct lock_options : nxl_options {
    optional_text label_text;
    optional_text program_text;

    lock_options() : nxl_options NXL_OPTIONS_INIT
    {
    }
};

// `options` may be nullptr. The result points into it.
nxl_options build_options(const lock_options *options);

} // namespace nxlock_python
