//! Checks the PTX, cubins and fatbins that the application supplies.

use elf::ElfBytes;
use elf::abi::{EM_CUDA, PT_LOAD, SHT_NOBITS};
use elf::endian::LittleEndian;

use crate::error::{Error, Result, try_with_capacity};

/// The most bytes in an image.
pub(crate) const MAX_SIZE: usize = 1 << 31;

/// Fails if an image of this size is too large.
pub(crate) fn check_size(size: u64) -> Result<()> {
    match size <= MAX_SIZE as u64 {
        true => Ok(()),
        false => {
            Err(Error::invalid(format!("the image has {size} bytes, and may have {MAX_SIZE}")))
        }
    }
}

/// Returns a copy of the image, with a NUL after it. Refuses a truncated image, which the driver
/// would read past the end of, since it is not told the size.
pub(crate) fn checked_copy(image: &[u8]) -> Result<Vec<u8>> {
    const FATBIN: [u8; 4] = 0xBA55_ED50_u32.to_le_bytes();
    check_size(image.len() as u64)?;
    let damaged = |format| Error::invalid(format!("the {format} is damaged or cut short"));
    if image.starts_with(b"\x7fELF") {
        let file = ElfBytes::minimal_parse(image).map_err(|_| damaged("cubin"))?;
        if file.ehdr.e_machine != EM_CUDA {
            return Err(Error::invalid("the image is code for a CPU")
                .with_remedy("compile with nvcc's -cubin, -fatbin or -ptx"));
        }
        is_whole_cubin(&file, image.len()).then_some(()).ok_or_else(|| damaged("cubin"))?;
    } else if image.starts_with(&FATBIN) {
        fatbin_size(image).filter(|&size| size <= image.len()).ok_or_else(|| damaged("fatbin"))?;
    } else if memchr::memmem::find(image, b".version").is_none() {
        return Err(Error::invalid("the image is neither PTX, a cubin nor a fatbin")
            .with_remedy("for CUDA C++, use kvikio_module_compile"));
    }
    let mut copy = try_with_capacity(image.len() + 1)?;
    copy.extend_from_slice(image);
    copy.push(0);
    Ok(copy)
}

fn is_whole_cubin(file: &ElfBytes<LittleEndian>, size: usize) -> bool {
    // Like SHT_NOBITS, NVIDIA's own section types may take no room in the file.
    const FIRST_OWN_TYPE: u32 = elf::abi::SHT_LOPROC;
    let fits = |start: u64, length| start.checked_add(length).is_some_and(|end| end <= size as u64);
    let mut sections = file.section_headers().into_iter().flatten();
    let mut segments = file.segments().into_iter().flatten();
    file.section_headers().is_some()
        && sections.all(|s| {
            s.sh_type == SHT_NOBITS || s.sh_type >= FIRST_OWN_TYPE || fits(s.sh_offset, s.sh_size)
        })
        && segments.all(|s| s.p_type != PT_LOAD || fits(s.p_offset, s.p_filesz))
}

/// Returns the size that a fatbin's header declares. After the magic number come a version, the
/// size of the header, and the size of the rest.
fn fatbin_size(image: &[u8]) -> Option<usize> {
    let header = u16::from_le_bytes(*image.get(6..)?.first_chunk()?);
    usize::from_le_bytes(*image.get(8..)?.first_chunk()?).checked_add(header.into())
}
