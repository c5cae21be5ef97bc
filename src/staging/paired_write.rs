//! Writing a thread's two bounce buffers in one call, which doubles what the disk has to work on.

use super::pack::Pack;
use super::segment::SegmentOwner;
use super::transfer::Transfer;
use crate::process::page_offset;
use crate::storage::Piece;

/// Returns the pack's one span, if that can be one half of a direct write.
fn whole_pages(pack: &Pack) -> Option<Piece> {
    let is_device_only = pack.has_one_segment && pack.context.is_some();
    let staged = pack.spans.first().filter(|span| is_device_only && span.is_direct)?.staged;
    let is_aligned = page_offset(staged.offset) == 0 && page_offset(staged.end()) == 0;
    (!pack.is_stored && is_aligned).then_some(staged)
}

/// Returns whether two packs are neighbours that one direct write can store.
pub(crate) fn is_pair(first: &Pack, second: &Pack) -> bool {
    let halves = whole_pages(first).zip(whole_pages(second));
    halves.is_some_and(|(front, back)| {
        front.end() == back.offset && first.segments[0].item == second.segments[0].item
    })
}

/// Writes both packs, and marks those that it has stored. The others are written in the usual way.
///
/// # Safety
/// The packs are a pair, their copies have ended, and nothing else uses their buffers.
pub(crate) unsafe fn write(
    transfer: &Transfer,
    owner: &dyn SegmentOwner,
    [first, second]: [&mut Pack; 2],
) {
    let last = second.segments[0];
    // A failed copy has lowered the limit.
    let is_wanted = last.position < owner.limit(last.item);
    let storage = owner.storage(last.source).ok();
    let Some(storage) = storage.filter(|it| is_wanted && it.may_go_direct()) else { return };
    let halves = [first.spans[0].staged, second.spans[0].staged];
    // SAFETY: the caller keeps the memory valid.
    match unsafe { storage.write_pair_direct(halves) } {
        Ok(count) => {
            transfer.direction_stats().direct_bytes.add(count);
            first.is_stored = count >= halves[0].size;
            second.is_stored = count == halves[0].size + halves[1].size;
        }
        Err(error) => first.fail(0, owner, &error),
    }
}
