//! Writing a thread's two bounce buffers in one call, which doubles what the disk has to work on.

use super::pack::Pack;
use super::segment::SegmentOwner;
use super::transfer::Transfer;
use crate::process::page_offset;
use crate::storage::Piece;

/// The pack's one span, if that can be a half of a direct write.
fn whole_pages(pack: &Pack) -> Option<Piece> {
    let span = pack
        .spans
        .first()
        .filter(|span| pack.is_single && pack.context.is_some() && span.is_direct)?;
    (!pack.is_stored && page_offset(span.staged.offset) == 0 && page_offset(span.staged.end()) == 0)
        .then_some(span.staged)
}

pub fn is_pair(first: &Pack, second: &Pack) -> bool {
    let halves = whole_pages(first).zip(whole_pages(second));
    halves.is_some_and(|(front, back)| {
        front.end() == back.offset && first.segments[0].item == second.segments[0].item
    })
}

/// Marks the packs that it has stored. The others are written in the usual way.
///
/// # Safety
/// The packs are a pair, their copies have ended, and their buffers are lent to this call.
pub unsafe fn write(
    transfer: &Transfer,
    items: &dyn SegmentOwner,
    [first, second]: [&mut Pack; 2],
) {
    let last = second.segments[0];
    // A failed copy has lowered the limit.
    let is_wanted = last.position < items.limit(last.item);
    let Some(storage) =
        items.storage(last.source).ok().filter(|storage| is_wanted && storage.may_go_direct())
    else {
        return;
    };
    let halves = [first.spans[0].staged, second.spans[0].staged];
    // SAFETY: the caller's promise.
    match unsafe { storage.write_both_direct(halves) } {
        Ok(count) => {
            transfer.flow().direct_bytes.add(count);
            first.is_stored = count >= halves[0].size;
            second.is_stored = count == halves[0].size + halves[1].size;
        }
        Err(error) => first.fail(0, items, &error),
    }
}
