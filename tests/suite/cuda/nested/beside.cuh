#pragma once

constexpr unsigned FROM_NESTED_HEADER = 3;
