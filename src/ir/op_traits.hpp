#pragma once

#include "ops/traits.hpp"
