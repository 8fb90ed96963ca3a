//! The probes, as C++ expressions in the words of `probes.hpp`.

use std::collections::BTreeSet;

pub const C_HEADERS: &str = "#include <assert.h>\n#include <float.h>\n#include <limits.h>
    #include <math.h>\n#include <cstddef>\n#include <cstdint>\n#include <cstdlib>\n";
pub const CPP_HEADERS: &str = "#include <algorithm>\n#include <array>\n#include <limits>
    #include <type_traits>\n#include <utility>\n#include <cuda_fp16.h>\n";

/// Macros that tell a file about its target. Those that name the compiler or the host's CPU differ.
pub const PREDEFINED: &str = "__CUDACC__ __CUDA_ARCH__ __CUDA_ARCH_LIST__ __CUDACC_DEBUG__ \
    __CUDACC_RDC__ __LP64__ _WIN32 __linux__ __unix__ __BYTE_ORDER __BYTE_ORDER__ __SIZEOF_INT128__ \
    __SIZEOF_POINTER__ __CHAR_UNSIGNED__ NDEBUG __cpp_if_constexpr __cpp_concepts";

const ALL_NUMBERS: &str = "bool, char, signed char, unsigned char, short, unsigned short, int, \
    unsigned, long, unsigned long, long long, unsigned long long, float, double";
const SOME_NUMBERS: &str = "bool, short, int, unsigned, long, unsigned long long, float, double";

/// Functions by their parameters, where `$` stands for any number. Each is also in `std`, and has a
/// form for `float` whose name ends in `f`.
const STANDARD_FUNCTIONS: [(&str, &str); 9] = [
    (
        "$",
        "acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 fabs floor \
         ilogb lgamma llrint llround log log10 log1p log2 logb lrint lround nearbyint rint round \
         sin sinh sqrt tan tanh tgamma trunc",
    ),
    (
        "$, $",
        "atan2 copysign fdim fmax fmin fmod hypot nextafter pow remainder",
    ),
    ("$, $", "ldexp scalbln scalbn"),
    ("$, $, $", "fma"),
    ("$, int*", "frexp"),
    ("$, float*", "modf"),
    ("$, double*", "modf"),
    ("$, $, int*", "remquo"),
    ("const char*", "nan"),
];

/// As those, with no form for `float`.
const PLAIN_FUNCTIONS: [(&str, &str); 6] = [
    ("$", "abs isfinite isinf isnan labs llabs signbit"),
    ("$", "malloc"),
    ("void*", "free"),
    ("void*, const void*, $", "memcpy"),
    ("void*, int, $", "memset"),
    ("const char*, $", "printf"),
];

/// CUDA's own, which are not in `std`.
const CUDA_FUNCTIONS: [(&str, &str); 2] = [
    (
        "$",
        "cospi erfcinv erfcx erfinv exp10 normcdf rcbrt rsqrt sinpi",
    ),
    ("$, $", "max min"),
];

pub fn is_function(name: &str) -> bool {
    let mut lists = STANDARD_FUNCTIONS.iter().chain(&PLAIN_FUNCTIONS);
    lists.any(|(_, names)| names.split(' ').any(|it| it == name))
}

/// `template` with each `{}` replaced by each of the `items`, which commas separate.
fn for_each(items: &str, templates: &[impl AsRef<str>]) -> Vec<String> {
    let filled = |template: &str| -> Vec<_> {
        let items = items.split(", ");
        items.map(|item| template.replace("{}", item)).collect()
    };
    templates
        .iter()
        .flat_map(|it| filled(it.as_ref()))
        .collect()
}

/// Every list of types that `parameters` stands for.
fn argument_lists(parameters: &str, numbers: &str) -> Vec<String> {
    if !parameters.contains('$') {
        return vec![parameters.to_owned()];
    }
    let lists = for_each(numbers, &[parameters.replacen('$', "{}", 1)]);
    let complete = |list: &String| argument_lists(list, numbers);
    lists.iter().flat_map(complete).collect()
}

pub fn types() -> Vec<String> {
    let sized = for_each(
        "8, 16, 32, 64",
        &["int{}_t", "int_least{}_t", "int_fast{}_t"],
    );
    let signed = sized.join(", ") + ", intptr_t, intmax_t";
    let forms = ["TYPE({})", "TYPE(u{})", "TYPE(std::{})", "TYPE(std::u{})"];
    let others = "size_t, ptrdiff_t, std::size_t, std::ptrdiff_t, std::nullptr_t";
    [for_each(&signed, &forms), for_each(others, &["TYPE({})"])].concat()
}

/// The type and the value of each macro.
pub fn macros(names: &BTreeSet<&str>) -> Vec<String> {
    let probes = |&name: &&str| {
        let used = match name {
            // It is only allowed in a function, so one of the kernels has it.
            "assert" => return Vec::new(),
            "offsetof" => "offsetof(Padded, value)".to_owned(),
            _ if name.ends_with("_C") => format!("{name}(100)"),
            _ => name.to_owned(),
        };
        vec![format!("RESULT({used})"), format!("bits({used})")]
    };
    names.iter().flat_map(probes).collect()
}

/// The type that each function gives for each list of arguments, or 0 if the call does not compile.
/// The text declares the templates that try the calls.
pub fn results() -> (String, Vec<String>) {
    let tables = [
        (&STANDARD_FUNCTIONS[..], &["{}", "std::{}", "{}f"][..]),
        (&PLAIN_FUNCTIONS, &["{}", "std::{}"]),
        (&CUDA_FUNCTIONS, &["{}"]),
    ];
    let mut callers = "#include <cstdio>\n#include <cstring>
        template <class T> struct Code; template <class T> T any_of();\n"
        .to_owned();
    let mut declared = BTreeSet::new();
    let mut expressions = Vec::new();
    for (table, spellings) in tables {
        for (parameters, names) in table {
            let numbers = match parameters.matches('$').count() {
                ..=1 => ALL_NUMBERS,
                _ => SOME_NUMBERS,
            };
            let lists = argument_lists(parameters, numbers);
            for function in for_each(&names.replace(' ', ", "), spellings) {
                let caller = format!("call_{}", function.replace("::", "_"));
                expressions.extend(lists.iter().map(|list| format!("{caller}<{list}>(0)")));
                if declared.insert(caller.clone()) {
                    callers += &format!(
                        "template <class... A, class R = decltype({function}(any_of<A>()...))>
                         __device__ constexpr long {caller}(int) {{ return Code<R>::value; }}
                         template <class...> __device__ constexpr long {caller}(long) {{ return 0; }}
                        "
                    );
                }
            }
        }
    }
    (callers, expressions)
}

/// A file with a kernel for each function and each mix of `int`, `float` and `double`, and the
/// number of its kernels. The first one shows the options for arithmetic, such as fused products.
pub fn kernels() -> (String, usize) {
    let mut kernels = vec![
        "void arithmetic(float* x, double* y) {
            x[0] = x[1] * x[2] + x[3] / x[4] + sqrtf(x[5]), y[0] = y[1] * y[2] + y[3] / y[4];
        }"
        .to_owned(),
        "void asserting(int x) { assert(x > 0); }
        #define NDEBUG
        #include <assert.h>
        __device__ void lenient(int x) { assert(x < 0); }"
            .to_owned(),
        "void not_asserting(int x) { lenient(x); }".to_owned(),
    ];
    let tables = STANDARD_FUNCTIONS.iter().chain(&PLAIN_FUNCTIONS[..1]);
    for (parameters, names) in tables.filter(|(it, _)| it.starts_with('$') && !it.ends_with("le*"))
    {
        let numbers = match *parameters {
            // nvcc has no mixed forms of these in device code.
            "$, float*" | "$, $, int*" => "float",
            _ => "int, float, double",
        };
        for list in argument_lists(parameters, numbers) {
            let types = list.split(", ").zip('a'..);
            let declared: Vec<_> = types.map(|(of, name)| format!("{of} {name}")).collect();
            let passed = ["a", "b", "c"][..declared.len()].join(", ");
            let suffix = list.replace(", ", "_").replace('*', "s");
            let declared = declared.join(", ");
            kernels.extend(names.split(' ').map(|name| {
                format!(
                    "void {name}_{suffix}(double* to, {declared}) {{ *to = {name}({passed}); }}"
                )
            }));
        }
    }
    let define = |kernel: &String| format!("extern \"C\" __global__ {kernel}\n");
    let text: String = kernels.iter().map(define).collect();
    (format!("#include <assert.h>\n{text}"), kernels.len())
}

pub fn library() -> Vec<String> {
    const LIMITS: &str = "min(), max(), lowest(), epsilon(), round_error(), infinity(), \
        quiet_NaN(), denorm_min(), is_specialized, is_signed, is_integer, is_exact, has_infinity, \
        has_quiet_NaN, is_iec559, is_bounded, is_modulo, digits, digits10, max_digits10, radix, \
        min_exponent, max_exponent, min_exponent10, max_exponent10";
    const TESTS: &str = "alignment_of, extent, rank, is_arithmetic, is_array, is_class, is_const, \
        is_empty, is_enum, is_floating_point, is_function, is_fundamental, is_integral, \
        is_lvalue_reference, is_pointer, is_reference, is_rvalue_reference, is_scalar, is_signed, \
        is_standard_layout, is_trivial, is_trivially_copyable, is_union, is_unsigned, is_void, \
        is_volatile, is_default_constructible, is_copy_constructible, is_trivially_destructible";
    const CHANGES: &str = "add_const, add_lvalue_reference, add_pointer, decay, remove_all_extents, \
        remove_const, remove_cv, remove_extent, remove_pointer, remove_reference, remove_volatile";
    const KINDS: &str = "bool, char, unsigned long, __int128, double, __half, float4, const int, \
        volatile float, int*, int&, int&&, Small, Scoped, Empty, Derived, Owner, Either";
    const OTHERS: [&str; 31] = [
        "std::extent_v<int[2][3]> + 10 * std::rank_v<int[2][3]>",
        "TYPE(std::decay_t<int[2]>) + TYPE(std::remove_all_extents_t<int[2][3]>)",
        "std::numeric_limits<__half>::is_specialized",
        "std::numeric_limits<const float>::digits",
        "TYPE(std::underlying_type_t<Scoped>)",
        "TYPE(std::underlying_type<Byte>::type)",
        "std::is_base_of_v<Padded, Derived>",
        "TYPE(std::conditional_t<false, int, float>) + TYPE(std::enable_if_t<true>)",
        "std::integral_constant<int, 7>() + std::true_type() + std::false_type()",
        "std::conjunction_v<std::true_type, std::bool_constant<false>>",
        "std::disjunction_v<std::false_type, std::negation<std::false_type>>",
        "std::is_invocable_v<int (*)(float), int> + TYPE(std::invoke_result_t<long (*)(int), int>)",
        "TYPE(std::void_t<int>) + RESULT(std::declval<Padded>())",
        "TYPE(std::pair<char, double>) + TYPE(std::pair<Empty, int>)",
        "std::get<1>(std::make_pair(1, 2)) + std::make_pair(1, 2).first",
        "std::make_pair(1, 3) < std::make_pair(2, 2)",
        "RESULT(std::swap(std::declval<int&>(), std::declval<int&>()))",
        "RESULT(std::exchange(std::declval<float&>(), 1))",
        "RESULT(std::move(std::declval<int&>())) + RESULT(std::forward<int&>(std::declval<int&>()))",
        "std::is_same_v<std::make_index_sequence<2>, std::index_sequence<0, 1>>",
        "std::is_same_v<std::make_integer_sequence<int, 1>, std::integer_sequence<int, 0>>",
        "std::index_sequence_for<int, int>::size()",
        "TYPE(std::array<short, 3>)",
        "TYPE(std::array<float4, 2>)",
        "std::get<2>(std::array<int, 3>{4, 5, 6}) + std::array<int, 3>{4, 5, 6}[1]",
        "RESULT(std::array<int, 3>().size())",
        "RESULT(std::min(1.f, 2.f)) + RESULT(std::max(1L, 2L))",
        "bits(std::min(0.f, -0.f))",
        "bits(std::max(-0.f, 0.f))",
        "std::min(3, 2) + 10 * std::max(3, 4)",
        "std::clamp(0, 1, 3) + 10 * std::clamp(2, 1, 3) + 100 * std::clamp(5, 1, 3)",
    ];
    let limits = for_each(LIMITS, &["std::numeric_limits<$>::{}"]);
    let limits = for_each(&limits.join(", "), &["bits({})", "RESULT({})"]);
    let relations = "is_assignable, is_constructible, is_convertible, is_same";
    let groups = [
        (limits, ALL_NUMBERS),
        (for_each(TESTS, &["std::{}_v<$>"]), KINDS),
        (for_each(CHANGES, &["TYPE(std::{}_t<$>)"]), KINDS),
        (
            for_each(relations, &["std::{}_v<$, $>"]),
            "int, int&, __half",
        ),
        (vec!["TYPE(std::common_type_t<$, $>)".into()], SOME_NUMBERS),
        (
            for_each("make_signed, make_unsigned", &["TYPE(std::{}_t<$>)"]),
            "char, short, unsigned, long, unsigned long long, Small, Wide",
        ),
    ];
    let mut expressions = Vec::from(OTHERS.map(String::from));
    for (forms, types) in groups {
        expressions.extend(forms.iter().flat_map(|it| argument_lists(it, types)));
    }
    expressions
}

/// What the language leaves to the compiler.
pub fn defaults() -> Vec<String> {
    const TYPES: &str = "wchar_t, char16_t, __int128, Small, Wide, Empty, Derived, Compact, Fields, \
        Packed, float3, double2, dim3, int8_t, int16_t, int32_t, int64_t, ushort, uint, ulong, \
        size_t, clock_t";
    const VALUES: &str = "__cplusplus, __CUDA_ARCH__, __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, \
        __SIZEOF_POINTER__, char(-1) < 0, wchar_t(-1) < 0, -1 >> 1, sizeof(long), \
        sizeof(long double), alignof(long double), Fields{-1}.a, Flags{SMALL}.small + 0, Small(3) - 4 < 0, RESULT(+SMALL), RESULT(+WIDE), \
        RESULT(3000000000), RESULT(0x100000000), RESULT(u8'a'), sizeof(\"é\"), sizeof(\"??/n\")";
    [for_each(TYPES, &["TYPE({})"]), for_each(VALUES, &["{}"])].concat()
}
