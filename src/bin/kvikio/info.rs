//! `kvikio info`: describes an array or a group.

use std::fmt::Display;
use std::path::Path;

use indicatif::BinaryBytes;
use kvikio::internal::{
    Description, FileOptions, Node, OpenGroup, Result, Scalar, ScalarBytes, TypeKind, format_list,
};

fn line(label: &str, text: impl Display) {
    say!("{label:<12}{text}");
}

/// Replaces control characters, so that a name from a file cannot control the terminal.
fn printable(text: impl ToString) -> String {
    text.to_string().replace(char::is_control, "\u{fffd}")
}

/// Prints the description of the array or group called `name`.
pub fn run(path: &Path, name: &str) -> Result<()> {
    match Node::open(path, name, "r", &FileOptions::default())? {
        Node::Array(array) => show_array(&array.description()),
        Node::Group(group) => show_group(&group)?,
    }
    Ok(())
}

fn fill_of(array: &Description) -> String {
    match array.element.kind {
        TypeKind::Number(element) => {
            Scalar::read(element, ScalarBytes::of(&array.fill)).to_string()
        }
        TypeKind::Float8(float) => Scalar::Real(float.value_of(array.fill[0])).to_string(),
        TypeKind::Opaque => {
            let end = array.fill.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
            format!("\"{}\"", array.fill[..end].escape_ascii())
        }
    }
}

fn show_array(array: &Description) {
    let bytes = array.shape.iter().product::<u64>() * array.element.size() as u64;
    line("format", array.format.name());
    let byte_order = if array.is_big_endian { ", stored big-endian" } else { "" };
    line("type", format!("{}{byte_order}", array.element));
    line("shape", format_list(&array.shape));
    if array.dimension_names.iter().any(|name| !name.is_empty()) {
        line("dimensions", printable(format_list(&array.dimension_names)));
    }
    line("size", BinaryBytes(bytes));
    line("chunks", format_list(&array.chunk_shape));
    if array.shard_shape != array.chunk_shape {
        line("shards", format_list(&array.shard_shape));
    }
    line("storage", printable(&array.storage));
    if array.element.kind == TypeKind::Opaque {
        line("described", array.element.description(false));
    }
    line("fill value", fill_of(array));
    line("attributes", array.attributes.text());
}

fn show_group(group: &OpenGroup) -> Result<()> {
    line("format", format!("{}, group", group.contents.format.name()));
    line("attributes", group.contents.attributes.text());
    for member in group.contents.members.as_ref().map_err(Clone::clone)? {
        let (label, text) = match (!member.is_group).then(|| group.open_member(&member.name)) {
            Some(Ok(Node::Array(array))) => {
                let Description { element, shape, .. } = &*array.description();
                ("array", format!(": {element} {}", format_list(shape)))
            }
            Some(Err(error)) => ("array", format!(": {error}")),
            _ => ("group", String::new()),
        };
        line(label, printable(format!("{}{text}", member.name)));
    }
    Ok(())
}
