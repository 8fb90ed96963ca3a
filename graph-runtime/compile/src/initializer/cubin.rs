//! Reading a variable's initializer from a cubin, which is an ELF file.

use elf::abi::{SHT_NOBITS, SHT_REL, SHT_RELA};
use elf::{ElfBytes, endian::LittleEndian};

/// `binary` is a cubin, or a fatbin that holds an uncompressed one.
pub(super) fn initial_bytes(binary: &[u8], symbol: &str) -> Option<Vec<u8>> {
    let start = binary.windows(4).position(|it| it == elf::abi::ELFMAGIC)?;
    let file = ElfBytes::<LittleEndian>::minimal_parse(&binary[start..]).ok()?;
    let (symbols, names) = file.symbol_table().ok()??;
    let is_wanted = |name: u32| names.get(name as usize).is_ok_and(|name| name == symbol);
    let found = symbols.iter().find(|it| is_wanted(it.st_name))?;
    let sections = file.section_headers()?;
    let section = sections.get(found.st_shndx.into()).ok()?;
    if section.sh_type == SHT_NOBITS {
        return Some(Vec::new());
    }
    let place = found.st_value..found.st_value.checked_add(found.st_size)?;
    // A relocation is an address that the driver fills in. Each one starts with its offset.
    for list in sections.iter() {
        if matches!(list.sh_type, SHT_REL | SHT_RELA) && list.sh_info == found.st_shndx.into() {
            let entries = file.section_data(&list).ok()?.0;
            for entry in entries.chunks(list.sh_entsize.max(1) as usize) {
                if place.contains(&u64::from_le_bytes(*entry.first_chunk()?)) {
                    return None;
                }
            }
        }
    }
    let bytes = file.section_data(&section).ok()?.0;
    Some(
        bytes
            .get(place.start as usize..place.end as usize)?
            .to_vec(),
    )
}
