//! Listing and creating groups of arrays.

use std::ffi::{CString, c_char, c_void};
use std::sync::Arc;

use super::array::{c_string, kvikio_array, node_name};
use super::array_create::{attributes_of, format_of};
use super::boundary::{self, guard};
use super::element::kind_of;
use super::file::{file_options, kvikio_file_options};
use super::status::kvikio_status;
use crate::array::{DataType, OpenGroup, Tensor, check_rank, create_group, save_tensors};
use crate::error::{Error, Result};

/// The members and attributes that a group had when listed. It holds no lock, and keeps only a
/// zip, safetensors or NetCDF classic file open.
pub struct kvikio_group {
    group: Arc<OpenGroup>,
    attributes: CString,
    members: Result<Vec<(CString, i32)>>,
}

/// The member is an array, though perhaps of a type that is not supported.
pub const KVIKIO_MEMBER_ARRAY: i32 = 1;
/// The member is a group.
pub const KVIKIO_MEMBER_GROUP: i32 = 2;

/// Lists a group's members and attributes. The arguments are as for kvikio_array_open.
///
/// Errors: storage errors, DAMAGED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_group_list(
    path_or_url: *const c_char,
    name: *const c_char,
    options: *const kvikio_file_options,
    out: *mut *mut kvikio_group,
) -> kvikio_status {
    boundary::produce_handle(out, || {
        let path = boundary::path(path_or_url, "path_or_url")?;
        let group = OpenGroup::open(path, node_name(name)?, &file_options(options)?)?;
        let kind = |is_group| if is_group { KVIKIO_MEMBER_GROUP } else { KVIKIO_MEMBER_ARRAY };
        let members = group.contents.members.as_ref().map_err(Error::clone);
        let members = members
            .map(|all| all.iter().map(|it| (c_string(&it.name), kind(it.is_group))).collect());
        let attributes = c_string(group.contents.attributes.text());
        Ok(kvikio_group { group: Arc::new(group), attributes, members })
    })
}

/// Opens an array of the group in mode r, by its name there. The array may outlast the group.
///
/// A file's header or a zip file's directory is read once for all arrays that are opened like this,
/// and they share one descriptor.
///
/// Errors: storage errors, DAMAGED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_group_open_array(
    group: *const kvikio_group,
    name: *const c_char,
    out: *mut *mut kvikio_array,
) -> kvikio_status {
    boundary::produce_handle(out, || {
        let group = boundary::required(group, "group")?.group.clone();
        group.open_member(boundary::text(name, "name")?)?.into_array().map(kvikio_array::of)
    })
}

/// Frees the group, and the texts that were obtained from it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_group_free(group: *mut kvikio_group) {
    boundary::free_handle(group)
}

unsafe fn members_of<'a>(group: *const kvikio_group) -> Result<&'a [(CString, i32)]> {
    let members = boundary::required(group, "group")?.members.as_deref();
    members.map_err(|error| error.clone().during("list a group"))
}

/// Gets the number of the group's members. A Zarr group on a web server can be listed only if its
/// metadata is consolidated.
///
/// Errors: storage errors, if the members could not be listed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_group_member_count(
    group: *const kvikio_group,
    out: *mut usize,
) -> kvikio_status {
    boundary::produce(out, || Ok(members_of(group)?.len()))
}

/// Gets the name and the kind of one member. Members are sorted by name. `kind` gets a
/// KVIKIO_MEMBER_ constant. Either output may be NULL. The text lasts as long as the group.
///
/// Errors: storage errors, if the members could not be listed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_group_member(
    group: *const kvikio_group,
    index: usize,
    name: *mut *const c_char,
    kind: *mut i32,
) -> kvikio_status {
    guard(|| {
        let members = members_of(group)?;
        let missing =
            || Error::invalid(format!("there is no member {index} among {}", members.len()));
        let member = members.get(index).ok_or_else(missing)?;
        boundary::store(name, member.0.as_ptr());
        boundary::store(kind, member.1);
        Ok(())
    })
}

/// Gets the group's attributes, like kvikio_array_attributes. The text lasts as long as the group.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_group_attributes(
    group: *const kvikio_group,
    out: *mut *const c_char,
) -> kvikio_status {
    boundary::produce(out, || Ok(boundary::required(group, "group")?.attributes.as_ptr()))
}

/// Creates a group, as kvikio_array_create creates an array, but gives no handle. `format` and
/// `attributes` are as in kvikio_array_spec, and may be 0 and NULL.
///
/// Errors: storage errors, DAMAGED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_group_create(
    path_or_url: *const c_char,
    name: *const c_char,
    format: i32,
    attributes: *const c_char,
    options: *const kvikio_file_options,
) -> kvikio_status {
    guard(|| {
        let (path, name) = (boundary::path(path_or_url, "path_or_url")?, node_name(name)?);
        let (format, attributes) = (format_of(format)?, attributes_of(attributes)?);
        create_group(path, name, format, &attributes, &file_options(options)?)
    })
}

/// An array in host or device memory, whose elements are packed in C order.
#[repr(C)]
pub struct kvikio_tensor {
    /// The array's name in its file.
    pub name: *const c_char,
    /// The first element.
    pub buffer: *const c_void,
    /// The number of dimensions; 0 for a scalar.
    pub rank: usize,
    /// The number of elements in each dimension.
    pub shape: *const u64,
    /// A KVIKIO_TYPE_ constant.
    pub element_type: i32,
    /// Must be 0.
    pub reserved: i32,
}

/// Writes tensors as a safetensors file, locally or remotely, and waits until it is durable. The
/// file appears whole, in place of any old file or link.
/// `attributes` is NULL, or a JSON object of strings.
///
/// Errors: storage errors, write errors, CUDA, CUFILE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_group_save(
    path_or_url: *const c_char,
    tensors: *const kvikio_tensor,
    count: usize,
    attributes: *const c_char,
    options: *const kvikio_file_options,
) -> kvikio_status {
    let tensor_of = |given: &kvikio_tensor| {
        boundary::check_zero(given.reserved as u64, "reserved").and(check_rank(given.rank))?;
        Ok(Tensor {
            name: boundary::text(given.name, "name")?,
            element: DataType::from_given(Some(kind_of(given.element_type)?), None)?,
            shape: boundary::array(given.shape, given.rank, "shape")?,
            address: given.buffer as usize,
        })
    };
    guard(|| {
        let tensor = |(index, given)| {
            tensor_of(given).map_err(|error: Error| error.during(format!("`tensors[{index}]`")))
        };
        let tensors = boundary::array(tensors, count, "tensors")?.iter().enumerate().map(tensor);
        let path = boundary::path(path_or_url, "path_or_url")?;
        save_tensors(
            path,
            tensors.collect::<Result<_>>()?,
            &attributes_of(attributes)?,
            &file_options(options)?,
        )
    })
}
