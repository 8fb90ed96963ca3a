#pragma once

constexpr unsigned FROM_LISTED_HEADER = 2;
