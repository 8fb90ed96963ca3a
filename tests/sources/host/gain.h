#define GAIN 2.f
