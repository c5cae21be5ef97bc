//! Matching one launch's arguments to a kernel's parameters.

use smallvec::SmallVec;

use super::signature::{DeclaredType::*, Parameter};
use crate::compute::argument::ArgumentKind::{Array, Value};
use crate::compute::argument::{Argument, ArgumentKind};
use crate::compute::function::check_count;
use crate::compute::scalar::{Scalar, ScalarBytes};
use crate::element::Element;
use crate::error::{Error, Result};

/// A list with an entry for each of a kernel's parameters.
pub(crate) type PerParameter<T> = SmallVec<[T; 8]>;

/// Each argument's type and kind, which is all that the generated code depends on.
pub(crate) type ArgumentTypes = PerParameter<(Element, ArgumentKind)>;

/// Names an argument and its parameter, for messages.
pub(crate) fn label(parameters: &[Parameter], index: usize) -> String {
    format!("`arguments[{index}]` ({})", parameters[index].name)
}

/// Runs `check` on each parameter's index, and names the argument in an error.
pub(crate) fn map_parameters<T>(
    parameters: &[Parameter],
    mut check: impl FnMut(usize) -> Result<T>,
) -> Result<PerParameter<T>> {
    let named = |index| check(index).map_err(|error| error.during(label(parameters, index)));
    (0..parameters.len()).map(named).collect()
}

/// Resolves the type letters, and checks each argument's kind and type. Reads no argument's data.
pub(crate) fn argument_types(
    parameters: &[Parameter],
    arguments: &[Argument],
) -> Result<ArgumentTypes> {
    check_count(parameters.len(), arguments.len())?;
    // An array cannot be converted, so the first array decides a letter's type, before any value.
    let deciding_index = |declared| {
        let sharing = (0..parameters.len()).filter(|&index| parameters[index].declared == declared);
        sharing.min_by_key(|&index| arguments[index].kind == Value).expect("one has it")
    };
    map_parameters(parameters, |index| {
        let (parameter, Argument { kind, element: given, .. }) =
            (&parameters[index], arguments[index]);
        let wanted = match parameter.declared {
            Fixed(element) => element,
            placeholder => arguments[deciding_index(placeholder)].element,
        };
        let problem = match (kind, parameter.declared) {
            (Value, _) if parameter.is_output || parameter.is_raw => {
                "it is a value, but an output or a raw parameter needs an array".into()
            }
            (Array, Fixed(_)) if given != wanted => {
                format!("it is an array of {given}, but is declared as {wanted}")
            }
            (Array, placeholder @ Placeholder(letter)) if given != wanted => {
                let other = label(parameters, deciding_index(placeholder));
                format!("it is an array of {given}, but {other} has made {letter} {wanted}")
            }
            _ => return Ok((wanted, kind)),
        };
        Err(Error::invalid(problem))
    })
}

/// One launch's checked arguments.
pub(crate) struct Binding {
    pub types: ArgumentTypes,
    /// Each value, converted to its declared type. The entries of arrays are zero.
    pub values: PerParameter<ScalarBytes>,
    /// The number of elements to work through.
    pub length: usize,
}

impl Binding {
    /// Checks the arguments' types, lengths and overlaps, and converts the values.
    ///
    /// # Safety
    /// Each value's element can be read.
    pub unsafe fn new(
        parameters: &[Parameter],
        arguments: &[Argument],
        reduces: bool,
    ) -> Result<Self> {
        let types = argument_types(parameters, arguments)?;
        let is_result = |index: usize| reduces && parameters[index].is_output;
        let is_per_element = |&index: &usize| {
            arguments[index].kind == Array && !parameters[index].is_raw && !is_result(index)
        };
        let first = (0..parameters.len()).find(is_per_element).ok_or_else(|| {
            Error::invalid("no argument gives the number of elements")
                .with_remedy("pass an array for an input that is not raw")
        })?;
        let length = arguments[first].count;
        let values = map_parameters(parameters, |index| {
            let argument @ Argument { count, .. } = &arguments[index];
            if argument.kind == Value {
                // SAFETY: the caller's promise.
                return unsafe { convert(argument, types[index].0) };
            }
            if is_per_element(&index) && *count != length {
                let other = label(parameters, first);
                let problem = format!("its `count` is {count}, but that of {other} is {length}");
                return Err(
                    Error::invalid(problem).with_remedy("an array of another length must be raw")
                );
            }
            if is_result(index) && *count != 1 {
                let problem = format!("a reduction's output has one element, not {count}");
                return Err(Error::invalid(problem));
            }
            argument.check_array()?;
            check_overlap(parameters, arguments, index, reduces).map(|()| ScalarBytes::default())
        })?;
        Ok(Self { types, values, length })
    }
}

unsafe fn convert(value: &Argument, wanted: Element) -> Result<ScalarBytes> {
    if value.count != 1 {
        return Err(Error::invalid(format!("a value has one element, not {}", value.count))
            .with_remedy("pass it as KVIKIO_ARGUMENT_ARRAY"));
    }
    value.check_value()?;
    // SAFETY: the promise made to `Binding::new`.
    let bytes =
        ScalarBytes::of(unsafe { std::slice::from_raw_parts(value.address as _, value.size()) });
    let scalar = Scalar::read(value.element, bytes);
    scalar.fit(wanted).ok_or_else(|| {
        Error::invalid(format!("{scalar} does not fit {wanted}"))
            .with_remedy("declare it with a wider type")
    })
}

/// Refuses an unsafe overlap. Threads run in any order, so an output may share memory only with the
/// same element of an input.
fn check_overlap(
    parameters: &[Parameter],
    arguments: &[Argument],
    index: usize,
    reduces: bool,
) -> Result<()> {
    let (output, own) = (&arguments[index], &parameters[index]);
    if !own.is_output {
        return Ok(());
    }
    let clashes = |&other: &usize| {
        let (parameter, array) = (&parameters[other], &arguments[other]);
        let overlaps = array.kind == Array
            && array.address < output.address + output.size()
            && output.address < array.address + array.size();
        let is_in_place = array.address == output.address && array.size() == output.size();
        overlaps
            && match parameter.is_output {
                true => !(own.is_raw && parameter.is_raw),
                false => !(own.is_raw || parameter.is_raw || reduces || is_in_place),
            }
    };
    match (0..index).find(clashes) {
        Some(other) => Err(Error::invalid(format!("it overlaps {}", label(parameters, other)))
            .with_remedy(
                "an output may be the same array as an input, but no other overlap is safe",
            )),
        None => Ok(()),
    }
}
