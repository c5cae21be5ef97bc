//! Generates a kernel's CUDA C++, for one combination of argument types.
//!
//! The application's expressions become functions of their own, which the fixed code in the `.cuh`
//! files calls. `#line` makes the compiler's log name the expression.

use super::binding::ArgumentTypes;
use super::definition::{KernelBody, KernelDefinition, Reduction};
use super::signature::{DeclaredType::*, Parameter};
use crate::compute::argument::ArgumentKind;
use crate::element::Element;

/// The number of threads in a block.
pub(crate) const THREADS: usize = 256;
/// The most bytes in a reduction's accumulator.
pub(crate) const MAX_SUM_SIZE: usize = 64;

/// Returns how many elements a thread has in flight: on an H200, enough to fill the memory bus.
pub(crate) fn unroll(kernel: &KernelDefinition, types: &ArgumentTypes) -> usize {
    let bytes = if kernel.reduces() { 32 } else { 16 };
    let arrays = types.iter().filter(|(_, kind)| *kind == ArgumentKind::Array);
    (bytes / arrays.map(|(element, _)| element.size()).max().unwrap_or(1)).clamp(2, 8)
}

/// Returns the names of the `__global__` functions. Only a reduction has the second.
pub(crate) fn entry_names(kernel: &KernelDefinition) -> [String; 2] {
    [format!("kvikio_{}", kernel.name), format!("kvikio_{}_finish", kernel.name)]
}

/// A parameter, with the type and the kind of one launch's argument.
#[derive(Clone, Copy)]
struct Operand<'a> {
    index: usize,
    parameter: &'a Parameter,
    element: Element,
    is_value: bool,
}

impl Operand<'_> {
    /// Returns whether each thread gets one element of the argument.
    fn is_per_element(&self) -> bool {
        !self.is_value && !self.parameter.is_raw
    }

    fn declaration(&self) -> String {
        let (name, element, widened) = (&self.parameter.name, self.element, self.element.widened());
        match (self.parameter.is_raw, self.parameter.is_output) {
            (true, true) => format!(", {element}* const {name}"),
            (true, false) => format!(", const {element}* const {name}"),
            (false, true) => format!(", {widened}& {name}"),
            (false, false) => format!(", const {widened} {name}"),
        }
    }

    fn call_argument(&self) -> String {
        format!(", {}._{}", if self.is_per_element() { "_one" } else { "_all" }, self.index)
    }
}

fn joined<'a>(operands: &[Operand<'a>], text: impl Fn(&Operand<'a>) -> String) -> String {
    operands.iter().map(text).collect()
}

/// Returns a function's parameter list and the matching argument list, each with a leading comma.
fn call_lists(operands: &[Operand]) -> (String, String) {
    (joined(operands, Operand::declaration), joined(operands, Operand::call_argument))
}

/// Puts the application's text on lines of its own, which the compiler's log calls `label`.
fn with_label(label: &str, text: &str) -> String {
    format!("\n#line 1 \"{label}\"\n{text}\n")
}

const FUNCTION: &str = "\n#line 1 \"generated\"\nstatic __device__ __forceinline__";

/// Returns the kernel's whole source.
pub(crate) fn write(kernel: &KernelDefinition, types: &ArgumentTypes) -> String {
    let bind = |(index, (parameter, &(element, kind)))| {
        let is_value = kind == ArgumentKind::Value;
        Operand { index, parameter, element, is_value }
    };
    let operands: Vec<_> = kernel.parameters.iter().zip(types).enumerate().map(bind).collect();
    let placeholders = joined(&operands, |it| match it.parameter.declared {
        Placeholder(letter) => {
            format!("typedef {} {letter};\n", it.element.widened())
        }
        Fixed(_) => String::new(),
    });
    let [entry, second_entry] = entry_names(kernel);
    let unroll = unroll(kernel, types);
    let body = match &kernel.body {
        KernelBody::Elementwise(operation) => elementwise(operation, &operands),
        KernelBody::Reduction(expressions) => reduction(expressions, &operands),
    };
    format!(
        "#define _ENTRY {entry}\n#define _SECOND_ENTRY {second_entry}\n\
         enum {{ _THREADS = {THREADS}, _UNROLL = {unroll}, _LARGEST_SUM = {MAX_SUM_SIZE} }};\n\
         {prelude}{placeholders}{preamble}{maths}{structs}{body}}}",
        maths = with_label("maths", include_str!("maths.cuh")),
        prelude = include_str!("prelude.cuh"),
        preamble = with_label("preamble", &kernel.preamble),
        structs = structs(&operands),
    )
}

/// Generates `_Arguments` and `_Elements`. Each argument takes 16 bytes, so that the host can lay
/// the arguments out without knowing their types.
fn structs(operands: &[Operand]) -> String {
    let arguments = joined(operands, |&Operand { index, element, is_value, .. }| {
        format!(" alignas(16) {element}{} _{index};", if is_value { "" } else { "*" })
    });
    let elements = joined(operands, |it| format!(" {} _{};", it.element.widened(), it.index));
    format!(
        "\n#line 1 \"generated\"\nstruct _Arguments {{{arguments} }};\nstruct _Elements {{{elements} }};"
    )
}

/// Generates `_load` for the `loaded` parameters, and `_store` for the outputs.
fn load_and_store(loaded: &[Operand], all: &[Operand]) -> String {
    let loads = joined(loaded, |it| match it.is_per_element() {
        true => format!(" _one._{0} = _all._{0}[_i];", it.index),
        false => String::new(),
    });
    let stores = joined(all, |it| match it.is_per_element() && it.parameter.is_output {
        true => format!(" _all._{0}[_i] = _one._{0};", it.index),
        false => String::new(),
    });
    format!(
        "{FUNCTION} void _load(const _Arguments& _all, _Elements& _one, int64 _i) {{{loads} }}\
         {FUNCTION} void _store(const _Arguments& _all, const _Elements& _one, int64 _i) {{{stores} }}"
    )
}

/// Generates `_apply`, which names the elements and the arguments, and runs `statement`.
fn apply(returned: &str, operands: &[Operand], statement: &str) -> String {
    let (declarations, call_arguments) = call_lists(operands);
    format!(
        "{FUNCTION} {returned} _named(const int64 i, const int64 n{declarations}) {{ {statement} }}\
         {FUNCTION} {returned} _apply(const _Arguments& _all, _Elements& _one, int64 _i, int64 _n) {{ \
         return _named(_i, _n{call_arguments}); }}\n"
    )
}

fn elementwise(operation: &str, operands: &[Operand]) -> String {
    // The loop lets `continue` end an element, as it does in CuPy.
    let statement = format!("do {{{}; }} while (false);", with_label("operation", operation));
    let apply = apply("void", operands, &statement);
    load_and_store(operands, operands) + &apply + include_str!("elementwise.cuh")
}

fn reduction(expressions: &Reduction, operands: &[Operand]) -> String {
    let chosen = |keep: fn(&Operand) -> bool| Vec::from_iter(operands.iter().copied().filter(keep));
    let (inputs, outputs) =
        (chosen(|it| !it.parameter.is_output), chosen(|it| it.parameter.is_output));
    let post_parameters = chosen(|it| it.parameter.is_output || !it.is_per_element());
    let or = |text: &Option<String>, default: String| text.clone().unwrap_or(default);
    let output_type = outputs[0].element.widened().to_string();
    let sum = with_label("accumulator", &or(&expressions.accumulator, output_type));
    let map = with_label("map", &or(&expressions.map, inputs[0].parameter.name.clone()));
    let post =
        with_label("post", &or(&expressions.post, format!("{} = a", outputs[0].parameter.name)));
    let (reduce, identity) =
        (with_label("reduce", &expressions.reduce), with_label("identity", &expressions.identity));
    let (declarations, call_arguments) = call_lists(&post_parameters);
    let old_results = joined(&outputs, |it| format!(" _one._{0} = *_all._{0};", it.index));
    format!(
        "\nusing _Sum = {sum};{load_and_store}{apply}\
         {FUNCTION} _Sum _identity() {{ return {identity}; }}\
         {FUNCTION} _Sum _reduce(const _Sum a, const _Sum b) {{ return {reduce}; }}\
         {FUNCTION} void _post(const _Sum a, const int64 n{declarations}) {{ {post}; }}\
         {FUNCTION} void _finish(const _Arguments& _all, const _Sum _sum, int64 _n) {{ \
         _Elements _one;{old_results} _post(_sum, _n{call_arguments}); _store(_all, _one, 0); }}\n{fixed}",
        load_and_store = load_and_store(&inputs, operands),
        apply = apply("_Sum", &inputs, &format!("return {map};")),
        fixed = include_str!("reduction.cuh"),
    )
}
