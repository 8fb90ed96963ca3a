//! Which kernels get variants, rule by rule.

use crate::{SAMPLE, ptxas, variants};
use graph_compile::ptx::rewrite;

const HEADER: &str = ".version 8.2\n.target sm_90";

/// Valid instructions that rule out a kernel, in itself or in anything that it calls.
const FORBIDDEN: [&str; 19] = [
    "tex.1d.v4.u32.s32 {%r0, %r1, %r2, %r3}, [%rd0, {%r0}];",
    "tld4.r.2d.v4.u32.f32 {%r0, %r1, %r2, %r3}, [%rd0, {%r0, %r1}];",
    "suld.b.1d.b32.trap {%r0}, [%rd0, {%r1}];",
    "sust.b.1d.b32.trap [%rd0, {%r1}], {%r0};",
    "ldu.global.u32 %r0, [%rd0];",
    "prefetch.tensormap [%rd0];",
    "cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%rd0, {%r0}], [%r1];",
    "multimem.ld_reduce.add.u32 %r0, [%rd0];",
    "shape: .callprototype _ (); call %rd0, shape;",
    "targets: .calltargets harmless; call %rd0, targets;",
    "call elsewhere;",
    "call (%r0), measure, (%r1);",
    "shape: .callprototype (.reg .b32 _) _ (); call (%r0), %rd0, shape;",
    "griddepcontrol.wait;",
    "@%p griddepcontrol.launch_dependents;",
    "barrier.cluster.arrive;",
    "mov.u32 %r0, %cluster_ctarank;",
    "ld.shared::cluster.u32 %r0, [%r1];",
    "mov.u32 %r0, %envreg1;",
];

/// Ways to place the instruction `?` where a careless scan would pass over it.
const DISGUISES: [&str; 7] = [
    "?",
    "{ { ? } }",
    "label: ?",
    "ret; /* // */ ?",
    ".loc 1 1 1 ?",
    ".loc 1 1 1\n.loc 1 2 1, function_name name + 0, inlined_at 1 1 1 ?",
    ".pragma \"nounroll\"; ?",
];

/// A module where `direct` holds the instructions, and `indirect` reaches them through two calls.
fn module(header: &str, attributes: &str, instructions: &str) -> String {
    let body = format!("{{\n.reg .pred %p; .reg .b32 %r<4>; .reg .b64 %rd0;\n{instructions}\n}}");
    format!(
        "{header}\n.address_size 64\n.file 1 \"a.cu\"\n.const .u32 weight;\n\
         .extern .func elsewhere ();\n\
         .extern .func (.reg .b32 result) measure (.reg .b32 value);\n\
         .func harmless ()\n{{\nret;\n}}\n\
         .func inner ()\n{body}\n\
         .func outer ()\n{{\ncall inner;\n}}\n\
         .entry direct () {attributes}\n{body}\n\
         .entry indirect ()\n{{\ncall outer;\n}}\n\
         .entry bystander ()\n{{\ncall harmless;\n}}\n\
         .section .debug_str {{ name: .b8 102, 0 }}\n"
    )
}

fn eligible(ptx: &str) -> Vec<String> {
    rewrite(ptx, |_| true).map_or(Vec::new(), |rewritten| rewritten.eligible)
}

#[test]
fn a_forbidden_instruction_rules_out_the_kernels_that_reach_it() {
    for instructions in FORBIDDEN {
        for disguise in DISGUISES {
            let ptx = module(HEADER, "", &disguise.replace('?', instructions));
            assert_eq!(eligible(&ptx), ["bystander"], "{ptx}");
        }
    }
}

#[test]
#[ignore = "needs NVRTC and ptxas"]
fn the_forbidden_instructions_and_their_disguises_are_real() {
    let disguised = DISGUISES.map(|disguise| disguise.replace('?', FORBIDDEN[0]));
    for instructions in FORBIDDEN
        .into_iter()
        .chain(disguised.iter().map(|text| &**text))
    {
        assert_eq!(
            ptxas::assemble(&module(HEADER, "", instructions)),
            Ok(()),
            "{instructions}"
        );
    }
}

#[test]
fn no_read_only_load_survives_however_it_is_written() {
    for load in [
        "ld.global.nc.u32 %r0, [%rd0];",
        "@!%p ld.global.cg.nc.v2.u32 {%r0, %r1}, [%rd0];",
        "ld.global.nc.L1::evict_last.L2::128B.u32 %r0, [%rd0];",
        "ld .global /* a */ .nc\n.u32 %r0, [%rd0];",
        "ld.global.nc.u32 %r0, [%rd0]\n;",
    ] {
        for disguise in DISGUISES {
            let ptx = module(HEADER, "", &disguise.replace('?', load));
            let rewritten = rewrite(&ptx, |_| true).unwrap();
            assert_eq!(rewritten.eligible, ["direct", "bystander"], "{ptx}");
            variants::assert_are_safe(&ptx, &rewritten);
        }
    }
}

#[test]
fn a_kernel_that_may_need_its_read_only_loads_needs_a_trial() {
    for (body, is_free) in [
        ("LOAD STORE", true),
        ("top: LOAD @%p bra top; STORE", true),
        (
            "st.shared.u32 [%r1], %r0; st.local.u32 [%rd0], %r0; LOAD",
            true,
        ),
        (
            "@%p bra other; LOAD STORE bra.uni end; other: LOAD STORE end: ret;",
            true,
        ),
        ("@%p bra other; STORE ret; other: LOAD", true),
        ("STORE LOAD", false),
        ("top: LOAD STORE @%p bra top;", false),
        (
            "bra first; second: LOAD ret; first: STORE bra second;",
            false,
        ),
        ("STORE @%p ret; LOAD", false),
        ("STORE @!%p bra end; LOAD end: ret;", false),
        (
            "top: LOAD table: .branchtargets top; STORE brx.idx %r1, table;",
            false,
        ),
        ("st.u32 [%rd0], %r0; LOAD", false),
        ("red.global.add.u32 [%rd0], 1; LOAD", false),
        ("bar.sync 0; LOAD", false),
        ("call harmless; LOAD", false),
    ] {
        let code = (body.replace("LOAD", "ld.global.nc.u32 %r0, [%rd0];"))
            .replace("STORE", "st.global.u32 [%rd0], %r0;");
        let ptx = module(HEADER, "", &code);
        let rewritten = rewrite(&ptx, |_| true).unwrap();
        assert_eq!(rewritten.needing_trials.is_empty(), is_free, "{body}");
        assert!(rewritten.eligible.contains(&"direct".into()), "{body}");
        variants::assert_are_safe(&ptx, &rewritten);
        assert!(rewritten.ptx.starts_with(&ptx), "{body}");
    }
}

#[test]
fn a_cluster_kernel_is_ruled_out() {
    for attribute in [
        ".explicitcluster",
        ".reqnctapercluster 2",
        ".maxclusterrank 2",
    ] {
        let ptx = module(HEADER, attribute, "ret;");
        assert_eq!(eligible(&ptx), ["indirect", "bystander"], "{attribute}");
    }
}

#[test]
fn the_kernels_that_may_read_constants_are_listed() {
    let reading = |ptx: &str| rewrite(ptx, |_| true).unwrap().reading_constants;
    for read in [
        "ld.const.u32 %r0, [weight];",
        "cvta.const.u64 %rd0, weight; ld.u32 %r0, [%rd0];",
    ] {
        assert_eq!(reading(&module(HEADER, "", read)), ["direct", "indirect"]);
    }
    let ptx = module(HEADER, "", "ret;");
    assert!(reading(&ptx).is_empty());
    let with_pointer = ptx + ".global .u64 pointer = generic(weight);\n";
    assert_eq!(reading(&with_pointer), ["direct", "indirect", "bystander"]);
}

#[test]
fn the_header_is_raised_only_as_far_as_needed() {
    for (header, expected) in [
        ("7.0 sm_80", Some("8.0 sm_90")),
        ("8.4 sm_86", Some("8.4 sm_90")),
        ("8.0 sm_90a", Some("8.0 sm_90a")),
        ("8.8 sm_100f", Some("8.8 sm_100f")),
        ("7.0 sm_61", None),
        ("6.3 sm_75", None),
        ("7.0 sm_80 sm_80", None),
        ("8.0 sm_90,debug", None),
    ] {
        let spelled = |short: &str| format!(".version {}\n", short.replace(' ', "\n.target "));
        let rewritten = rewrite(&module(&spelled(header), "", "ret;"), |_| true);
        let actual = rewritten
            .ok()
            .map(|it| it.ptx[..it.ptx.find("\n.address_size").unwrap()].to_owned());
        assert_eq!(actual, expected.map(spelled));
    }
}

#[test]
#[ignore = "needs NVRTC and ptxas"]
fn raising_the_version_breaks_no_old_instruction() {
    for old in ["vote.ballot.b32 %r0, %p;", "shfl.up.b32 %r0, %r1, 1, 0;"] {
        let ptx = format!(
            ".version 6.3 .target sm_75 .address_size 64\n\
             .entry old () {{ .reg .pred %p; .reg .b32 %r<2>; {old} }}"
        );
        assert_eq!(ptxas::assemble(&ptx), Ok(()));
        let rewritten = rewrite(&ptx, |_| true);
        assert_eq!(ptxas::assemble(&rewritten.map_or(ptx, |it| it.ptx)), Ok(()));
    }
}

#[test]
#[ignore = "needs NVRTC and ptxas"]
fn the_control_fits_into_every_form_of_parameter_list() {
    for list in [
        "",
        ".maxntid 32",
        "()",
        "( /* , */ // )\n)",
        "(.param .u8 a)",
        "(.param .u64 .ptr .global a, .param .align 16 .b8 b[48]) .maxntid 32",
    ] {
        let ptx = format!("{HEADER} .address_size 64 .entry kernel {list} {{ ret; }}");
        let rewritten = rewrite(&ptx, |_| true).unwrap().ptx;
        assert!(rewritten.contains("__graph_control[48])"), "{list}");
        assert_eq!(ptxas::assemble(&rewritten), Ok(()), "{list}");
    }
}

#[test]
fn a_module_that_uses_the_name_of_the_control_is_left_alone() {
    let ptx = module(HEADER, "", "ret;") + ".global .u64 __graph_control;\n";
    assert!(eligible(&ptx).is_empty());
}

#[test]
fn only_wanted_kernels_get_variants_and_only_once() {
    let rewritten = rewrite(SAMPLE, |name| name != "looping").unwrap();
    assert_eq!(rewritten.eligible, ["calling", "constant"]);
    variants::assert_are_safe(SAMPLE, &rewritten);
    assert!(rewrite(&rewritten.ptx, |_| true).is_err());
    assert!(rewrite(SAMPLE, |_| false).unwrap().eligible.is_empty());
}
