// Turns types and values into numbers that can be compared.

// A number for each fundamental type, also with qualifiers. Other types go by their layout.
template <class T> struct Code { enum : long long { value = 1000 * sizeof(T) + alignof(T) }; };
#define CODE(T, number) template <> struct Code<T> { enum : long long { value = number }; };
CODE(void, 1) CODE(bool, 2) CODE(char, 3) CODE(signed char, 4) CODE(unsigned char, 5) CODE(short, 6)
CODE(unsigned short, 7) CODE(int, 8) CODE(unsigned, 9) CODE(long, 10) CODE(unsigned long, 11)
CODE(long long, 12) CODE(unsigned long long, 13) CODE(float, 14) CODE(double, 15)
CODE(long double, 16) CODE(decltype(nullptr), 17)
#define QUALIFIED(form, number) \
  template <class T> struct Code<form> { enum : long long { value = 100 * Code<T>::value + number }; };
QUALIFIED(T*, 1) QUALIFIED(T&, 2) QUALIFIED(T&&, 3) QUALIFIED(const T, 4) QUALIFIED(volatile T, 5)
QUALIFIED(const volatile T, 6)
#define TYPE(...) Code<__VA_ARGS__>::value

template <class T> __device__ constexpr unsigned long long bits(T value) { return value; }
__device__ constexpr unsigned long long bits(float value) {
  return __builtin_bit_cast(unsigned, value);
}
__device__ constexpr unsigned long long bits(double value) {
  return __builtin_bit_cast(unsigned long long, value);
}

enum Small { SMALL = 1 };
enum Wide { WIDE = 0x100000000 };
enum Byte : unsigned char {};
enum class Scoped : short {};
struct Empty {};
struct Padded { char tag; double value; };
struct Derived : Padded { char more; };
struct Compact : Empty { int value; };
struct Fields { char a : 3; int b : 20; long c : 30; short d : 9; };
struct Flags { Small small : 1; };
struct Owner { __device__ Owner(int); __device__ Owner(const Owner&); __device__ ~Owner(); };
union Either { int a; float b; };
#pragma pack(push, 1)
struct Packed { char tag; double value; };
#pragma pack(pop)

// Only the result's type is asked for.
#define RESULT(...) TYPE(decltype(__VA_ARGS__))
