//! The storage side of a pack: reading or writing its spans, and noting where each segment stopped.

use super::pack::{IoSpan, Pack};
use super::segment::SegmentOwner;
use super::transfer::{DirectIo, FileAccess, Transfer};
use super::{file_io, host_copy};
use crate::error::Result;
use crate::process::{page_offset, page_size};
use crate::storage::{Direction, MoveResult, Piece, ShortTransfer};

/// With fewer ranges of one file, a deep queue is not worth setting up.
const MIN_QUEUED: usize = 4;
/// With this many in a pack, the threads of a long read get in each other's way on one descriptor.
const MIN_CONTENDED: usize = 32;

/// What has become of a span's read that was queued with others. The destination is recorded, since
/// [`PackIo::in_place`] changes its answer as soon as the file refuses direct I/O.
enum QueuedRead {
    NotDone,
    InPlace,
    Staged,
    /// A server has answered, and the result is final.
    Answered(MoveResult),
}

/// Reads or writes one pack's spans.
pub(crate) struct PackIo<'a> {
    pub transfer: &'a Transfer,
    pub owner: &'a dyn SegmentOwner,
    pub pack: &'a mut Pack,
    /// Called once half of a pack with a single segment is read.
    pub halfway: Option<&'a mut dyn FnMut()>,
}

impl PackIo<'_> {
    /// Moves every span, and tells the owner of each stop and of each file that is done with.
    ///
    /// # Safety
    /// The pack's buffer and its segments' host memory are valid, and otherwise unused, meanwhile.
    pub unsafe fn run(mut self) {
        let spans = std::mem::take(&mut self.pack.spans);
        let mut rest = &spans[..];
        while let Some(first) = rest.first() {
            let source_of = |span: &IoSpan| self.pack.segments[span.segments.start].source;
            let source = source_of(first);
            let run;
            (run, rest) =
                rest.split_at(rest.iter().take_while(|span| source_of(span) == source).count());
            let segments = first.segments.start..run[run.len() - 1].segments.end;
            match self.owner.storage(source) {
                // SAFETY: the caller keeps the memory valid.
                Ok(storage) => unsafe { self.move_spans(self.transfer.on(&**storage), run) },
                Err(error) => {
                    segments.clone().for_each(|at| self.pack.fail(at, self.owner, &error))
                }
            }
            self.owner.release_storage(&self.pack.segments[segments]);
        }
        self.pack.spans = spans;
    }

    unsafe fn move_spans(&mut self, access: FileAccess, spans: &[IoSpan]) {
        // SAFETY: `run`'s caller keeps the memory valid.
        unsafe {
            if self.pack.is_stored {
                return;
            }
            let mut queued = self.queue_reads(access, spans).into_iter();
            let is_contended = self.transfer.is_long && spans.len() >= MIN_CONTENDED;
            let storage = is_contended.then(|| access.storage.for_this_thread()).flatten();
            let access = FileAccess { storage: storage.unwrap_or(access.storage), ..access };
            for span in spans {
                self.move_span(access, span, queued.next().unwrap_or(QueuedRead::NotDone));
            }
        }
    }

    /// Gives the disk or the server all the reads at once. That may fill the spans too.
    unsafe fn queue_reads(&self, access: FileAccess, spans: &[IoSpan]) -> Vec<QueuedRead> {
        let storage = access.storage;
        let is_read = self.transfer.direction == Direction::Read;
        if let Some(retry) = self.transfer.retry.as_ref().filter(|_| is_read) {
            let destination = |span: &IoSpan| self.in_place(access, span).unwrap_or(span.staged);
            let pieces: Vec<_> = spans.iter().map(destination).collect();
            let answer = |(count, piece): (Result<usize>, &Piece)| match count? {
                count if count < piece.size => Err(ShortTransfer { count, error: None }),
                _ => Ok(()),
            };
            // SAFETY: `run`'s caller keeps the memory valid.
            let counts = unsafe { storage.read_concurrently(&pieces, retry) };
            return counts.into_iter().zip(&pieces).map(answer).map(QueuedRead::Answered).collect();
        }
        if !is_read || spans.len() < MIN_QUEUED {
            return Vec::new();
        }
        if access.direct == DirectIo::Never || !storage.may_go_direct() {
            if !storage.is_cached(spans[spans.len() / 2].staged.offset) {
                spans.iter().for_each(|it| storage.prefetch(it.staged.offset, it.staged.size));
            }
            return Vec::new();
        }
        // A direct read would overwrite the application's memory past the end of the file.
        let size = storage.size().unwrap_or(0);
        let pages_of = |span: &IoSpan| {
            let is_whole = page_offset(span.staged.offset) == 0
                && span.staged.size.is_multiple_of(page_size());
            match self.in_place(access, span) {
                _ if !span.is_direct || span.staged.size == 0 || span.staged.end() > size => None,
                Some(piece) => is_whole.then_some((piece, QueuedRead::InPlace)),
                None => (is_whole || access.direct == DirectIo::Overread)
                    .then(|| (file_io::pages_around(span.staged), QueuedRead::Staged)),
            }
        };
        let queued: Vec<_> = spans.iter().map(pages_of).collect();
        let pages: Vec<Piece> = queued.iter().flatten().map(|(pages, _)| *pages).collect();
        // SAFETY: the memory is valid, and the buffer holds the pages around a direct span.
        let counts = unsafe { storage.read_all_direct(&pages) };
        self.transfer.direction_stats().direct_bytes.add(counts.iter().sum());
        let mut counts = counts.into_iter();
        let result = |(span, queued): (&IoSpan, Option<(Piece, QueuedRead)>)| {
            let needed = page_offset(span.staged.offset) + span.staged.size;
            let filled = queued.filter(|_| counts.next().is_some_and(|count| count >= needed));
            filled.map_or(QueuedRead::NotDone, |(_, place)| place)
        };
        spans.iter().zip(queued).map(result).collect()
    }

    /// Moves a span. If one that has several items fails, each segment is tried alone.
    unsafe fn move_span(&mut self, access: FileAccess, span: &IoSpan, queued: QueuedRead) {
        let segments = &self.pack.segments[span.segments.clone()];
        let fails_as_one = matches!(queued, QueuedRead::Answered(Err(_)))
            || segments.iter().all(|segment| segment.item == segments[0].item);
        // A write must not store what never came from the device, nor append after a failure.
        let mut with_counts = segments.iter().zip(&self.pack.valid[span.segments.clone()]);
        let is_wanted = self.transfer.direction == Direction::Read
            || with_counts.all(|(segment, &valid)| {
                valid == segment.bytes() && segment.position < self.owner.limit(segment.item)
            });
        if is_wanted {
            // SAFETY: `run`'s caller keeps the memory valid.
            match unsafe { self.attempt(access, span, queued) } {
                Ok(()) => return,
                Err(short) if fails_as_one || short.error.is_none() => {
                    return self.stop(span, &short);
                }
                // Each item is to fail only for a reason of its own.
                Err(_) => {}
            }
        } else if span.segments.len() == 1 {
            return self.pack.valid[span.segments.start] = 0;
        }
        for index in span.segments.clone() {
            let segment = &self.pack.segments[index];
            let matches_memory = segment.rows == 1 && segment.context.is_none();
            let (segments, staged) = (index..index + 1, span.place(segment));
            let alone = IoSpan { segments, staged, matches_memory, is_direct: false };
            // SAFETY: `run`'s caller keeps the memory valid.
            unsafe { self.move_span(access, &alone, QueuedRead::NotDone) };
        }
    }

    /// Returns the span in the application's memory, if the I/O call can use that.
    fn in_place(&self, access: FileAccess, span: &IoSpan) -> Option<Piece> {
        let piece = span.staged.at(self.pack.segments[span.segments.start].piece.address);
        let needs_staging = self.transfer.conversion.is_some()
            || (span.is_direct && file_io::needs_staging(access, piece));
        (span.matches_memory && !needs_staging).then_some(piece)
    }

    unsafe fn attempt(
        &mut self,
        access: FileAccess,
        span: &IoSpan,
        queued: QueuedRead,
    ) -> MoveResult {
        let access =
            if span.is_direct { access } else { FileAccess { direct: DirectIo::Never, ..access } };
        // SAFETY: `run`'s caller keeps the memory valid.
        unsafe {
            match (queued, self.in_place(access, span)) {
                (QueuedRead::InPlace, _) => return Ok(()),
                (QueuedRead::Staged, _) => return self.copy_host_segments(span, span.staged.size),
                (QueuedRead::Answered(filled), Some(_)) => return filled,
                (QueuedRead::Answered(filled), None) => {
                    self.copy_host_segments(span, ShortTransfer::count_of(&filled, span.staged))?;
                    return filled;
                }
                (QueuedRead::NotDone, Some(piece)) => return file_io::move_in_place(access, piece),
                (QueuedRead::NotDone, None) => {}
            }
            if self.transfer.direction == Direction::Write {
                self.copy_host_segments(span, span.staged.size)?;
                return file_io::move_in_place(access, span.staged);
            }
            let filled = self.fill(access, span.staged);
            self.copy_host_segments(span, ShortTransfer::count_of(&filled, span.staged))?;
            filled
        }
    }

    unsafe fn fill(&mut self, access: FileAccess, staged: Piece) -> MoveResult {
        let half = staged.size / 2;
        // SAFETY: `run`'s caller keeps the memory valid.
        let fill = |part| unsafe { file_io::fill_buffer(access, part) };
        let Some(halfway) = self.halfway.take() else { return fill(staged) };
        fill(staged.first(half))?;
        halfway();
        fill(staged.after(half)).map_err(|short| short.after(half))
    }

    /// Copies the host segments in the span's first `length` bytes between buffer and application.
    unsafe fn copy_host_segments(&self, span: &IoSpan, length: usize) -> MoveResult {
        let segments = &self.pack.segments[span.segments.clone()];
        let on_host = segments.iter().filter(|segment| segment.context.is_none());
        let parts = on_host.flat_map(|segment| segment.leading(span.bytes_within(segment, length)));
        let mut parts = parts.map(|part| (part, span.place(&part)));
        // SAFETY: `run`'s caller keeps the memory valid.
        unsafe {
            match &self.transfer.conversion {
                Some(conversion) => {
                    parts.try_for_each(|part| host_copy::convert(conversion, part))?
                }
                None => host_copy::copy(self.transfer.direction, parts)?,
            }
        }
        Ok(())
    }

    fn stop(&mut self, span: &IoSpan, short: &ShortTransfer) {
        for index in span.segments.clone() {
            let segment = &self.pack.segments[index];
            let valid = span.bytes_within(segment, short.count);
            if valid < segment.bytes() {
                self.pack.valid[index] = valid;
                let position = segment.position + valid as u64;
                self.owner.stop_at(segment.item, position, short.error.clone());
            }
        }
    }
}
