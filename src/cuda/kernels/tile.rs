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

/// At least one tile, in pinned memory.
#[derive(Clone, Copy)]
pub struct Table {
    /// As the device sees it.
    pub address: usize,
    pub count: usize,
    pub to_device: bool,
}

impl Table {
    /// A command to serve.cu has 14 bits for the count.
    pub const MOST_TILES: usize = (1 << 14) - 1;
}
