#pragma once

#define BASE 100
