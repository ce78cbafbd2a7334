//! Follows each path that a module uses to the file that defines it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::modules::{Modules, Segments};

/// For a file and another that it depends on: one of the names that it uses.
pub type Dependencies = BTreeMap<(PathBuf, PathBuf), String>;

enum Target {
    Module(Segments),
    Item { module: Segments, name: String },
}

struct Resolver<'a> {
    modules: &'a Modules,
    /// The lookups under way. Globs can import each other, and `use name::name` refers to itself.
    pending: Vec<(Segments, String, bool)>,
}

impl Resolver<'_> {
    /// `None` for what is not defined in `src/`. A module and a function can have one name: `wants_module` chooses.
    fn path(&mut self, from: &[String], path: &[String], wants_module: bool) -> Option<Target> {
        let mut module = from.to_vec();
        for (index, name) in path.iter().enumerate() {
            let wants_module = wants_module || index + 1 < path.len();
            match name.as_str() {
                "crate" => module.truncate(1),
                "super" => module.truncate(module.len() - 1),
                "self" => {}
                _ => match self.name(&module, name, wants_module) {
                    Some(Target::Module(next)) => module = next,
                    None if index == 0 && self.modules.contains_key(&path[..1]) => {
                        module = vec![name.clone()]
                    }
                    None if index > 0 && !self.imports(&module, name) => {
                        // The code compiles, so a macro of that module defines the name.
                        return Some(Target::Item {
                            module,
                            name: name.clone(),
                        });
                    }
                    item => return item,
                },
            }
        }
        Some(Target::Module(module))
    }

    fn imports(&self, module: &[String], name: &str) -> bool {
        self.modules[module]
            .imported
            .iter()
            .any(|(own, _)| own == name)
    }

    fn name(&mut self, module: &[String], name: &str, wants_module: bool) -> Option<Target> {
        let (modules, lookup) = (
            self.modules,
            (module.to_vec(), name.to_owned(), wants_module),
        );
        if self.pending.contains(&lookup) {
            return None;
        }
        let mut found = Vec::new();
        if modules[module].defined.contains(name) {
            found.push(Target::Item {
                module: module.to_vec(),
                name: name.into(),
            });
        }
        let child = [module, &[name.into()]].concat();
        found.extend(
            modules
                .contains_key(&child)
                .then_some(Target::Module(child)),
        );
        self.pending.push(lookup);
        for (_, path) in modules[module]
            .imported
            .iter()
            .filter(|(own, _)| own == name)
        {
            found.extend(self.path(module, path, wants_module));
        }
        for (_, path) in modules[module]
            .imported
            .iter()
            .filter(|(own, _)| own == "*")
        {
            if let Some(Target::Module(source)) = self.path(module, path, true) {
                found.extend(self.name(&source, name, wants_module));
            }
        }
        self.pending.pop();
        found
            .into_iter()
            .min_by_key(|target| matches!(target, Target::Module(_)) != wants_module)
    }
}

pub fn dependencies(modules: &Modules) -> Dependencies {
    let (mut resolver, mut dependencies) = (
        Resolver {
            modules,
            pending: Vec::new(),
        },
        Dependencies::new(),
    );
    for (own, module) in modules {
        let used = module.used.iter().map(|path| (path, false));
        for (path, is_reexport) in used.chain(module.reexported.iter().map(|path| (path, true))) {
            if let Some(Target::Item {
                module: source,
                name,
            }) = resolver.path(own, path, false)
                && !(is_reexport && source.starts_with(own))
                && modules[&source].file != module.file
            {
                dependencies
                    .entry((module.file.clone(), modules[&source].file.clone()))
                    .or_insert(name);
            }
        }
    }
    dependencies
}
