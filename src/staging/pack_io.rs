//! The storage side of a pack: reading or writing its spans, and noting where each segment stopped.

use std::ops::Range;

use super::file_io;
use super::host_copy;
use super::pack::{IoSpan, Pack};
use super::segment::SegmentOwner;
use super::transfer::{DirectIo, FileAccess, Transfer};
use crate::error::{Error, Result};
use crate::process::{page_offset, page_size};
use crate::storage::{Direction, MoveResult, Piece, ShortTransfer};

/// With fewer ranges of one file, a deep queue is not worth setting up.
const FEWEST_TO_QUEUE: usize = 4;
/// With this many in a pack, the threads of a long read get in each other's way on one descriptor.
const FEWEST_TO_CONTEND: usize = 32;

/// Where a read that was queued with others has put a span. Whether a span goes in place can change
/// at any moment, when the file refuses direct I/O.
enum Arrived {
    No,
    InPlace,
    Staged,
    /// A server has had its last word.
    Answered(MoveResult),
}

pub struct PackIo<'a> {
    pub transfer: &'a Transfer,
    pub items: &'a dyn SegmentOwner,
    pub pack: &'a mut Pack,
    /// Called once half of a bare pack is read.
    pub halfway: Option<&'a mut dyn FnMut()>,
}

impl PackIo<'_> {
    /// # Safety
    /// The pack's buffer, and its segments' host memory, are lent to this call.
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
            match self.items.storage(source) {
                // SAFETY: the caller's promise.
                Ok(storage) => unsafe { self.move_spans(self.transfer.on(&**storage), run) },
                Err(error) => self.fail(segments.clone(), &error),
            }
            self.items.leave_storage(&self.pack.segments[segments]);
        }
        self.pack.spans = spans;
    }

    unsafe fn move_spans(&mut self, access: FileAccess, spans: &[IoSpan]) {
        // SAFETY: the promise made to `run`.
        unsafe {
            if self.pack.is_stored {
                return;
            }
            let mut arrived = self.queue_reads(access, spans).into_iter();
            let is_crowded = self.transfer.is_long && spans.len() >= FEWEST_TO_CONTEND;
            let storage = is_crowded.then(|| access.storage.for_this_thread()).flatten();
            let access = FileAccess { storage: storage.unwrap_or(access.storage), ..access };
            for span in spans {
                self.move_span(access, span, arrived.next().unwrap_or(Arrived::No));
            }
        }
    }

    /// Gives the disk all the reads at once. That may fill the spans too.
    unsafe fn queue_reads(&self, access: FileAccess, spans: &[IoSpan]) -> Vec<Arrived> {
        let storage = access.storage;
        if let Some(retry) =
            self.transfer.retry.as_ref().filter(|_| self.transfer.direction == Direction::Read)
        {
            let pieces: Vec<_> = spans
                .iter()
                .map(|span| self.in_place(access, span).unwrap_or(span.staged))
                .collect();
            let answer = |(count, piece): (Result<usize>, &Piece)| match count? {
                count if count < piece.size => Err(ShortTransfer { count, error: None }),
                _ => Ok(()),
            };
            // SAFETY: the promise made to `run`.
            let counts = unsafe { storage.read_each(&pieces, retry) };
            return counts.into_iter().zip(&pieces).map(answer).map(Arrived::Answered).collect();
        }
        if self.transfer.direction == Direction::Write || spans.len() < FEWEST_TO_QUEUE {
            return Vec::new();
        }
        if access.direct == DirectIo::Never || !storage.may_go_direct() {
            if !storage.is_cached(spans[spans.len() / 2].staged.offset) {
                spans
                    .iter()
                    .for_each(|span| storage.prefetch(span.staged.offset, span.staged.size));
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
                Some(piece) => is_whole.then_some((piece, Arrived::InPlace)),
                None => (is_whole || access.direct == DirectIo::Overread)
                    .then(|| (file_io::pages_around(span.staged), Arrived::Staged)),
            }
        };
        let queued: Vec<_> = spans.iter().map(pages_of).collect();
        let pages: Vec<Piece> = queued.iter().flatten().map(|(pages, _)| *pages).collect();
        // SAFETY: the promise made to `run`; the buffer holds the pages around a direct span.
        let counts = unsafe { storage.read_all_direct(&pages) };
        self.transfer.flow().direct_bytes.add(counts.iter().sum());
        let mut counts = counts.into_iter();
        let arrival = |(span, queued): (&IoSpan, Option<(Piece, Arrived)>)| {
            let needed = page_offset(span.staged.offset) + span.staged.size;
            let filled = queued.filter(|_| counts.next().is_some_and(|count| count >= needed));
            filled.map_or(Arrived::No, |(_, place)| place)
        };
        spans.iter().zip(queued).map(arrival).collect()
    }

    unsafe fn move_span(&mut self, access: FileAccess, span: &IoSpan, arrived: Arrived) {
        let segments = &self.pack.segments[span.segments.clone()];
        let fails_as_one = matches!(arrived, Arrived::Answered(Err(_)))
            || segments.iter().all(|segment| segment.item == segments[0].item);
        // A write must not store what never came from the device, nor append after a failure.
        let is_wanted = self.transfer.direction == Direction::Read
            || segments.iter().zip(&self.pack.good[span.segments.clone()]).all(
                |(segment, &good)| {
                    good == segment.bytes() && segment.position < self.items.limit(segment.item)
                },
            );
        if is_wanted {
            // SAFETY: the promise made to `run`.
            match unsafe { self.attempt(access, span, arrived) } {
                Ok(()) => return,
                Err(short) if fails_as_one || short.error.is_none() => {
                    return self.stop(span, &short);
                }
                // Each item is to fail only for a reason of its own.
                Err(_) => {}
            }
        } else if span.segments.len() == 1 {
            return self.pack.good[span.segments.start] = 0;
        }
        for index in span.segments.clone() {
            let segment = &self.pack.segments[index];
            let is_mirrored = segment.rows == 1 && segment.context.is_none();
            let (segments, staged) = (index..index + 1, span.place(segment));
            // SAFETY: the promise made to `run`.
            unsafe {
                self.move_span(
                    access,
                    &IoSpan { segments, staged, is_mirrored, is_direct: false },
                    Arrived::No,
                )
            };
        }
    }

    /// The span in the application's memory, if the I/O call can use that.
    fn in_place(&self, access: FileAccess, span: &IoSpan) -> Option<Piece> {
        let piece = span.staged.at(self.pack.segments[span.segments.start].piece.address);
        let needs_staging = self.transfer.conversion.is_some()
            || (span.is_direct && file_io::needs_staging(access, piece));
        (span.is_mirrored && !needs_staging).then_some(piece)
    }

    unsafe fn attempt(
        &mut self,
        access: FileAccess,
        span: &IoSpan,
        arrived: Arrived,
    ) -> MoveResult {
        let access =
            if span.is_direct { access } else { FileAccess { direct: DirectIo::Never, ..access } };
        // SAFETY: the promise made to `run`.
        unsafe {
            match (arrived, self.in_place(access, span)) {
                (Arrived::InPlace, _) => return Ok(()),
                (Arrived::Staged, _) => return self.copy_host_segments(span, span.staged.size),
                (Arrived::Answered(filled), Some(_)) => return filled,
                (Arrived::Answered(filled), None) => {
                    self.copy_host_segments(span, ShortTransfer::count_of(&filled, span.staged))?;
                    return filled;
                }
                (Arrived::No, Some(piece)) => return file_io::move_in_place(access, piece),
                (Arrived::No, None) => {}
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
        // SAFETY: the promise made to `run`.
        let fill = |part| unsafe { file_io::fill_buffer(access, part) };
        let Some(halfway) = self.halfway.take() else { return fill(staged) };
        fill(staged.first(half))?;
        halfway();
        fill(staged.after(half)).map_err(|short| short.after(half))
    }

    /// Copies what lies in the span's first `length` bytes.
    unsafe fn copy_host_segments(&self, span: &IoSpan, length: usize) -> MoveResult {
        let on_host = self.pack.segments[span.segments.clone()]
            .iter()
            .filter(|segment| segment.context.is_none());
        let parts = on_host.flat_map(|segment| segment.leading(span.bytes_within(segment, length)));
        let mut parts = parts.map(|part| (part, span.place(&part)));
        // SAFETY: the promise made to `run`.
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
            let good = span.bytes_within(segment, short.count);
            if good < segment.bytes() {
                self.pack.good[index] = good;
                self.items.stop_at(
                    segment.item,
                    segment.position + good as u64,
                    short.error.clone(),
                );
            }
        }
    }

    fn fail(&mut self, segments: Range<usize>, error: &Error) {
        segments.for_each(|index| self.pack.fail(index, self.items, error));
    }
}
