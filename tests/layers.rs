//! Holds the source to its structure: imports point down the layers, files do not import each other
//! in circles, and whatever leaves its file has a comment.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree, Visibility};

/// The only groups of files that may import each other, each with its reason.
const ALLOWED_CIRCLES: &[&[&str]] = &[
    // A tile of a virtual dataset may itself be virtual.
    &["array/format/hdf5/handle.rs", "array/format/hdf5/virtual_dataset/sources.rs"],
    // A shard is one of an array's codecs, and has codecs of its own.
    &["array/format/zarr/chain.rs", "array/format/zarr/shard.rs"],
    // A request completes itself after its last task, and is listed by trackers that it must leave then.
    &["engine/request/complete.rs", "engine/request/mod.rs", "engine/request/tracker.rs"],
];

/// The names in a path, from the crate's root.
type Names = Vec<String>;

/// What one source file defines and uses.
#[derive(Default)]
struct Module {
    file: String,
    path: Names,
    children: Vec<String>,
    /// For each name that a `use` brings in, the path that it stands for.
    imports: BTreeMap<String, Names>,
    /// The paths that the file's own code uses. A re-export is not one of them.
    uses: Vec<Names>,
    uncommented: Vec<String>,
}

impl Module {
    /// Returns a path as seen from the root, if it may lead to another file.
    fn absolute(&self, names: &[String]) -> Option<Names> {
        let ups = names.iter().take_while(|name| *name == "super").count();
        let (base, rest) = match names[0].as_str() {
            "crate" => (&[][..], &names[1..]),
            "self" => (&self.path[..], &names[1..]),
            "super" => (&self.path[..self.path.len() - ups], &names[ups..]),
            first if self.children.iter().any(|child| child == first) => (&self.path[..], names),
            first => (&self.imports.get(first).filter(|_| names.len() > 1)?[..], &names[1..]),
        };
        Some([base, rest].concat())
    }

    fn import(&mut self, tree: &UseTree, prefix: &[String], is_used_here: bool) {
        let with = |name: &syn::Ident| match name == "self" && !prefix.is_empty() {
            true => prefix.to_vec(),
            false => [prefix, &[name.to_string()]].concat(),
        };
        let (names, alias) = match tree {
            UseTree::Path(path) => {
                return self.import(&path.tree, &with(&path.ident), is_used_here);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|it| self.import(it, prefix, is_used_here));
            }
            UseTree::Name(name) => (with(&name.ident), None),
            UseTree::Rename(name) => (with(&name.ident), Some(name.rename.to_string())),
            UseTree::Glob(_) => (prefix.to_vec(), Some("*".into())),
        };
        if let Some(path) = self.absolute(&names) {
            self.uses.extend(is_used_here.then(|| path.clone()));
            self.imports.insert(alias.unwrap_or(names[names.len() - 1].clone()), path);
        }
    }

    fn require_comment(
        &mut self,
        visible: &Visibility,
        attributes: &[Attribute],
        name: &syn::Ident,
    ) {
        let has_comment = attributes.iter().any(|attribute| attribute.path().is_ident("doc"));
        if !has_comment && !matches!(visible, Visibility::Inherited) {
            self.uncommented.push(format!("{}: {name}", self.file));
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(unit_tests) if unit_tests.ident == "tests" => return,
            Item::Use(it) => self.import(&it.tree, &[], matches!(it.vis, Visibility::Inherited)),
            Item::Struct(it) => self.require_comment(&it.vis, &it.attrs, &it.ident),
            Item::Enum(it) => self.require_comment(&it.vis, &it.attrs, &it.ident),
            Item::Type(it) => self.require_comment(&it.vis, &it.attrs, &it.ident),
            Item::Fn(it) => self.require_comment(&it.vis, &it.attrs, &it.sig.ident),
            Item::Trait(it) => {
                self.require_comment(&it.vis, &it.attrs, &it.ident);
                for member in &it.items {
                    if let syn::TraitItem::Fn(method) = member {
                        self.require_comment(&it.vis, &method.attrs, &method.sig.ident);
                    }
                }
            }
            _ => {}
        }
        visit::visit_item(self, item);
    }

    fn visit_impl_item_fn(&mut self, method: &syn::ImplItemFn) {
        self.require_comment(&method.vis, &method.attrs, &method.sig.ident);
        visit::visit_impl_item_fn(self, method);
    }

    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        let names: Names = path.segments.iter().map(|segment| segment.ident.to_string()).collect();
        self.uses.extend(self.absolute(&names).filter(|_| names.len() > 1));
        visit::visit_path(self, path);
    }
}

/// Reads the module at `path`, and all that are below it.
fn read(path: Names, into: &mut BTreeMap<Names, Module>) {
    let (source, stem) = (Path::new("src"), path.join("/"));
    let candidates = [format!("{stem}.rs"), format!("{stem}/mod.rs"), "lib.rs".into()];
    let file = candidates.into_iter().find(|file| source.join(file).is_file()).unwrap();
    assert_eq!(file == "lib.rs", path.is_empty(), "{stem} has no file");
    let syntax = syn::parse_file(&fs::read_to_string(source.join(&file)).unwrap()).unwrap();
    let child = |item: &Item| match item {
        Item::Mod(child) if child.content.is_none() => Some(child.ident.to_string()),
        _ => None,
    };
    let children = syntax.items.iter().filter_map(child).collect();
    let mut module = Module { file, path: path.clone(), children, ..Module::default() };
    module.visit_file(&syntax);
    module
        .children
        .iter()
        .for_each(|child| read([&path[..], std::slice::from_ref(child)].concat(), into));
    into.insert(path, module);
}

fn modules() -> BTreeMap<Names, Module> {
    let mut modules = BTreeMap::new();
    read(Vec::new(), &mut modules);
    assert!(modules.len() > 100);
    modules
}

/// Returns the module that defines what `path` names, through any re-exports.
fn definer<'a>(modules: &'a BTreeMap<Names, Module>, path: &[String]) -> Option<&'a Module> {
    let depth = (0..=path.len()).rfind(|&depth| modules.contains_key(&path[..depth]))?;
    let module = &modules[&path[..depth]];
    // A module's own name tells nothing yet. The paths that start with it do.
    match module.imports.get(path.get(depth)?).filter(|target| **target != path[..=depth]) {
        Some(target) => definer(modules, &[target, &path[depth + 1..]].concat()),
        None => Some(module),
    }
}

#[test]
fn imports_point_down_the_list_in_lib_rs() {
    let modules = modules();
    let level =
        |path: &[String]| modules[&[][..]].children.iter().position(|it| Some(it) == path.first());
    let upward = modules.values().flat_map(|module| {
        let used = module.uses.iter().chain(module.imports.values());
        let is_upward =
            move |used: &&Names| level(used).is_some() && level(used) < level(&module.path);
        used.filter(is_upward).map(|used| format!("{} uses {}", module.file, used.join("::")))
    });
    assert_eq!(upward.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn files_import_each_other_only_in_the_allowed_circles() {
    let modules = modules();
    let imports_of = |module: &Module| -> BTreeSet<&str> {
        module.uses.iter().filter_map(|path| Some(&*definer(&modules, path)?.file)).collect()
    };
    let edges: BTreeMap<_, _> = modules.values().map(|it| (&*it.file, imports_of(it))).collect();
    let reached_from = |start| {
        let (mut reached, mut next) = (BTreeSet::new(), vec![start]);
        while let Some(file) = next.pop() {
            next.extend(reached.insert(file).then(|| &edges[file]).into_iter().flatten());
        }
        reached
    };
    let reach: BTreeMap<_, _> = edges.keys().map(|&file| (file, reached_from(file))).collect();
    let circle_of =
        |file| Vec::from_iter(reach[file].iter().copied().filter(|it| reach[it].contains(file)));
    let circles: BTreeSet<_> = edges.keys().map(circle_of).filter(|it| it.len() > 1).collect();

    let allowed: BTreeSet<_> = ALLOWED_CIRCLES.iter().map(|circle| circle.to_vec()).collect();
    for circle in circles.difference(&allowed) {
        for file in circle {
            let within = edges[file].iter().filter(|it| *it != file && circle.contains(it));
            println!("{file} imports {:?}", Vec::from_iter(within));
        }
        println!();
    }
    assert!(circles == allowed, "the circles above are new, or an allowed one has changed");
}

#[test]
fn each_type_and_function_that_leaves_its_file_has_a_comment() {
    let uncommented: Vec<_> = modules().into_values().flat_map(|it| it.uncommented).collect();
    assert!(uncommented.is_empty(), "{uncommented:#?}");
}
