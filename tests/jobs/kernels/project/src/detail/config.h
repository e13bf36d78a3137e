#pragma once

#define DIVISOR 20
