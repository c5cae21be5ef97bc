//! A selection as people type it, with Python's meaning: `0:10,5,::-1`.

use kvikio::internal::{Error, Result};

/// A parsed `--select`, which is not yet tied to an array's shape.
#[derive(Clone, Debug)]
pub struct Select(Vec<Entry>);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Entry {
    Index(i64),
    /// Start, stop and step.
    Slice([Option<i64>; 3]),
    Ellipsis,
}

const ALL: Entry = Entry::Slice([None; 3]);

/// The selected indices of one dimension.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub start: u64,
    pub count: u64,
    pub step: i64,
}

fn entry_of(text: &str) -> Option<Entry> {
    let number = |text: &str| {
        if text.trim().is_empty() { Some(None) } else { text.trim().parse().ok().map(Some) }
    };
    if text.trim() == "..." {
        return Some(Entry::Ellipsis);
    }
    match text.split(':').map(number).collect::<Option<Vec<_>>>()?[..] {
        [index] => index.map(Entry::Index),
        [start, stop] => Some(Entry::Slice([start, stop, None])),
        [start, stop, step] if step != Some(0) => Some(Entry::Slice([start, stop, step])),
        _ => None,
    }
}

impl Entry {
    fn span(self, length: u64) -> Option<Span> {
        let length = i128::from(length);
        let absolute = |index: i64| i128::from(index) + if index < 0 { length } else { 0 };
        let [start, stop, step] = match self {
            Self::Slice(slice) => slice,
            Self::Ellipsis => [None; 3],
            Self::Index(index) => {
                let span = Span { start: absolute(index) as u64, count: 1, step: 1 };
                return (0..length).contains(&absolute(index)).then_some(span);
            }
        };
        let step = step.unwrap_or(1);
        let (first, end) = if step > 0 { (0, length) } else { (length - 1, -1) };
        let clip = |index| absolute(index).clamp(first.min(end), first.max(end));
        let (start, stop) = (start.map_or(first, clip), stop.map_or(end, clip));
        let count = (((stop - start) * i128::from(step.signum())).max(0) as u64)
            .div_ceil(step.unsigned_abs());
        Some(Span { start: if count == 0 { 0 } else { start as u64 }, count, step })
    }
}

impl Select {
    /// Selects the whole array.
    pub const ALL: Self = Self(Vec::new());

    /// Parses comma-separated indices and slices, with or without brackets.
    pub fn parse(text: &str) -> Result<Self, String> {
        let bracketed = text.trim().strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        let inner = bracketed.unwrap_or(text).trim();
        let entry = |text: &str| {
            entry_of(text).ok_or_else(|| {
                format!("{text:?} is neither an index nor start:stop:step, as in 0:10,5,::2")
            })
        };
        let entries: Vec<_> = inner.split_terminator(',').map(entry).collect::<Result<_, _>>()?;
        match entries.iter().filter(|&&entry| entry == Entry::Ellipsis).count() {
            0 | 1 => Ok(Self(entries)),
            _ => Err("there can be only one ...".into()),
        }
    }

    /// Returns the span of each dimension. Dimensions that are left out are selected whole.
    pub fn spans(&self, shape: &[u64]) -> Result<Vec<Span>> {
        let gap = self.0.iter().position(|&entry| entry == Entry::Ellipsis).unwrap_or(self.0.len());
        let (before, after) = (&self.0[..gap], self.0.get(gap + 1..).unwrap_or_default());
        let (given, rank) = (before.len() + after.len(), shape.len());
        let too_many = || format!("the selection has {given} dimensions, and the array {rank}");
        let whole = vec![ALL; rank.checked_sub(given).ok_or_else(|| Error::invalid(too_many()))?];
        let span = |(dimension, (entry, &length)): (usize, (&Entry, &u64))| {
            let problem =
                format!("the index in dimension {dimension} leaves its length of {length}");
            entry.span(length).ok_or_else(|| Error::invalid(problem))
        };
        [before, &whole, after].concat().iter().zip(shape).enumerate().map(span).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_is_refused_or_stays_inside_the_array() {
        let short =
            ["0", "1", "5", "-", "+", ":", ":", ":", ",", ",", " ", "...", "[", "]", "é", "."];
        let extreme = ["9223372036854775807", "-9223372036854775808", "18446744073709551616"];
        let pieces = [&short[..], &extreme].concat();
        let (shape, mut accepted) = ([7, 0, u64::MAX], 0);
        for seed in 0..50_000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let length = random.usize(..8);
            let text: String = (0..length).map(|_| *random.choice(&pieces).unwrap()).collect();
            let Ok(Ok(spans)) = Select::parse(&text).map(|it| it.spans(&shape)) else { continue };
            accepted += 1;
            assert_eq!(spans.len(), shape.len(), "{text:?}");
            for (span, length) in spans.iter().zip(shape).filter(|(span, _)| span.count > 0) {
                let last =
                    i128::from(span.start) + i128::from(span.count - 1) * i128::from(span.step);
                assert!(span.start < length && (0..length.into()).contains(&last), "{text:?}");
            }
        }
        assert!(accepted > 5000, "{accepted}");
    }
}
