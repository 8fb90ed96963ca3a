//! The variant that can be skipped, which is how a loop leaves out a pass without a conditional
//! node.
//!
//! It has one more parameter: the address of a word that is 0 when the kernel is to do nothing, plus
//! 1 if its dependents may start early.

use super::lex::Token;

pub(super) const NAME: &str = "__graph_guard";

/// Even a skipped kernel waits: a predecessor writes the word, and dependents count on this kernel
/// not ending before its own dependencies.
pub(super) const ENTER: &str = "\n\tgriddepcontrol.wait;\
    \n\t{ .reg .u64 %graph_g, %graph_t; .reg .u32 %graph_w; .reg .pred %graph_p; \
    ld.param.u64 %graph_g, [__graph_guard]; and.b64 %graph_t, %graph_g, 1; \
    setp.ne.u64 %graph_p, %graph_t, 0; @%graph_p griddepcontrol.launch_dependents; \
    and.b64 %graph_g, %graph_g, -2; ld.global.u32 %graph_w, [%graph_g]; \
    setp.eq.u32 %graph_p, %graph_w, 0; @%graph_p ret; }";

/// The most bytes of parameters: before PTX 8.1 as documented and as ptxas has it, and since.
const LIMITS: [usize; 3] = [4096, 4352, 32_764];

/// Whether a guard leaves parameters of these sizes within the limit that they keep without it.
pub(crate) fn has_room_for_guard(sizes: &[usize]) -> bool {
    let least: usize = sizes.iter().sum();
    // A parameter's alignment is not known here, but it divides its size.
    let most = sizes.iter().chain(&[8]).fold(0, |end: usize, size| {
        end.next_multiple_of(1 << size.trailing_zeros().min(8)) + size
    });
    !LIMITS.iter().any(|limit| (least..most).contains(limit))
}

pub(crate) fn guard_argument(address: u64, triggers_early: bool) -> u64 {
    address | u64::from(triggers_early)
}

/// Where the declaration goes and its text, given a kernel's name and its parameter list, if any.
pub(super) fn declaration(name_and_list: &[Token<'_>]) -> Option<(usize, String)> {
    Some(match name_and_list {
        [] => return None,
        [name] => (name.end(), format!("(.param .u64 {NAME})")),
        [_, _, close] => (close.start, format!(".param .u64 {NAME}")),
        [.., close] => (close.start, format!(", .param .u64 {NAME}")),
    })
}

#[cfg(test)]
mod tests {
    use super::has_room_for_guard;

    #[test]
    fn only_parameters_just_under_a_limit_leave_no_room() {
        for sizes in [&[][..], &[4088], &[4; 1000], &[8, 4400], &[32_752]] {
            assert!(has_room_for_guard(sizes), "{sizes:?}");
        }
        for sizes in [
            &[4089][..],
            &[8, 4088],
            &[1, 4080, 1],
            &[4352],
            &[8, 32_736, 8],
            &[32_753],
            &[32_764],
        ] {
            assert!(!has_room_for_guard(sizes), "{sizes:?}");
        }
    }
}
