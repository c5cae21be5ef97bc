//! Arrays and groups, and a model of what a selection means.

use std::ptr::{null, null_mut};

use super::*;

/// The path of a Zarr store and of an HDF5 file, for tests that cover both formats.
pub const STORES: [&str; 2] = ["store.zarr", "store.h5"];

/// Returns the bytes in one element of a `KVIKIO_TYPE_` type.
pub fn size_of_type(element: i32) -> usize {
    [1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16][element as usize - 1]
}

/// Returns a copy of `values` that is never freed, or NULL if there are no values.
pub fn leak_slice<T: Copy>(values: &[T]) -> *const T {
    if values.is_empty() { null() } else { values.to_vec().leak().as_ptr() }
}

/// Returns the spec of an uncompressed array. With no `chunks`, the library chooses the layout.
pub fn spec(element_type: i32, shape: &[u64], chunks: &[u64]) -> kvikio_array_spec {
    kvikio_array_spec {
        element_type,
        rank: shape.len(),
        shape: leak_slice(shape),
        chunk_shape: leak_slice(chunks),
        ..sized()
    }
}

/// Returns the selection of `count` elements from `start`, in each dimension.
pub fn block(start: &[u64], count: &[u64]) -> kvikio_selection {
    kvikio_selection {
        rank: start.len(),
        start: leak_slice(start),
        count: leak_slice(count),
        ..sized()
    }
}

/// Returns the selection of a whole array, for a buffer that has this element type.
pub fn as_type(element_type: i32, flags: u64) -> kvikio_selection {
    kvikio_selection { element_type, flags, ..sized() }
}

impl Array {
    /// Calls `kvikio_array_open` with the default options.
    pub fn open(path: &str, name: &str, mode: &str) -> Result<Self> {
        out_value(null_mut(), |out| unsafe {
            kvikio_array_open(leak_str(path), leak_str(name), leak_str(mode), null(), out)
        })
        .map(Self)
    }

    /// Calls `kvikio_array_create` with the default options.
    pub fn create(path: &str, name: &str, spec: &kvikio_array_spec) -> Result<Self> {
        out_value(null_mut(), |out| unsafe {
            kvikio_array_create(leak_str(path), leak_str(name), spec, null(), out)
        })
        .map(Self)
    }

    /// Creates an array, writes `bytes` to all of it, and returns it open.
    pub fn with_bytes(path: &str, name: &str, spec: &kvikio_array_spec, bytes: &[u8]) -> Self {
        let array = Self::create(path, name, spec).unwrap();
        array.write(Buffer::with_bytes(Memory::Pageable, bytes), null()).unwrap();
        array
    }

    /// Calls `kvikio_array_close`.
    pub fn close(self) -> Result<()> {
        checked(unsafe { kvikio_array_close(self.0) })
    }

    /// Calls `kvikio_array_sync`.
    pub fn sync(self) -> Result<()> {
        checked(unsafe { kvikio_array_sync(self.0) })
    }

    /// Calls `kvikio_array_start_sync`.
    pub fn start_sync(self) -> Future {
        Future(
            out_value(null_mut(), |out| unsafe { kvikio_array_start_sync(self.0, out) }).unwrap(),
        )
    }

    /// Returns the array's type, shape and layout.
    pub fn info(self) -> kvikio_array_info {
        out_value(sized(), |out| unsafe { kvikio_array_get_info(self.0, out) }).unwrap()
    }

    /// Returns the array's attributes as JSON.
    pub fn attributes(self) -> String {
        from_c_str(
            out_value(null(), |out| unsafe { kvikio_array_attributes(self.0, out) }).unwrap(),
        )
    }

    /// Reads a selection, or the whole array for NULL, and blocks until that is done.
    pub fn read(self, into: Buffer, selection: *const kvikio_selection) -> Result<()> {
        checked(unsafe { kvikio_array_read(self.0, into.address as _, into.size, selection) })
    }

    /// Writes a selection, or the whole array for NULL, and blocks until that is done.
    pub fn write(self, from: Buffer, selection: *const kvikio_selection) -> Result<()> {
        checked(unsafe { kvikio_array_write(self.0, from.address as _, from.size, selection) })
    }

    /// Starts a read or a write of a selection.
    pub fn start(
        self,
        direction: Direction,
        buffer: Buffer,
        selection: *const kvikio_selection,
        options: *const kvikio_io_options,
    ) -> Result<Future> {
        let Buffer { address, size, .. } = buffer;
        out_value(null_mut(), |out| unsafe {
            match direction {
                Read => kvikio_array_pread(self.0, address as _, size, selection, options, out),
                Write => kvikio_array_pwrite(self.0, address as _, size, selection, options, out),
            }
        })
        .map(Future)
    }

    /// Reads the whole array, and returns its bytes.
    pub fn contents(self) -> Result<Vec<u8>> {
        let info = self.info();
        let buffer = Buffer::pageable(
            info.shape[..info.rank].iter().product::<u64>() as usize * info.element_size,
        );
        self.read(buffer, null()).map(|()| buffer.bytes())
    }
}

/// Creates an array, writes `bytes` to all of it, and closes it.
pub fn store_array(path: &str, name: &str, spec: &kvikio_array_spec, bytes: &[u8]) {
    Array::with_bytes(path, name, spec, bytes).close().unwrap();
}

/// Starts one request for many selections.
pub fn read_many(items: &[(Array, Buffer, &kvikio_selection)]) -> Result<Future> {
    let item = |&(array, buffer, selection): &(Array, Buffer, &_)| kvikio_array_item {
        array: array.0,
        buffer: buffer.address as _,
        size: buffer.size,
        selection,
    };
    let items = Vec::from_iter(items.iter().map(item));
    out_value(null_mut(), |out| unsafe {
        kvikio_array_pread_many(items.as_ptr(), items.len(), null(), out)
    })
    .map(Future)
}

impl Context {
    /// Opens an array in this context.
    pub fn open_array(self, path: &str, name: &str, mode: &str) -> Result<Array> {
        let [path, name, mode] = [path, name, mode].map(c_string);
        let options = self.file_options();
        out_value(null_mut(), |out| unsafe {
            kvikio_array_open(path.as_ptr(), name.as_ptr(), mode.as_ptr(), &options, out)
        })
        .map(Array)
    }
}

/// Creates a virtual dataset. Each tile is a file with an array named "tile", and that array's
/// start.
pub fn join_tiles(
    path: &str,
    name: &str,
    spec: &kvikio_array_spec,
    tiles: &[(&str, &[u64])],
) -> Result<()> {
    let tile = |&(path, start): &(&str, &[u64])| kvikio_tile {
        path: leak_str(path),
        name: leak_str("tile"),
        start: leak_slice(start),
    };
    let tiles: Vec<_> = tiles.iter().map(tile).collect();
    checked(unsafe {
        kvikio_array_join(leak_str(path), leak_str(name), spec, tiles.as_ptr(), tiles.len(), null())
    })
}

/// Returns a group's attributes and the names of its members. A subgroup's name ends in a slash.
pub fn list_group(path: &str, name: &str) -> Result<(String, Vec<String>)> {
    unsafe {
        let group = out_value(null_mut(), |out| {
            kvikio_group_list(leak_str(path), leak_str(name), null(), out)
        })?;
        let member = |index| {
            let (mut name, mut kind) = (null(), 0);
            checked(kvikio_group_member(group, index, &mut name, &mut kind)).unwrap();
            from_c_str(name) + if kind == KVIKIO_MEMBER_GROUP { "/" } else { "" }
        };
        let members =
            (0..out_value(0, |out| kvikio_group_member_count(group, out))?).map(member).collect();
        let attributes = from_c_str(out_value(null(), |out| kvikio_group_attributes(group, out))?);
        kvikio_group_free(group);
        Ok((attributes, members))
    }
}

/// A selection with any steps, in a buffer with any order of dimensions, gaps and reversals.
pub struct RandomSelection {
    /// The selection, as the library takes it.
    pub selection: kvikio_selection,
    /// The index in the buffer of the selection's first element.
    origin: usize,
    /// The number of elements that the buffer must have.
    pub buffer_length: usize,
    /// Each element's index in the array, and in the buffer.
    pub pairs: Vec<(usize, usize)>,
}

impl RandomSelection {
    /// Chooses a selection of at least one element in an array of this shape.
    pub fn random(random: &mut fastrand::Rng, shape: &[u64], element_size: usize) -> Self {
        let (mut start, mut count, mut step) = (Vec::new(), Vec::new(), Vec::new());
        for &length in shape {
            let (spacing, is_long) = ([1, 1, 1, 2, 3, 7][random.usize(..6)], random.bool());
            let low = if is_long { 0 } else { random.u64(..length) };
            let most = (length - low).div_ceil(spacing);
            let taken = if is_long { most } else { random.u64(1..=most) };
            let is_reversed = random.u8(..5) == 0;
            start.push(if is_reversed { low + (taken - 1) * spacing } else { low });
            step.push(if is_reversed { -(spacing as i64) } else { spacing as i64 });
            count.push(taken);
        }
        let (mut order, is_plain) = (Vec::from_iter((0..shape.len()).rev()), random.bool());
        if !is_plain {
            random.shuffle(&mut order);
        }
        let (mut strides, mut buffer_length, mut origin) = (vec![0; shape.len()], 1, 0);
        for at in order {
            let stride = buffer_length + if is_plain { 0 } else { random.usize(..2) };
            let last = count[at] as usize - 1;
            let is_reversed = !is_plain && random.bool();
            strides[at] = if is_reversed { -(stride as i64) } else { stride as i64 };
            origin += if is_reversed { last * stride } else { 0 };
            buffer_length += last * stride;
        }
        let mut pairs = vec![(0, origin)];
        for at in 0..shape.len() {
            let next = |&(in_array, in_buffer): &(usize, usize), index: i64| {
                let in_array =
                    (in_array as u64 * shape[at] + start[at]).wrapping_add_signed(index * step[at]);
                (in_array as usize, in_buffer.wrapping_add_signed((index * strides[at]) as isize))
            };
            pairs = pairs
                .iter()
                .flat_map(|pair| (0..count[at] as i64).map(move |index| next(pair, index)))
                .collect();
        }
        let strides: Vec<_> = strides.iter().map(|stride| stride * element_size as i64).collect();
        let selection = kvikio_selection {
            step: leak_slice(&step),
            memory_stride: leak_slice(&strides),
            ..block(&start, &count)
        };
        Self { selection, origin, buffer_length, pairs }
    }

    /// Returns `buffer` with its address moved to the first element, as the library expects it.
    pub fn at_origin(&self, buffer: Buffer, element_size: usize) -> Buffer {
        Buffer { address: buffer.address + self.origin * element_size, ..buffer }
    }

    /// Does the transfer on byte vectors, as a model. `size` is the bytes in one element.
    pub fn apply(&self, direction: Direction, array: &mut [u8], buffer: &mut [u8], size: usize) {
        for &(in_array, in_buffer) in &self.pairs {
            let in_array = &mut array[in_array * size..][..size];
            let in_buffer = &mut buffer[in_buffer * size..][..size];
            if direction == Read {
                in_buffer.copy_from_slice(in_array)
            } else {
                in_array.copy_from_slice(in_buffer)
            }
        }
    }
}

/// Replaces the first `old` in a Zarr array's metadata, after removing all white space from it.
#[track_caller]
pub fn edit_metadata(folder: &str, old: &str, new: &str) {
    let path = format!("{folder}/zarr.json");
    let text: String = std::fs::read_to_string(&path).unwrap().split_whitespace().collect();
    assert!(text.contains(old), "{text}");
    std::fs::write(path, text.replacen(old, new, 1)).unwrap();
}

/// Rewrites a file with the changes that `edit` makes to its bytes.
pub fn edit_file(path: &str, edit: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = std::fs::read(path).unwrap();
    edit(&mut bytes);
    std::fs::write(path, bytes).unwrap();
}
