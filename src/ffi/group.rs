use std::ffi::{CString, c_char};
use std::ptr;

use super::array::{c_string, node_name};
use super::array_create::format_of;
use super::boundary::{self, guard};
use super::file::{file_options, kvikio_file_options};
use super::status::kvikio_status;
use crate::array::{Attributes, Group, create_group};
use crate::error::{Error, Result};

/// What a group of Zarr or HDF5 held when it was opened. It keeps no file open.
pub struct kvikio_group {
    attributes: CString,
    members: Result<Vec<(CString, i32)>>,
}

/// The member is an array, though perhaps of a type that is not supported.
pub const KVIKIO_MEMBER_ARRAY: i32 = 1;
/// The member is a group.
pub const KVIKIO_MEMBER_GROUP: i32 = 2;

/// Lists a group. The arguments are as for kvikio_array_open.
///
/// Errors: those of storage, DAMAGED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_group_list(
    path_or_url: *const c_char,
    name: *const c_char,
    options: *const kvikio_file_options,
    out: *mut *mut kvikio_group,
) -> kvikio_status {
    unsafe {
        boundary::produce_handle(out, || {
            let group = Group::open(
                boundary::path(path_or_url, "path_or_url")?,
                node_name(name)?,
                &file_options(options)?,
            )?;
            let kind = |is_group| if is_group { KVIKIO_MEMBER_GROUP } else { KVIKIO_MEMBER_ARRAY };
            let members = group
                .members
                .map(|all| all.iter().map(|it| (c_string(&it.name), kind(it.is_group))).collect());
            Ok(kvikio_group { attributes: c_string(group.attributes.text()), members })
        })
    }
}

/// Frees the group, and the texts that it has given.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_group_free(group: *mut kvikio_group) {
    unsafe { boundary::free_handle(group) }
}

unsafe fn members_of<'a>(group: *const kvikio_group) -> Result<&'a [(CString, i32)]> {
    unsafe { boundary::required(group, "group") }?
        .members
        .as_deref()
        .map_err(|error| error.clone().during("list a group"))
}

/// How many members it has. Zarr on a web server can be listed only if its metadata is consolidated.
///
/// Errors: those of storage, if it could not be listed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_group_member_count(
    group: *const kvikio_group,
    out: *mut usize,
) -> kvikio_status {
    unsafe { boundary::produce(out, 0, || Ok(members_of(group)?.len())) }
}

/// One member, in the order of their names. `kind` gets a KVIKIO_MEMBER_ constant. Either output may
/// be NULL. The text is the group's.
///
/// Errors: those of storage, if it could not be listed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_group_member(
    group: *const kvikio_group,
    index: usize,
    name: *mut *const c_char,
    kind: *mut i32,
) -> kvikio_status {
    guard(|| unsafe {
        let members = members_of(group)?;
        let missing =
            || Error::invalid(format!("there is no member {index} among {}", members.len()));
        let member = members.get(index).ok_or_else(missing)?;
        boundary::store(name, member.0.as_ptr());
        boundary::store(kind, member.1);
        Ok(())
    })
}

/// As kvikio_array_attributes. The text is the group's.
///
/// Errors: only the common ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_group_attributes(
    group: *const kvikio_group,
    out: *mut *const c_char,
) -> kvikio_status {
    unsafe {
        boundary::produce(out, ptr::null(), || {
            Ok(boundary::required(group, "group")?.attributes.as_ptr())
        })
    }
}

/// Makes a group, as kvikio_array_create makes an array, but gives no handle. `format` and
/// `attributes` are as in kvikio_array_spec, and may be 0 and NULL.
///
/// Errors: those of storage, DAMAGED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_group_create(
    path_or_url: *const c_char,
    name: *const c_char,
    format: i32,
    attributes: *const c_char,
    options: *const kvikio_file_options,
) -> kvikio_status {
    guard(|| unsafe {
        let (path, attributes) = (
            boundary::path(path_or_url, "path_or_url")?,
            boundary::optional_text(attributes, "attributes")?,
        );
        create_group(
            path,
            node_name(name)?,
            format_of(format)?,
            &Attributes::from_given(attributes)?,
            &file_options(options)?,
        )
    })
}
