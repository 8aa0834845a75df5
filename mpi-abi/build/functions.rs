//! The tables of functions. `interface/README.md` explains their notation.

use std::collections::HashMap;

use crate::{c_type, lines};

/// The types that differ between a function and its large-count form.
const WIDENING: [(&str, [&str; 2]); 5] = [
    ("Num", ["int", "Count"]),
    ("Disp", ["int", "Aint"]),
    ("Span", ["Aint", "Count"]),
    ("Reducer", ["User_function", "User_function_c"]),
    ("Converter", ["Datarep_conversion_function", "Datarep_conversion_function_c"]),
];

/// The integers whose constants differ between the faces and the runtime.
const TRANSLATED: [(&str, &str); 2] = [("Rank", "rank_in"), ("Tag", "tag_in")];

pub struct Function {
    /// The name without `MPI_`.
    pub name: String,
    /// The heading that it stands under.
    pub section: String,
    /// Whether that heading says that the entry point holds no objects.
    pub quick: bool,
    /// The name in the table, which a large-count form shares with its sibling.
    pub stem: String,
    /// The C type of its value, unless it returns an error code.
    pub returns: Option<String>,
    pub parameters: Vec<Parameter>,
    variadic: bool,
}

pub struct Parameter {
    pub name: String,
    /// The C type without qualifiers and pointers.
    pub base: String,
    pub constant: bool,
    /// It points to a handle that the call reads, and so is no mere result.
    pub inout: bool,
    pub stars: usize,
    /// Array brackets after the name.
    pub brackets: String,
    pub widens: bool,
    /// The function of the core that gives a `Rank` or a `Tag` the runtime's value.
    pub translator: Option<&'static str>,
}

#[derive(Clone, Default)]
pub struct Parser {
    abbreviations: HashMap<String, Vec<String>>,
}

impl Parser {
    pub fn parse(&mut self, table: &str) -> Vec<Function> {
        let (mut functions, mut section, mut quick) = (Vec::new(), String::new(), false);
        for line in lines(table) {
            if let Some((module, mark)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
                (section, quick) = (module.to_owned(), mark == " quick");
            } else if let Some((word, list)) = line.split_once(" = ") {
                self.abbreviations.insert(word.to_owned(), self.expand(list));
            } else {
                let (head, list) = line.split_once(':').unwrap_or_else(|| panic!("no colon in {line:?}"));
                let (names, returns) = head.split_once(" -> ").map_or((head, None), |(n, r)| (n, Some(r)));
                let mut declarations = self.expand(list);
                let variadic = declarations.pop_if(|last| last == "...").is_some();
                for stem in names.split_whitespace() {
                    let form = |large: bool| Function {
                        name: if large { format!("{stem}_c") } else { stem.to_owned() },
                        section: section.clone(),
                        quick,
                        stem: stem.to_owned(),
                        returns: returns.map(c_type),
                        parameters: declarations.iter().map(|text| Parameter::parse(text, large)).collect(),
                        variadic,
                    };
                    let plain = form(false);
                    let large = plain.parameters.iter().any(|parameter| parameter.widens).then(|| form(true));
                    functions.extend([plain].into_iter().chain(large));
                }
            }
        }
        functions
    }

    fn expand(&self, list: &str) -> Vec<String> {
        let items = list.split(',').map(str::trim).filter(|item| !item.is_empty());
        items
            .flat_map(|item| self.abbreviations.get(item).cloned().unwrap_or(vec![item.to_owned()]))
            .collect()
    }
}

impl Parameter {
    fn parse(declaration: &str, large: bool) -> Self {
        let (inout, declaration) =
            (declaration.starts_with("inout "), declaration.trim_start_matches("inout "));
        let unqualified = declaration.trim_start_matches("const ");
        let (base, declarator) = unqualified.split_once(' ').unwrap_or(("int", unqualified));
        let translator = TRANSLATED.iter().find(|(name, _)| *name == base).map(|(_, function)| *function);
        let base = if translator.is_some() { "int" } else { base };
        let widening = WIDENING.iter().find(|(name, _)| *name == base);
        let (name, brackets) = declarator.split_at(declarator.find('[').unwrap_or(declarator.len()));
        Self {
            name: name.trim_start_matches('*').to_owned(),
            base: c_type(widening.map_or(base, |(_, forms)| forms[usize::from(large)])),
            constant: unqualified != declaration,
            inout,
            stars: name.matches('*').count(),
            brackets: brackets.to_owned(),
            widens: widening.is_some(),
            translator,
        }
    }

    pub fn is_pointer(&self) -> bool {
        self.stars > 0 || !self.brackets.is_empty()
    }

    fn to_c(&self) -> String {
        let Self { name, base, brackets, .. } = self;
        let qualifier = if self.constant { "const " } else { "" };
        format!("{qualifier}{base} {}{name}{brackets}", "*".repeat(self.stars))
    }
}

impl Function {
    /// The prototypes of the function and its twin.
    pub fn to_c(&self) -> String {
        let mut list: Vec<String> = self.parameters.iter().map(Parameter::to_c).collect();
        list.extend(self.variadic.then(|| "...".to_owned()));
        let list = if list.is_empty() { "void".to_owned() } else { list.join(", ") };
        let (returns, name) = (self.returns.as_deref().unwrap_or("int"), &self.name);
        format!("{returns} MPI_{name}({list});\n{returns} PMPI_{name}({list});\n")
    }
}
