//! The structs that tell tiles.cu what to move.

/// Rows of one size, which lie `pitch` apart in a bounce buffer and `stride` apart on the device.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub(crate) struct Tile {
    pub address: usize,
    pub stride: isize,
    /// The first row's address in the bounce buffer, as the device sees it.
    pub staged: usize,
    pub size: u16,
    pub pitch: u16,
    pub rows: u16,
}

const _: () = assert!(size_of::<Tile>() == 32);

impl Tile {
    /// The most bytes in a tile. One warp moves a tile, and with smaller tiles the warp would spend
    /// its time loading their descriptions.
    pub const MAX_SIZE: usize = 8 << 10;
}

/// How each number is converted on its way to memory. `from` and `to` are numbered as elements are.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C, align(16))]
pub(crate) struct Conversion {
    pub scale: f64,
    pub offset: f64,
    /// The numbers that become NaN: integers of 64 bits, or else the bits of doubles.
    pub masks: [u64; 8],
    pub from: u8,
    pub to: u8,
    pub from_size: u8,
    pub to_size: u8,
    pub mask_count: u8,
    /// Whether the stored bytes are in the opposite order.
    pub swaps: bool,
    /// Whether the masks, the scale and the offset apply.
    pub unpacks: bool,
    /// Whether the scale and the offset are applied in single precision.
    pub in_single: bool,
    /// Whether a number that does not fit is a failure. The kernel then sets `has_overflowed`.
    pub checks: bool,
    pub has_overflowed: bool,
    /// For an 8-bit float: the width of its fraction, its bias, and its `Specials`.
    pub float8: [u8; 3],
}

const _: () = assert!(size_of::<Conversion>() == 96);

/// An array of at least one [`Tile`], in pinned memory.
#[derive(Clone, Copy)]
pub(crate) struct TileTable {
    /// The first tile's address, as the device sees it.
    pub address: usize,
    pub count: usize,
    pub to_device: bool,
    /// Whether the numbers are converted. A [`Conversion`] then lies just before the first tile.
    pub converts: bool,
}

impl TileTable {
    /// The most tiles in a table, since a command to serve.cu has 14 bits for the count.
    pub const MAX_TILES: usize = (1 << 14) - 1;

    /// Returns `to_device` and `converts` as bits that the aligned address leaves free.
    pub fn mode(&self) -> usize {
        usize::from(self.to_device) | usize::from(self.converts) << 2
    }
}
