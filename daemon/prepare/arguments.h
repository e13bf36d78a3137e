/* Checks one launch's arguments against its kernel's signature, and lays them out. */
#pragma once

#include "daemon/prepare/values.h"

bool bind_arguments(struct argument_binder *binder, const struct step_spec *step);
