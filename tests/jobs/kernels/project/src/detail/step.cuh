#pragma once

#include "../config.h"
#include "config.h"

constexpr int STEP = BASE / DIVISOR;
