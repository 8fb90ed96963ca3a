//! The parameter that a variant gains, and the code that obeys it.
//!
//! A variant always waits for its dependencies before it touches memory. All else that it can do
//! is chosen by this parameter, so changing the choice is a patch.

use super::lex::Token;

pub(super) const NAME: &str = "__graph_control";

/// How many ranges a variant can prefetch.
pub const PREFETCHES: usize = 2;
/// How many of a grid's first blocks share a prefetch.
const PREFETCHING_BLOCKS: u64 = 128;
/// The most that one block prefetches. ptxas keeps only 16 bits of a count of 16-byte pieces, so
/// a larger share would wrap.
const MAX_SHARE: u64 = 16 * u16::MAX as u64;
/// The size of the parameter, in 8-byte words.
pub const CONTROL_WORDS: usize = 2 + 2 * PREFETCHES;

/// When a kernel lets its dependents start. These are flags too, and no flag is in the lowest byte.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Trigger {
    /// As its last block ends.
    #[default]
    AtEnd = 0,
    /// As soon as it has started itself, which may be long before its turn.
    BeforeWait = 1 << 8,
    /// As soon as its own dependencies have ended.
    AfterWait = 1 << 9,
}

/// A word of memory that a variant uses once its turn has come.
#[derive(Clone, Copy)]
pub enum Errand {
    /// It returns at once unless this lets it run, which leaves out work without a conditional node.
    Guard(GuardWord),
    /// It writes the time in nanoseconds to this address.
    NoteTime(u64),
}

/// A word that lets a kernel run if it lies from `low` to `high`.
#[derive(Clone, Copy)]
pub struct GuardWord {
    /// Where the word is.
    pub address: u64,
    /// The least value that lets the kernel run.
    pub low: u32,
    /// The greatest.
    pub high: u32,
}

impl GuardWord {
    /// The address, and then two halves: `low`, and how far above it `high` is.
    pub fn words(self) -> [u64; 2] {
        let span = self.high - self.low;
        [self.address, u64::from(self.low) | u64::from(span) << 32]
    }
}

/// The flags that send a variant to its [`detour`]. They are the highest.
const GUARD: u64 = 1 << 10;
const NOTE_TIME: u64 = 1 << 11;
const FETCH: u64 = 1 << 12;

/// The value of a variant's further parameter.
#[derive(Clone, Default)]
pub struct Control {
    /// When the kernel's dependents may start.
    pub trigger: Trigger,
    /// What the kernel does between its wait and its own work.
    pub errand: Option<Errand>,
    /// Addresses to fetch into L2 while waiting, unless there is an errand.
    pub prefetches: [std::ops::Range<u64>; PREFETCHES],
}

impl Control {
    /// The flags, the errand's address, and for each prefetch its address and then two halves: its
    /// length and a block's share of it. A prefetch takes multiples of 16 bytes. A guard's values
    /// take the place of the first prefetch.
    #[inline]
    pub fn words(&self, blocks: u64) -> [u64; CONTROL_WORDS] {
        let mut words = [0; CONTROL_WORDS];
        let (flag, operands) = match self.errand {
            Some(Errand::Guard(guard)) => (GUARD, guard.words()),
            Some(Errand::NoteTime(address)) => (NOTE_TIME, [address, 0]),
            None => (0, [0; 2]),
        };
        words[0] = flag | self.trigger as u64;
        words[1..3].copy_from_slice(&operands);
        for (index, range) in self.prefetches.iter().enumerate() {
            if range.is_empty() || self.errand.is_some() {
                continue;
            }
            let start = range.start.next_multiple_of(16);
            let bytes = range.end.saturating_sub(start) / 16 * 16;
            if bytes > 0 {
                let blocks = blocks.min(PREFETCHING_BLOCKS);
                let bytes = bytes.min(blocks * MAX_SHARE);
                let share = bytes.div_ceil(blocks).next_multiple_of(16);
                words[0] |= FETCH;
                words[2 + 2 * index..][..2].copy_from_slice(&[start, bytes | share << 32]);
            }
        }
        words
    }
}

/// Sets `%graph_block` to the block's index in the grid, and `%graph_p` in all threads but the first.
const FIND_PLACE: &str = "\
    mov.u32 %graph_a, %tid.x; mov.u32 %graph_b, %tid.y; or.b32 %graph_a, %graph_a, %graph_b; \
    mov.u32 %graph_b, %tid.z; or.b32 %graph_a, %graph_a, %graph_b; setp.ne.u32 %graph_p, %graph_a, 0; \
    mov.u32 %graph_a, %ctaid.z; mov.u32 %graph_b, %nctaid.y; mov.u32 %graph_c, %ctaid.y; \
    mad.lo.u32 %graph_a, %graph_a, %graph_b, %graph_c; mov.u32 %graph_b, %nctaid.x; \
    mov.u32 %graph_c, %ctaid.x; cvt.u64.u32 %graph_block, %graph_c; \
    mad.wide.u32 %graph_block, %graph_a, %graph_b, %graph_block;";

fn if_flag(flags: u64) -> String {
    format!("and.b32 %graph_a, %graph_flags, {flags}; setp.ne.u32 %graph_p, %graph_a, 0;")
}

fn trigger_if(trigger: Trigger) -> String {
    if_flag(trigger as u64) + " @%graph_p griddepcontrol.launch_dependents;"
}

/// What a variant gains after its opening arithmetic, as one line. Every instruction after the wait
/// is on the critical path of a chain, and a branch there costs a tenth of a small kernel. So rare
/// work is a detour before it, which also keeps ptxas from moving the opening arithmetic behind it.
///
/// A byte of the first parameter is added to the flags. It cannot change the outcome, but it brings
/// the parameters into the constant cache. It comes before any test, so that the misses overlap.
pub(super) fn wait(first_parameter: Option<&str>) -> String {
    let [before, after] = [Trigger::BeforeWait, Trigger::AfterWait].map(trigger_if);
    format!(
        "\n\t.reg .u32 %graph_flags, %graph_a, %graph_b, %graph_c, %graph_d; \
         .reg .pred %graph_p, %graph_q; .reg .u64 %graph_block, %graph_v, %graph_w; \
         ld.param.u32 %graph_flags, [{NAME}]; ld.param.u8 %graph_a, [{}]; \
         add.u32 %graph_flags, %graph_flags, %graph_a; {before} \
         setp.lt.u32 %graph_p, %graph_flags, {GUARD}; @%graph_p bra.uni $graph_wait; {} \
         $graph_wait: griddepcontrol.wait; {after}",
        first_parameter.unwrap_or(NAME),
        detour(),
    )
}

/// A prefetch into L2 never makes a later load stale. An errand has a wait of its own, even if it
/// skips the kernel: a predecessor writes the guard, and dependents count on this kernel not ending
/// before its own dependencies. The guard is tested first, since a loop meets it in most passes.
fn detour() -> String {
    let prefetch = |index: usize| {
        let [address, bytes, share] = [0, 8, 12].map(|field| 16 + 16 * index + field);
        format!(
            "ld.param.u64 %graph_w, [{NAME}+{address}]; ld.param.u32 %graph_a, [{NAME}+{bytes}]; \
             ld.param.u32 %graph_b, [{NAME}+{share}]; mul.wide.u32 %graph_v, %graph_b, %graph_c; \
             add.u64 %graph_w, %graph_w, %graph_v; mul.lo.u32 %graph_d, %graph_b, %graph_c; \
             sub.s32 %graph_a, %graph_a, %graph_d; min.s32 %graph_a, %graph_a, %graph_b; \
             setp.gt.s32 %graph_p, %graph_a, 0; \
             @%graph_p cp.async.bulk.prefetch.L2.global [%graph_w], %graph_a;"
        )
    };
    let prefetches: String = (0..PREFETCHES).map(prefetch).collect();
    let [is_guarded, fetches] = [GUARD, FETCH].map(if_flag);
    let triggers = trigger_if(Trigger::AfterWait);
    format!(
        "{is_guarded} @%graph_p bra.uni $graph_guard; \
         {FIND_PLACE} setp.ge.or.u64 %graph_q, %graph_block, {PREFETCHING_BLOCKS}, %graph_p; \
         {fetches} @!%graph_p bra.uni $graph_time; @%graph_q bra $graph_wait; \
         cvt.u32.u64 %graph_c, %graph_block; {prefetches} bra $graph_wait; \
         $graph_time: ld.param.u64 %graph_w, [{NAME}+8]; \
         setp.eq.and.u64 %graph_q, %graph_block, 0, !%graph_q; \
         griddepcontrol.wait; mov.u64 %graph_v, %globaltimer; \
         @%graph_q st.global.u64 [%graph_w], %graph_v; bra.uni $graph_wait; \
         $graph_guard: ld.param.u64 %graph_w, [{NAME}+8]; \
         ld.param.u32 %graph_b, [{NAME}+16]; ld.param.u32 %graph_c, [{NAME}+20]; \
         griddepcontrol.wait; {triggers} ld.global.u32 %graph_a, [%graph_w]; \
         sub.u32 %graph_a, %graph_a, %graph_b; setp.gt.u32 %graph_p, %graph_a, %graph_c; \
         @%graph_p ret;"
    )
}

/// The most bytes of parameters: before PTX 8.1 as documented and as ptxas has it, and since.
const LIMITS: [usize; 3] = [4096, 4352, 32_764];

/// Whether the control leaves parameters of these sizes within the limit that they keep without it.
pub(super) fn has_room_for_control(sizes: &[usize]) -> bool {
    let least: usize = sizes.iter().sum();
    // A parameter's alignment is not known here, but it divides its size.
    let most = (sizes.iter().chain(&[8; CONTROL_WORDS])).fold(0, |end: usize, size| {
        end.next_multiple_of(1 << size.trailing_zeros().min(8)) + size
    });
    !LIMITS.iter().any(|limit| (least..most).contains(limit))
}

/// Where the declaration goes and its text, given a kernel's name and its parameter list, if any.
pub(super) fn declaration(name_and_list: &[Token<'_>]) -> Option<(usize, String)> {
    let parameter = format!(".param .align 8 .b8 {NAME}[{}]", 8 * CONTROL_WORDS);
    Some(match name_and_list {
        [] => return None,
        [name] => (name.end(), format!("({parameter})")),
        [_, _, close] => (close.start, parameter),
        [.., close] => (close.start, format!(", {parameter}")),
    })
}

#[cfg(test)]
mod tests {
    use super::{Control, has_room_for_control};

    #[test]
    fn only_parameters_just_under_a_limit_leave_no_room() {
        for sizes in [&[][..], &[4048], &[4; 1000], &[8, 4400], &[32_712]] {
            assert!(has_room_for_control(sizes), "{sizes:?}");
        }
        for sizes in [
            &[4049][..],
            &[8, 4088],
            &[1, 4080, 1],
            &[4352],
            &[32_713],
            &[32_764],
        ] {
            assert!(!has_room_for_control(sizes), "{sizes:?}");
        }
    }

    #[test]
    fn a_prefetch_stays_inside_its_range_and_is_shared_among_the_blocks() {
        let control = Control {
            prefetches: [1001..2023, 4097..4120],
            ..Control::default()
        };
        assert_eq!(control.words(4)[2..], [1008, 1008 | 256 << 32, 0, 0]);
    }

    #[test]
    fn a_range_that_is_too_long_for_its_blocks_is_cut_short() {
        let control = Control {
            prefetches: [0..1 << 20, 0..1 << 40],
            ..Control::default()
        };
        let most = (1 << 20) - 16;
        assert_eq!(control.words(1)[3], most | most << 32);
        assert_eq!(control.words(2)[3], 1 << 20 | 1 << 19 << 32);
        assert_eq!(control.words(1000)[5], (128 * most) | most << 32);
    }
}
