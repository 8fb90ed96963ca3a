use super::number;

/// Neighbouring buffers differ in a bit of the address and a bit of the allocation's id.
#[test]
fn changes_in_two_words_do_not_cancel() {
    let words = [0x7f12_3400_0000, 0x7f56_7800_0200, 4, 1, 1, 1000, 1001, 0];
    let bits = || (0..words.len()).flat_map(|word| (0..64).map(move |bit| (word, 1u64 << bit)));
    for (first, second) in bits().flat_map(|a| bits().map(move |b| (a, b))) {
        let mut changed = words;
        changed[first.0] ^= first.1;
        changed[second.0] ^= second.1;
        let is_equal = number(changed.into_iter()) == number(words.into_iter());
        assert_eq!(is_equal, first == second, "{first:x?}, {second:x?}");
    }
}
