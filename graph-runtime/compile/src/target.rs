//! Code that only one architecture can run, such as Hopper's `wgmma`.

use crate::error::{Result, error};
use crate::{Code, Unit, ptx};

/// The first compute capability with instructions that later ones lack.
const FIRST_WITH_OWN_FEATURES: u32 = 90;

/// Such instructions, each with the compute capabilities that have it.
const INSTRUCTIONS: [(&str, &[u32]); 2] = [("wgmma", &[90]), ("tcgen05", &[100, 101, 103, 110])];

/// What follows `compute_` or `sm_` in the option that compiles for a card. `known` is the newest
/// architecture up to the card's that the compiler knows.
///
/// The code only ever runs on that card, so it gets all the card's features, as in `90a`. Trying
/// without them first would not do: a source that tests for them compiles, to a slow or empty kernel.
pub(crate) fn name(known: u32, card: u32) -> String {
    match known == card && card >= FIRST_WITH_OWN_FEATURES {
        true => format!("{known}a"),
        false => known.to_string(),
    }
}

/// Compiled PTX without the `a` of `sm_90a` if it has no use for that, so that newer cards can
/// also run what a user takes from here.
pub(crate) fn loosen(ptx: Vec<u8>) -> Vec<u8> {
    const ONLY_IN_SM_90A: [&str; 3] = ["wgmma", "setmaxnreg", "tensormap.replace"];
    let text = String::from_utf8_lossy(&ptx);
    match ONLY_IN_SM_90A.iter().any(|it| text.contains(it)) {
        true => ptx,
        false => text.replacen(".target sm_90a", ".target sm_90", 1).into(),
    }
}

/// Refuses PTX that needs the features of another card, or does not ask for those of this one.
pub(crate) fn check(unit: &Unit<'_>, module: &ptx::Module<'_>, card: u32) -> Result<()> {
    let path = unit.path;
    let shown = |architecture: u32| format!("{}.{}", architecture / 10, architecture % 10);
    let target = module.target().unwrap_or_default();
    let remedy = match unit.code {
        Code::Source(_) => "drop `-arch` from its options".to_owned(),
        _ => format!("compile it with `-arch=compute_{}`", name(card, card)),
    };
    for (instruction, cards) in INSTRUCTIONS {
        if !module.uses(instruction) {
            continue;
        }
        if !cards.contains(&card) {
            let cards: Vec<_> = cards.iter().map(|&card| shown(card)).collect();
            return Err(error!(
                Compile,
                "`{path}` uses `{instruction}`, which only compute capability {} has, and the GPU \
                 is {}; put that code under `#if __CUDA_ARCH__`, with another way for this GPU",
                cards.join(" or "),
                shown(card)
            ));
        }
        if !target.ends_with(['a', 'f']) {
            return Err(error!(
                Compile,
                "`{path}` uses `{instruction}`, which its target {target} lacks; {remedy}"
            ));
        }
    }
    let only_for = target
        .strip_prefix("sm_")
        .and_then(|it| it.strip_suffix('a'));
    match only_for.and_then(|number| number.parse().ok()) {
        Some(only_for) if only_for != card => Err(error!(
            Compile,
            "`{path}` is compiled for {target}, which only runs on compute capability {}, and the \
             GPU is {}; {remedy}",
            shown(only_for),
            shown(card)
        )),
        _ => Ok(()),
    }
}
