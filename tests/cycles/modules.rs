//! Parses the source into modules: the names that each defines, imports and uses.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, ImplItem, Item, Meta, UseTree, Visibility};

/// The text of each file, by its path from the project's folder.
pub type Sources = BTreeMap<PathBuf, String>;
/// The segments of a Rust path.
pub type Segments = Vec<String>;
/// By the module's path, which starts with the name of its crate.
pub type Modules = BTreeMap<Segments, Module>;

#[derive(Default)]
pub struct Module {
    pub file: PathBuf,
    pub defined: BTreeSet<String>,
    /// Each name that a `use` brings in, with its path. A glob has the name `*`.
    pub imported: Vec<(String, Segments)>,
    pub reexported: Vec<Segments>,
    /// The paths in its code and in its private `use` lines.
    pub used: Vec<Segments>,
}

/// The crate in `src/NAME/` is taken to be `muster_NAME`.
pub fn parse(sources: &Sources) -> Modules {
    let mut modules = Modules::new();
    for file in sources.keys() {
        let folder = file.parent().unwrap();
        let name = match (
            file.file_name().unwrap().to_str().unwrap(),
            folder.file_name().unwrap().to_str().unwrap(),
        ) {
            ("main.rs", "src") => "main".to_owned(),
            ("lib.rs", "src") => "muster".to_owned(),
            ("lib.rs", name) => format!("muster_{name}"),
            _ => continue,
        };
        add_file(sources, &mut modules, vec![name], file, folder);
    }
    modules
}

/// `folder` is where the files of the module's children are.
fn add_file(sources: &Sources, modules: &mut Modules, path: Segments, file: &Path, folder: &Path) {
    let text = sources
        .get(file)
        .unwrap_or_else(|| panic!("{} is missing", file.display()));
    let parsed =
        syn::parse_file(text).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    if !is_for_tests(&parsed.attrs) {
        add_module(sources, modules, path, file, folder, &parsed.items);
    }
}

fn add_module(
    sources: &Sources,
    modules: &mut Modules,
    path: Segments,
    file: &Path,
    folder: &Path,
    items: &[Item],
) {
    let mut module = Module {
        file: file.into(),
        ..Module::default()
    };
    for item in items {
        let (name, attributes) = name_and_attributes(item);
        if is_for_tests(attributes) {
            continue;
        }
        if let Item::Mod(child) = item {
            let name = child.ident.to_string();
            let (folder, path) = (folder.join(&name), [&path[..], &[name]].concat());
            if let Some((_, items)) = &child.content {
                add_module(sources, modules, path, file, &folder, items);
            } else {
                let file = Some(folder.join("mod.rs")).filter(|file| sources.contains_key(file));
                add_file(
                    sources,
                    modules,
                    path,
                    &file.unwrap_or(folder.with_extension("rs")),
                    &folder,
                );
            }
            continue;
        }
        module.defined.extend(name.map(ToString::to_string));
        let mut visitor = ItemVisitor {
            module: &mut module,
            paths: Vec::new(),
            variables: BTreeSet::new(),
        };
        visitor.visit_item(item);
        let ItemVisitor {
            paths, variables, ..
        } = visitor;
        module.used.extend(
            paths
                .into_iter()
                .filter(|path| path.len() > 1 || !variables.contains(&path[0])),
        );
    }
    modules.insert(path, module);
}

fn name_and_attributes(item: &Item) -> (Option<&syn::Ident>, &[Attribute]) {
    match item {
        Item::Const(item) => (Some(&item.ident), &item.attrs),
        Item::Enum(item) => (Some(&item.ident), &item.attrs),
        Item::Fn(item) => (Some(&item.sig.ident), &item.attrs),
        Item::Static(item) => (Some(&item.ident), &item.attrs),
        Item::Struct(item) => (Some(&item.ident), &item.attrs),
        Item::Trait(item) => (Some(&item.ident), &item.attrs),
        Item::Type(item) => (Some(&item.ident), &item.attrs),
        Item::Macro(item) => (item.ident.as_ref(), &item.attrs),
        Item::Impl(item) => (None, &item.attrs),
        Item::Mod(item) => (None, &item.attrs),
        Item::Use(item) => (None, &item.attrs),
        _ => (None, &[]),
    }
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let conditions = attributes
        .iter()
        .filter(|attribute| attribute.path().is_ident("cfg"));
    conditions
        .map(|attribute| {
            attribute
                .meta
                .require_list()
                .unwrap()
                .tokens
                .to_string()
                .replace(' ', "")
        })
        .any(|condition| ["test", r#"any(test,feature="testing")"#].contains(&condition.as_str()))
}

/// Collects the paths in one item.
struct ItemVisitor<'a> {
    module: &'a mut Module,
    paths: Vec<Segments>,
    /// A variable may have the name of a function that the module re-exports, and is no use of it.
    variables: BTreeSet<String>,
}

impl ItemVisitor<'_> {
    fn import(&mut self, mut path: Segments, tree: &UseTree, is_public: bool) {
        let (last, alias) = match tree {
            UseTree::Path(next) => {
                path.push(next.ident.to_string());
                return self.import(path, &next.tree, is_public);
            }
            UseTree::Group(group) => {
                return group
                    .items
                    .iter()
                    .for_each(|tree| self.import(path.clone(), tree, is_public));
            }
            UseTree::Glob(_) => return self.module.imported.push(("*".into(), path)),
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(renamed) => (&renamed.ident, Some(renamed.rename.to_string())),
        };
        path.extend((last != "self").then(|| last.to_string()));
        self.module
            .imported
            .push((alias.unwrap_or(path[path.len() - 1].clone()), path.clone()));
        if is_public {
            &mut self.module.reexported
        } else {
            &mut self.module.used
        }
        .push(path);
    }

    /// Finds paths in what syn does not parse: the arguments of macros and attributes. serde writes its paths as strings.
    fn scan(&mut self, tokens: TokenStream, in_attribute: bool) {
        let mut punctuation = String::new();
        for token in tokens {
            match token {
                TokenTree::Punct(mark) => {
                    punctuation.push(mark.as_char());
                    continue;
                }
                TokenTree::Ident(name) => match (punctuation.as_str(), self.paths.last_mut()) {
                    ("::", Some(path)) => path.push(name.to_string()),
                    (".", _) => {}
                    _ => self.paths.push(vec![name.to_string()]),
                },
                TokenTree::Group(group) => self.scan(group.stream(), in_attribute),
                TokenTree::Literal(text) => {
                    let path = syn::parse_str::<syn::Path>(text.to_string().trim_matches('"')).ok();
                    path.iter()
                        .filter(|path| in_attribute && path.segments.len() > 1)
                        .for_each(|p| self.visit_path(p));
                }
            }
            punctuation.clear();
        }
    }
}

impl Visit<'_> for ItemVisitor<'_> {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.import(
            Vec::new(),
            &item.tree,
            !matches!(item.vis, Visibility::Inherited),
        );
    }

    fn visit_impl_item(&mut self, item: &ImplItem) {
        if !matches!(item, ImplItem::Fn(function) if is_for_tests(&function.attrs)) {
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.push(
            path.segments
                .iter()
                .map(|segment| segment.ident.to_string())
                .collect(),
        );
        visit::visit_path(self, path);
    }

    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        self.variables.insert(pattern.ident.to_string());
        visit::visit_pat_ident(self, pattern);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.scan(call.tokens.clone(), false);
    }

    fn visit_attribute(&mut self, attribute: &Attribute) {
        if let Meta::List(list) = &attribute.meta {
            self.scan(list.tokens.clone(), true);
        }
    }
}
