//! Code for one architecture compiles for that card unasked, and is refused for the others.

#[path = "ptx/ptxas.rs"]
mod ptxas;

use graph_compile::{Code, Error, Text, Unit};

const FENCE: &str = r#"asm volatile("wgmma.fence.sync.aligned;");"#;

fn from_source(body: &str, options: &[&str], architecture: u32) -> Result<String, Error> {
    let text = Text {
        text: &format!("__global__ void k() {{\n{body}\n}}"),
        headers: &[],
        options,
    };
    let image = Unit::undeclared("k.cu", Code::Source(text), &["k"]).compile(architecture)?;
    Ok(image.with_variants.or(image.ptx).expect("it is PTX"))
}

#[test]
#[ignore = "needs NVRTC and ptxas"]
fn hoppers_instructions_need_no_option() -> Result<(), Error> {
    let guarded = format!("#ifdef __CUDA_ARCH_FEAT_SM90_ALL\n{FENCE}\n#endif");
    for body in [FENCE, &guarded] {
        let ptx = from_source(body, &[], 90)?;
        assert!(ptx.contains("wgmma.fence"));
        assert_eq!(ptxas::assemble(&ptx), Ok(()));
    }
    assert!(from_source("", &[], 90)?.contains(".target sm_90\n"));
    assert!(!from_source(&guarded, &[], 80)?.contains("wgmma"));
    Ok(())
}

#[test]
#[ignore = "needs NVRTC"]
fn elsewhere_they_are_refused_with_the_reason() {
    for (options, architecture, reason) in [
        (
            &[][..],
            80,
            "only compute capability 9.0 has, and the GPU is 8.0",
        ),
        (
            &[],
            100,
            "only compute capability 9.0 has, and the GPU is 10.0",
        ),
        (&["-arch=compute_90"], 90, "sm_90 lacks; drop `-arch`"),
    ] {
        let error = from_source(FENCE, options, architecture).unwrap_err();
        assert!(error.message.contains(reason), "{error}");
    }
}

#[test]
fn ptx_for_one_card_is_refused_on_another() {
    let ptx = ".version 8.0 .target sm_90a .address_size 64 .entry wgmma .maxntid 32 { ret; }";
    let unit = Unit::undeclared("k.ptx", Code::Ptx(ptx), &["wgmma"]);
    assert!(unit.compile(90).is_ok());
    let error = unit.compile(120).unwrap_err();
    assert!(
        error
            .message
            .contains("only runs on compute capability 9.0"),
        "{error}"
    );
}
