//! Parses a kernel's parameter lists, such as "T x, raw float32 table".

use crate::element::Element;
use crate::error::{Error, Result};

/// This many parameters, with the library's own, fit the 4 KiB that every driver allows.
const MAX_PARAMETERS: usize = 128;

/// A parameter's type, as the application wrote it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum DeclaredType {
    Fixed(Element),
    /// A letter, for which each launch's arguments choose the type.
    Placeholder(char),
}

/// One input or output of a kernel.
#[derive(Debug, PartialEq)]
pub(crate) struct Parameter {
    pub name: String,
    pub declared: DeclaredType,
    /// Whether the expression gets the whole array, and not one element.
    pub is_raw: bool,
    pub is_output: bool,
}

/// Returns whether the text is a C identifier.
pub(crate) fn is_identifier(text: &str) -> bool {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    text.starts_with(|letter: char| !letter.is_ascii_digit()) && text.chars().all(is_allowed)
}

/// Returns the inputs, followed by the outputs. No parameter may have one of the `reserved` names.
pub(crate) fn parse(inputs: &str, outputs: &str, reserved: &[&str]) -> Result<Vec<Parameter>> {
    let mut parameters: Vec<Parameter> = Vec::new();
    for (list, label, is_output) in [(inputs, "inputs", false), (outputs, "outputs", true)] {
        for text in list.split(',').filter(|_| !list.trim().is_empty()) {
            let mut add = || {
                if parameters.len() == MAX_PARAMETERS {
                    let problem = format!("a kernel may have {MAX_PARAMETERS} parameters");
                    return Err(Error::invalid(problem));
                }
                let parameter = parse_one(text, is_output, reserved)?;
                if parameters.iter().any(|earlier| earlier.name == parameter.name) {
                    return Err(Error::invalid("another parameter has this name"));
                }
                parameters.push(parameter);
                Ok(())
            };
            add().map_err(|error| error.during(format!("{:?} in `{label}`", text.trim())))?;
        }
    }
    if !parameters.iter().any(|parameter| parameter.is_output) {
        return Err(Error::invalid("`outputs` is empty"));
    }
    if parameters.iter().all(|parameter| parameter.is_raw) {
        return Err(Error::invalid("every parameter is raw, so none gives the number of elements"));
    }
    let is_type = |name: &str| {
        let letter = |p: &Parameter| matches!(p.declared, DeclaredType::Placeholder(l) if name.chars().eq([l]));
        Element::from_name(name).is_some() || parameters.iter().any(letter)
    };
    match parameters.iter().find(|parameter| is_type(&parameter.name)) {
        Some(parameter) => {
            Err(Error::invalid(format!("{:?} names both a parameter and a type", parameter.name)))
        }
        None => Ok(parameters),
    }
}

fn parse_one(text: &str, is_output: bool, reserved: &[&str]) -> Result<Parameter> {
    let words: Vec<_> = text.split_whitespace().take(4).collect();
    let (is_raw, type_name, name) = match words[..] {
        ["raw", type_name, name] => (true, type_name, name),
        [type_name, name] if type_name != "raw" && !text.contains(['*', '&', '[']) => {
            (false, type_name, name)
        }
        _ => {
            return Err(Error::invalid("this is not a type and a name").with_remedy(
                "write \"float32 x\", or \"raw float32 x\" to index the array yourself",
            ));
        }
    };
    let declared = match (Element::from_name(type_name), type_name.as_bytes()) {
        (Some(element), _) => DeclaredType::Fixed(element),
        (None, &[letter @ b'A'..=b'Z']) => DeclaredType::Placeholder(letter.into()),
        _ => {
            let known: Vec<_> = Element::all().map(|element| element.to_string()).collect();
            return Err(Error::invalid(format!("there is no type {type_name:?}")).with_remedy(
                format!("use a capital letter for any type, or {}", known.join(", ")),
            ));
        }
    };
    if !is_identifier(name) {
        return Err(Error::invalid(
            "a name has only ASCII letters, digits and underscores, and no digit first",
        ));
    }
    if name.starts_with('_') || reserved.contains(&name) {
        let reserved = reserved.join(", ");
        let problem = format!("the kernel itself uses {reserved} and names that start with _");
        return Err(Error::invalid(problem));
    }
    Ok(Parameter { name: name.into(), declared, is_raw, is_output })
}
