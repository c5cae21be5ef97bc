//! The storage side of a pack: reading or writing its spans, and noting where each strip stopped.

use std::ops::Range;

use super::host::{self, lead};
use super::pack::{Pack, Span};
use super::{Access, Direct, Items, Moved, Short, Transfer, rows};
use crate::error::{Error, Result};
use crate::process::page_size;
use crate::storage::{Direction, Piece};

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
    Answered(Moved),
}

pub struct Exchange<'a> {
    pub transfer: &'a Transfer,
    pub items: &'a dyn Items,
    pub pack: &'a mut Pack,
    /// Called once half of a bare pack is read.
    pub halfway: Option<&'a mut dyn FnMut()>,
}

impl Exchange<'_> {
    /// # Safety
    /// The pack's buffer, and its strips' host memory, are lent to this call.
    pub unsafe fn run(mut self) {
        let spans = std::mem::take(&mut self.pack.spans);
        let mut rest = &spans[..];
        while let Some(first) = rest.first() {
            let source_of = |span: &Span| self.pack.strips[span.strips.start].source;
            let source = source_of(first);
            let run;
            (run, rest) =
                rest.split_at(rest.iter().take_while(|span| source_of(span) == source).count());
            let strips = first.strips.start..run[run.len() - 1].strips.end;
            match self.items.storage(source) {
                // SAFETY: the caller's promise.
                Ok(storage) => unsafe { self.move_spans(self.transfer.on(&**storage), run) },
                Err(error) => self.fail(strips.clone(), &error),
            }
            self.items.leave_storage(&self.pack.strips[strips]);
        }
        self.pack.spans = spans;
    }

    unsafe fn move_spans(&mut self, access: Access, spans: &[Span]) {
        // SAFETY: the promise made to `run`.
        unsafe {
            if self.pack.is_stored {
                return;
            }
            let mut arrived = self.queue_reads(access, spans).into_iter();
            let is_crowded = self.transfer.is_long && spans.len() >= FEWEST_TO_CONTEND;
            let storage = is_crowded.then(|| access.storage.for_this_thread()).flatten();
            let access = Access { storage: storage.unwrap_or(access.storage), ..access };
            for span in spans {
                self.move_span(access, span, arrived.next().unwrap_or(Arrived::No));
            }
        }
    }

    /// Gives the disk all the reads at once. That may fill the spans too.
    unsafe fn queue_reads(&self, access: Access, spans: &[Span]) -> Vec<Arrived> {
        let storage = access.storage;
        if let Some(terms) =
            self.transfer.terms.as_ref().filter(|_| self.transfer.direction == Direction::Read)
        {
            let pieces: Vec<_> = spans
                .iter()
                .map(|span| self.in_place(access, span).unwrap_or(span.staged))
                .collect();
            let answer = |(count, piece): (Result<usize>, &Piece)| match count? {
                count if count < piece.size => Err(Short { count, error: None }),
                _ => Ok(()),
            };
            // SAFETY: the promise made to `run`.
            let counts = unsafe { storage.read_each(&pieces, terms) };
            return counts.into_iter().zip(&pieces).map(answer).map(Arrived::Answered).collect();
        }
        if self.transfer.direction == Direction::Write || spans.len() < FEWEST_TO_QUEUE {
            return Vec::new();
        }
        if access.direct == Direct::Never || !storage.may_go_direct() {
            if !storage.is_cached(spans[spans.len() / 2].staged.offset) {
                spans
                    .iter()
                    .for_each(|span| storage.expect_read(span.staged.offset, span.staged.size));
            }
            return Vec::new();
        }
        // A direct read would overwrite the application's memory past the end of the file.
        let size = storage.size().unwrap_or(0);
        let pages_of = |span: &Span| {
            let is_whole =
                lead(span.staged.offset) == 0 && span.staged.size.is_multiple_of(page_size());
            match self.in_place(access, span) {
                _ if !span.is_direct || span.staged.size == 0 || span.staged.end() > size => None,
                Some(piece) => is_whole.then_some((piece, Arrived::InPlace)),
                None => (is_whole || access.direct == Direct::Overread)
                    .then(|| (host::pages_around(span.staged), Arrived::Staged)),
            }
        };
        let queued: Vec<_> = spans.iter().map(pages_of).collect();
        let pages: Vec<Piece> = queued.iter().flatten().map(|(pages, _)| *pages).collect();
        // SAFETY: the promise made to `run`; the buffer holds the pages around a direct span.
        let counts = unsafe { storage.read_all_direct(&pages) };
        self.transfer.flow().direct_bytes.add(counts.iter().sum());
        let mut counts = counts.into_iter();
        let arrival = |(span, queued): (&Span, Option<(Piece, Arrived)>)| {
            let needed = lead(span.staged.offset) + span.staged.size;
            let filled = queued.filter(|_| counts.next().is_some_and(|count| count >= needed));
            filled.map_or(Arrived::No, |(_, place)| place)
        };
        spans.iter().zip(queued).map(arrival).collect()
    }

    unsafe fn move_span(&mut self, access: Access, span: &Span, arrived: Arrived) {
        let strips = &self.pack.strips[span.strips.clone()];
        let fails_as_one = matches!(arrived, Arrived::Answered(Err(_)))
            || strips.iter().all(|strip| strip.item == strips[0].item);
        // A write must not store what never came from the device, nor append after a failure.
        let is_wanted = self.transfer.direction == Direction::Read
            || strips.iter().zip(&self.pack.good[span.strips.clone()]).all(|(strip, &good)| {
                good == strip.bytes() && strip.position < self.items.limit(strip.item)
            });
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
        } else if span.strips.len() == 1 {
            return self.pack.good[span.strips.start] = 0;
        }
        for index in span.strips.clone() {
            let strip = &self.pack.strips[index];
            let is_mirrored = strip.rows == 1 && strip.context.is_none();
            let (strips, staged) = (index..index + 1, span.place(strip));
            // SAFETY: the promise made to `run`.
            unsafe {
                self.move_span(
                    access,
                    &Span { strips, staged, is_mirrored, is_direct: false },
                    Arrived::No,
                )
            };
        }
    }

    /// The span in the application's memory, if the I/O call can use that.
    fn in_place(&self, access: Access, span: &Span) -> Option<Piece> {
        let piece = span.staged.at(self.pack.strips[span.strips.start].piece.address);
        let needs_staging = self.transfer.conversion.is_some()
            || (span.is_direct && host::needs_staging(access, piece));
        (span.is_mirrored && !needs_staging).then_some(piece)
    }

    unsafe fn attempt(&mut self, access: Access, span: &Span, arrived: Arrived) -> Moved {
        let access =
            if span.is_direct { access } else { Access { direct: Direct::Never, ..access } };
        // SAFETY: the promise made to `run`.
        unsafe {
            match (arrived, self.in_place(access, span)) {
                (Arrived::InPlace, _) => return Ok(()),
                (Arrived::Staged, _) => return self.copy_host_strips(span, span.staged.size),
                (Arrived::Answered(filled), Some(_)) => return filled,
                (Arrived::Answered(filled), None) => {
                    self.copy_host_strips(span, Short::count_of(&filled, span.staged))?;
                    return filled;
                }
                (Arrived::No, Some(piece)) => return host::move_in_place(access, piece),
                (Arrived::No, None) => {}
            }
            if self.transfer.direction == Direction::Write {
                self.copy_host_strips(span, span.staged.size)?;
                return host::move_in_place(access, span.staged);
            }
            let filled = self.fill(access, span.staged);
            self.copy_host_strips(span, Short::count_of(&filled, span.staged))?;
            filled
        }
    }

    unsafe fn fill(&mut self, access: Access, staged: Piece) -> Moved {
        let half = staged.size / 2;
        // SAFETY: the promise made to `run`.
        let fill = |part| unsafe { host::fill_slot(access, part) };
        let Some(halfway) = self.halfway.take() else { return fill(staged) };
        fill(staged.first(half))?;
        halfway();
        fill(staged.after(half)).map_err(|short| short.after(half))
    }

    /// Copies what lies in the span's first `length` bytes.
    unsafe fn copy_host_strips(&self, span: &Span, length: usize) -> Moved {
        let on_host =
            self.pack.strips[span.strips.clone()].iter().filter(|strip| strip.context.is_none());
        let parts = on_host.flat_map(|strip| strip.leading(span.bytes_within(strip, length)));
        let mut parts = parts.map(|part| (part, span.place(&part)));
        // SAFETY: the promise made to `run`.
        unsafe {
            match &self.transfer.conversion {
                Some(conversion) => parts.try_for_each(|part| rows::convert(conversion, part))?,
                None => rows::copy(self.transfer.direction, parts)?,
            }
        }
        Ok(())
    }

    fn stop(&mut self, span: &Span, short: &Short) {
        for index in span.strips.clone() {
            let strip = &self.pack.strips[index];
            let good = span.bytes_within(strip, short.count);
            if good < strip.bytes() {
                self.pack.good[index] = good;
                self.items.stop_at(strip.item, strip.position + good as u64, short.error.clone());
            }
        }
    }

    fn fail(&mut self, strips: Range<usize>, error: &Error) {
        strips.for_each(|index| self.pack.fail(index, self.items, error));
    }
}
