//! An elementwise or reduction kernel as the application wrote it, before any types are chosen.

use std::ffi::CString;

use super::signature::{self, Parameter};
use crate::compute::argument::{Argument, ArgumentKind};
use crate::error::{Error, Result};

/// The application's code: an elementwise kernel's statements, or a reduction's expressions.
pub(crate) enum KernelBody {
    Elementwise(String),
    Reduction(Reduction),
}

/// A reduction's expressions. Each that is `None` has a default.
pub(crate) struct Reduction {
    pub map: Option<String>,
    pub reduce: String,
    pub post: Option<String>,
    pub identity: String,
    pub accumulator: Option<String>,
}

/// The optional parts of a kernel's code.
pub(crate) struct KernelOptions {
    pub name: Option<String>,
    pub preamble: String,
    pub compiler_arguments: Vec<CString>,
}

/// A kernel's checked parameters and code.
pub(crate) struct KernelDefinition {
    pub name: String,
    pub parameters: Vec<Parameter>,
    pub body: KernelBody,
    pub preamble: String,
    pub compiler_arguments: Vec<CString>,
}

impl KernelDefinition {
    /// Parses and checks the parameter lists. This needs neither a GPU nor NVRTC.
    pub fn new(
        inputs: &str,
        outputs: &str,
        body: KernelBody,
        options: KernelOptions,
    ) -> Result<Self> {
        let KernelOptions { name, preamble, compiler_arguments } = options;
        let (reserved, default_name) = match body {
            KernelBody::Elementwise(_) => (&["i", "n"][..], "elementwise"),
            KernelBody::Reduction(_) => (&["i", "n", "a", "b"][..], "reduction"),
        };
        let name = name.unwrap_or_else(|| default_name.into());
        if !signature::is_identifier(&name) {
            let problem = format!("the kernel's name {name:?} is not a C identifier");
            return Err(Error::invalid(problem));
        }
        let parameters = signature::parse(inputs, outputs, reserved)?;
        if matches!(body, KernelBody::Reduction(_)) {
            if parameters.iter().any(|parameter| parameter.is_output && parameter.is_raw) {
                return Err(Error::invalid("a reduction's output cannot be raw"));
            }
            if parameters.iter().all(|parameter| parameter.is_output || parameter.is_raw) {
                return Err(Error::invalid("a reduction needs an input that is not raw"));
            }
        }
        check_outputs_are_set(&parameters, &body, &preamble)?;
        Ok(Self { name, parameters, body, preamble, compiler_arguments })
    }

    /// Returns whether the kernel is a reduction.
    pub fn reduces(&self) -> bool {
        matches!(self.body, KernelBody::Reduction(_))
    }

    /// Returns whether an argument is an array that the kernel may touch. A raw array may be
    /// indexed even if its count is 0.
    pub fn uses_array(&self, arguments: &[Argument], index: usize) -> bool {
        let argument = &arguments[index];
        let may_be_used = !argument.is_empty() || self.parameters[index].is_raw;
        argument.kind == ArgumentKind::Array && argument.address != 0 && may_be_used
    }
}

/// Fails if the statements never name an output. `map` and `reduce` are bare expressions, so it is
/// easy to write `post` as one too.
fn check_outputs_are_set(
    parameters: &[Parameter],
    body: &KernelBody,
    preamble: &str,
) -> Result<()> {
    let (label, statements) = match body {
        KernelBody::Elementwise(operation) => ("operation", operation),
        KernelBody::Reduction(Reduction { post: Some(post), .. }) => ("post", post),
        KernelBody::Reduction(_) => return Ok(()),
    };
    let is_gap = |letter: char| !letter.is_ascii_alphanumeric() && letter != '_';
    // A macro in the preamble may name the output.
    let is_named = |name: &str| {
        [statements, preamble].iter().any(|text| text.split(is_gap).any(|word| word == name))
    };
    match parameters.iter().find(|parameter| parameter.is_output && !is_named(&parameter.name)) {
        Some(Parameter { name, .. }) => {
            Err(Error::invalid(format!("`{label}` never names the output {name}"))
                .with_remedy(format!("assign it, as in \"{name} = ...\"")))
        }
        None => Ok(()),
    }
}
