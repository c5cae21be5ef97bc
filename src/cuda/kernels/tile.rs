//! What tiles.cu is told to move.

/// Rows of one size, which lie `pitch` apart in a bounce buffer and `stride` apart on the device.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub struct Tile {
    pub address: usize,
    pub stride: isize,
    /// As the device sees the bounce buffer.
    pub staged: usize,
    pub size: u16,
    pub pitch: u16,
    pub rows: u16,
}

const _: () = assert!(size_of::<Tile>() == 32);

impl Tile {
    /// One warp moves a tile. Smaller ones leave it waiting for their descriptions.
    pub const LARGEST: usize = 8 << 10;
}

/// What happens to each number on its way to memory. The types are numbered as elements are.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C, align(16))]
pub struct Conversion {
    pub scale: f64,
    pub offset: f64,
    /// The numbers that become NaN: integers of 64 bits, or else the bits of doubles.
    pub masks: [u64; 8],
    pub from: u8,
    pub to: u8,
    pub from_size: u8,
    pub to_size: u8,
    pub mask_count: u8,
    pub swaps: bool,
    /// Whether the masks, the scale and the offset apply, and whether in single precision.
    pub unpacks: bool,
    pub in_single: bool,
    /// Whether a number that does not fit is a failure. The kernel then sets `has_overflowed`.
    pub checks: bool,
    pub has_overflowed: bool,
}

const _: () = assert!(size_of::<Conversion>() == 96);

/// At least one tile, in pinned memory.
#[derive(Clone, Copy)]
pub struct TileTable {
    /// As the device sees it.
    pub address: usize,
    pub count: usize,
    pub to_device: bool,
    /// If so, a [`Conversion`] lies just before it.
    pub converts: bool,
}

impl TileTable {
    /// A command to serve.cu has 14 bits for the count.
    pub const MOST_TILES: usize = (1 << 14) - 1;

    /// Bits that its address leaves free.
    pub fn mode(&self) -> usize {
        usize::from(self.to_device) | usize::from(self.converts) << 2
    }
}
