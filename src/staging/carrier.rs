//! Taking packs between bounce buffers and the device.

use std::ops::Range;
use std::sync::Arc;

use super::Transfer;
use super::convoy::Convoy;
use super::pack::Pack;
use super::pool::{Loan, SlotPool};
use crate::cuda::{CudaContext, Entered, HostToDevice, Kernels};
use crate::error::Result;

/// Only a thread that holds none of its buffers may wait for one, so waiting cannot deadlock.
pub trait Carrier {
    type Buffer;
    type Trip;

    /// Whether it may call the driver. If so, it needs no table to carry a single row.
    const CALLS_CUDA: bool;

    /// Whether a thread is waiting, for whose sake others should give their buffers back.
    fn is_contended(&self) -> bool;
    fn try_take(&self) -> Option<Self::Buffer>;
    fn take(&self) -> Result<Self::Buffer>;
    fn range(&self, buffer: &Self::Buffer) -> Range<usize>;

    /// Starts to move the pack's cargo, of which it has some. After a failure nothing is moving.
    ///
    /// # Safety
    /// The pack lies in `buffer`. Both it and the cargo's memory are lent until the trip is waited for.
    unsafe fn send(
        &self,
        transfer: &Transfer,
        buffer: &mut Self::Buffer,
        pack: &Pack,
    ) -> Result<Self::Trip>;

    fn wait(&self, buffer: &Self::Buffer, trip: Self::Trip) -> Result<()>;
}

pub struct DriverCarrier<'a>(pub &'a Arc<SlotPool>);

pub enum Trip {
    /// On the slot's stream.
    Alone(CudaContext),
    Together(Arc<Convoy>),
}

impl Carrier for DriverCarrier<'_> {
    type Buffer = Loan;
    type Trip = Trip;

    const CALLS_CUDA: bool = true;

    fn is_contended(&self) -> bool {
        self.0.is_contended()
    }

    fn try_take(&self) -> Option<Loan> {
        self.0.try_take()
    }

    fn take(&self) -> Result<Loan> {
        self.0.take()
    }

    fn range(&self, slot: &Loan) -> Range<usize> {
        slot.address()..slot.address() + slot.size()
    }

    unsafe fn send(&self, transfer: &Transfer, slot: &mut Loan, pack: &Pack) -> Result<Trip> {
        let context = pack.context.expect("it has cargo");
        let entered = context.enter()?;
        match transfer.conversion.filter(|_| transfer.may_launch) {
            Some(_) => _ = slot.attach_for_kernels(&entered).and(Kernels::of(&entered))?,
            None => slot.attach(&entered)?,
        }
        if let Some(convoys) = transfer.convoys.as_ref().filter(|_| pack.is_bare) {
            let (strip, staged) = pack.cargo().next().expect("it has cargo");
            transfer.flow().copies.add(staged.size);
            let copy =
                HostToDevice { to: strip.piece.address, from: staged.address, size: staged.size };
            // SAFETY: the caller's promise.
            return Ok(Trip::Together(unsafe { convoys.join(context, copy) }));
        }
        // SAFETY: the caller's promise.
        let queued = unsafe { queue(transfer, &entered, slot, pack) };
        queued.inspect_err(|_| drop(slot.stream().synchronize()))?;
        Ok(Trip::Alone(context))
    }

    fn wait(&self, slot: &Loan, trip: Trip) -> Result<()> {
        match trip {
            Trip::Together(convoy) => convoy.wait(),
            Trip::Alone(context) => {
                // A stream can be waited for even if its context cannot be entered.
                let _entered = context.enter();
                slot.stream().synchronize()
            }
        }
    }
}

/// Uses a kernel for several rows if it can, and else a copy for each.
unsafe fn queue(transfer: &Transfer, entered: &Entered, slot: &Loan, pack: &Pack) -> Result<()> {
    if let Some(conversion) = transfer.conversion.filter(|_| !transfer.may_launch) {
        return pack.convert_on_host(&conversion, |to, row| {
            transfer.flow().copies.add(row.len());
            // SAFETY: the promise made to `send`, and the row lasts until the copy has ended.
            unsafe { slot.stream().copy_to_device(to, row.as_ptr() as usize, row.len()) }?;
            slot.stream().synchronize()
        });
    }
    let mut rows = pack.cargo().flat_map(|(strip, staged)| {
        (0..strip.rows)
            .map(move |index| (strip.row(index).piece, staged.after(index * strip.pitch)))
    });
    let has_several = pack.cargo().enumerate().any(|(index, (strip, _))| index + strip.rows > 1);
    let launches = (has_several && transfer.may_launch) || transfer.conversion.is_some();
    // SAFETY: the promise made to `send`.
    unsafe {
        if let Some(mapped) = slot.device_address().filter(|_| launches)
            && let Ok(kernels) = Kernels::of(entered)
        {
            return kernels.move_tiles(slot.stream(), pack.write_table(transfer, mapped));
        }
        rows.try_for_each(|(row, staged)| transfer.queue_copy(slot.stream(), row, staged))
    }
}
