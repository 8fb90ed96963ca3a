#pragma once

#include "beside.cuh"

struct Affine {
  unsigned char shift;
  double scale;
  float shifts[2];
};
