//! Converting numbers on their way to memory. convert.cu gives the same results on the device.

use half::{bf16, f16};

use crate::element::Element;
use crate::element::Element::*;
use crate::error::{Cause, Error, Result};
use crate::float8::Float8;

pub(crate) use crate::cuda::Conversion;

/// Numbers at equal distances in host memory.
#[derive(Clone, Copy)]
pub(crate) struct StridedPointer {
    pub address: usize,
    pub stride: isize,
}

impl StridedPointer {
    /// Returns a pointer to the number with this index.
    pub fn at(self, index: usize) -> Self {
        Self { address: self.address.wrapping_add_signed(index as isize * self.stride), ..self }
    }
}

/// Each step runs over so many numbers at once, in a loop that has no choice left to make.
const BLOCK: usize = 256;

impl Conversion {
    /// Returns a plain conversion between two types that are not complex.
    pub fn new(from: Element, to: Element, swaps: bool) -> Self {
        Self {
            scale: 1.0,
            // Adding -0.0 changes no number, where 0.0 would change -0.0.
            offset: -0.0,
            masks: [0; 8],
            from: from as u8,
            to: to as u8,
            from_size: from.size() as u8,
            to_size: to.size() as u8,
            mask_count: 0,
            swaps,
            unpacks: false,
            in_single: false,
            checks: false,
            has_overflowed: false,
            float8: [0; 3],
        }
    }

    /// Returns a plain conversion from an 8-bit float.
    pub fn from_float8(from: Float8, to: Element) -> Self {
        let float8 = [from.fraction_bits, from.bias, from.specials as u8];
        Self { from: from.number, float8, ..Self::new(UInt8, to, false) }
    }

    /// Returns a value that only equal conversions share.
    pub fn key(&self) -> impl std::hash::Hash + Eq + use<> {
        let Self { from, to, mask_count, swaps, unpacks, in_single, checks, .. } = *self;
        (
            [self.scale, self.offset].map(f64::to_bits),
            self.masks,
            [from, to, mask_count],
            [swaps, unpacks, in_single, checks],
        )
    }

    /// Returns whether any byte may change.
    pub fn has_effect(&self) -> bool {
        self.swaps || self.unpacks || self.from != self.to
    }

    /// Scales an address or a stride to what it would be if the numbers kept their stored size.
    /// Segments hold such scaled values, since they take memory to advance as the file does.
    pub fn scaled(&self, real: isize) -> isize {
        real / self.to_size as isize * self.from_size as isize
    }

    /// Turns a scaled address, stride or size back into the one in memory.
    pub fn unscaled(&self, scaled: isize) -> isize {
        scaled / self.from_size as isize * self.to_size as isize
    }

    /// Converts `count` runs of `size` stored bytes each. Stops at a number that does not fit, with
    /// an error that has the number's address in `to`.
    ///
    /// # Safety
    /// Both pointers have `count` runs, which nothing else uses during this call.
    pub unsafe fn apply_to_runs(
        &self,
        from: StridedPointer,
        to: StridedPointer,
        count: usize,
        size: usize,
    ) -> Result<()> {
        let along = |run: StridedPointer, size: u8| StridedPointer { stride: size.into(), ..run };
        // SAFETY: the caller keeps the memory valid.
        unsafe {
            match size / usize::from(self.from_size) {
                1 => self.apply(from, to, count),
                numbers => (0..count).try_for_each(|run| {
                    let (from, to) = (from.at(run), to.at(run));
                    self.apply(along(from, self.from_size), along(to, self.to_size), numbers)
                }),
            }
        }
    }

    unsafe fn apply(&self, from: StridedPointer, to: StridedPointer, count: usize) -> Result<()> {
        let mut block = std::mem::MaybeUninit::<[u64; BLOCK]>::uninit();
        for first in (0..count).step_by(BLOCK) {
            let (from, to, count) = (from.at(first), to.at(first), BLOCK.min(count - first));
            // SAFETY: both pointers have `count` numbers, and the block is zeroed before its use.
            unsafe {
                block.as_mut_ptr().cast::<u64>().write_bytes(0, count);
                let block = std::slice::from_raw_parts_mut(block.as_mut_ptr().cast(), count);
                by_size!(self.from_size, load(from, block, self.swaps));
                self.convert(block).map_err(|(index, error)| {
                    error.with_cause(Cause::Overflow(to.at(index).address))
                })?;
                by_size!(self.to_size, store(to, block));
            }
        }
        Ok(())
    }

    /// Converts a block in place. Fails with the index of the first number that does not fit.
    fn convert(&self, block: &mut [u64]) -> Result<(), (usize, Error)> {
        let to = Element::from_number(self.to.into()).expect("it was made from one");
        let from = Element::from_number(self.from.into()).unwrap_or_else(|| {
            let from = Float8::from_number(self.from.into()).expect("it was made from one");
            each(block, |bits| from.value_of(bits as u8).to_bits());
            Float64
        });
        if from == to && !self.unpacks {
            return Ok(());
        }
        let overflow = |index, number: String| {
            let error = Error::invalid(format!("{number} does not fit in {to}"));
            Err((index, error.with_remedy("read it as a wider type, or ask for saturation")))
        };
        widen(from, block);
        if !from.is_float() && !self.unpacks {
            let is_signed = from.is_signed();
            let unfit = self.checks.then(|| first_unfit_integer(to, is_signed, block)).flatten();
            if let Some(index) = unfit {
                let bits = block[index];
                let number = if is_signed { (bits as i64).to_string() } else { bits.to_string() };
                return overflow(index, number);
            }
            from_integers(to, is_signed, block);
            return Ok(());
        }
        match self.masks[..self.mask_count.into()] {
            [] => to_masked_reals(from, [], block),
            [mask] => to_masked_reals(from, [mask], block),
            [one, other] => to_masked_reals(from, [one, other], block),
            ref masks => {
                to_masked_reals::<8>(from, std::array::from_fn(|at| masks[at % masks.len()]), block)
            }
        }
        let Self { scale, offset, .. } = *self;
        if self.in_single {
            each_real(block, |it| f64::from(it as f32 * scale as f32 + offset as f32).to_bits());
        } else if self.unpacks {
            each_real(block, |it| (it * scale + offset).to_bits());
        }
        if let Some(index) = self.checks.then(|| first_unfit_real(to, block)).flatten() {
            return overflow(index, format!("{:?}", f64::from_bits(block[index])));
        }
        from_reals(to, block);
        Ok(())
    }
}

macro_rules! by_size {
    ($size:expr, $function:ident($($argument:expr),*)) => {
        match $size {
            1 => $function::<1>($($argument),*),
            2 => $function::<2>($($argument),*),
            4 => $function::<4>($($argument),*),
            _ => $function::<8>($($argument),*),
        }
    };
}
use by_size;

unsafe fn load<const N: usize>(from: StridedPointer, block: &mut [u64], swaps: bool) {
    for (index, bits) in block.iter_mut().enumerate() {
        let mut bytes = [0; 8];
        // SAFETY: `apply`'s caller has a number there for each one in the block.
        bytes[..N].copy_from_slice(unsafe { &*(from.at(index).address as *const [u8; N]) });
        *bits = u64::from_le_bytes(bytes);
    }
    if swaps {
        each(block, |bits| bits.swap_bytes() >> (64 - 8 * N));
    }
}

unsafe fn store<const N: usize>(to: StridedPointer, block: &[u64]) {
    for (index, bits) in block.iter().enumerate() {
        // SAFETY: `apply`'s caller has a number there for each one in the block.
        unsafe { (to.at(index).address as *mut u8).copy_from(bits.to_le_bytes().as_ptr(), N) };
    }
}

fn each(block: &mut [u64], change: impl Fn(u64) -> u64) {
    block.iter_mut().for_each(|bits| *bits = change(*bits));
}

fn each_real(block: &mut [u64], change: impl Fn(f64) -> u64) {
    each(block, |bits| change(f64::from_bits(bits)));
}

/// Widens numbers to 64-bit integers, or to doubles.
fn widen(from: Element, block: &mut [u64]) {
    let unused = 64 - 8 * from.size();
    match from {
        Bool => each(block, |bits| (bits != 0).into()),
        Int8 | Int16 | Int32 => each(block, |bits| ((bits << unused) as i64 >> unused) as u64),
        Float16 => each(block, |bits| f16::from_bits(bits as u16).to_f64().to_bits()),
        BFloat16 => each(block, |bits| bf16::from_bits(bits as u16).to_f64().to_bits()),
        Float32 => each(block, |bits| f64::from(f32::from_bits(bits as u32)).to_bits()),
        _ => {}
    }
}

/// Turns widened numbers into doubles, and those that equal a mask into NaN.
fn to_masked_reals<const N: usize>(from: Element, masks: [u64; N], block: &mut [u64]) {
    let or_nan = |is_masked, value: f64| if is_masked { f64::NAN } else { value }.to_bits();
    let is_masked = |bits| masks.iter().fold(false, |any, &mask| any | (mask == bits));
    let is_masked_real =
        |value| masks.iter().fold(false, |any, &mask| any | (f64::from_bits(mask) == value));
    match from {
        _ if from.is_float() => each_real(block, |it| or_nan(is_masked_real(it), it)),
        UInt64 => each(block, |bits| or_nan(is_masked(bits), bits as f64)),
        _ => each(block, |bits| or_nan(is_masked(bits), bits as i64 as f64)),
    }
}

/// Finds a number that does not fit. The first pass has no branch, so the compiler vectorises it.
fn first_unfit(block: &[u64], fits: impl Fn(u64) -> bool) -> Option<usize> {
    let all_fit = block.iter().fold(true, |all, &bits| all & fits(bits));
    if all_fit { None } else { block.iter().position(|&bits| !fits(bits)) }
}

/// Returns the least and the largest number of an integer type.
fn limits_of(to: Element) -> (i64, u64) {
    let largest = u64::MAX >> (64 - 8 * to.size().min(8) + usize::from(to.is_signed()));
    (if to.is_signed() { !largest as i64 } else { 0 }, largest)
}

fn first_unfit_integer(to: Element, is_signed: bool, block: &[u64]) -> Option<usize> {
    let (least, largest) = match to {
        Float16 => (-65519, 65519),
        _ if to == Bool || to.is_float() => return None,
        _ => limits_of(to),
    };
    match is_signed {
        true => first_unfit(block, |bits| {
            (least..=largest.min(i64::MAX as u64) as i64).contains(&(bits as i64))
        }),
        false => first_unfit(block, |bits| bits <= largest),
    }
}

fn first_unfit_real(to: Element, block: &[u64]) -> Option<usize> {
    let rounds_to_infinity = match to {
        Bool | Float64 => return None,
        Float16 => 65520.0,
        BFloat16 => f32::from_bits(0x7f7f_8000),
        Float32 => f32::INFINITY,
        _ => {
            // The fraction is cut off. No double lies between the least int64 and that minus 1.
            let (least, largest) = limits_of(to);
            let (below, above) =
                ((least as f64 - 1.0).min((least as f64).next_down()), largest as f64 + 1.0);
            return first_unfit(block, |bits| {
                (f64::from_bits(bits) > below) & (f64::from_bits(bits) < above)
            });
        }
    };
    let fits = |value: f64| ((value as f32).abs() < rounds_to_infinity) | !value.is_finite();
    first_unfit(block, |bits| fits(f64::from_bits(bits)))
}

fn from_singles(to: Element, block: &mut [u64], single: impl Fn(u64) -> f32) {
    match to {
        Float16 => each(block, |bits| f16::from_f32(single(bits)).to_bits().into()),
        BFloat16 => each(block, |bits| bf16::from_f32(single(bits)).to_bits().into()),
        _ => each(block, |bits| single(bits).to_bits().into()),
    }
}

fn from_integers(to: Element, is_signed: bool, block: &mut [u64]) {
    let (least, largest) = limits_of(to);
    match (to, is_signed) {
        (Bool, _) => each(block, |bits| (bits != 0).into()),
        (Float64, true) => each(block, |bits| (bits as i64 as f64).to_bits()),
        (Float64, false) => each(block, |bits| (bits as f64).to_bits()),
        (_, true) if to.is_float() => from_singles(to, block, |bits| bits as i64 as f32),
        (_, false) if to.is_float() => from_singles(to, block, |bits| bits as f32),
        (_, true) => each(block, |bits| match bits as i64 {
            negative @ ..0 => negative.max(least) as u64,
            _ => bits.min(largest),
        }),
        (_, false) => each(block, |bits| bits.min(largest)),
    }
}

fn from_reals(to: Element, block: &mut [u64]) {
    match to {
        Float64 => {}
        Bool => each_real(block, |value| (value != 0.0).into()),
        UInt64 => each_real(block, |value| value as u64),
        _ if to.is_float() => from_singles(to, block, |bits| f64::from_bits(bits) as f32),
        _ => {
            each_real(block, |value| value as i64 as u64);
            from_integers(to, true, block);
        }
    }
}
