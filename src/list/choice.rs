//! The `include` and `exclude` globs, which work as the downloaders' own flags do.

use glob::Pattern;

/// The extensions of models' weights.
const WEIGHTS: [&str; 16] = [
    ".safetensors",
    ".bin",
    ".gguf",
    ".onnx",
    ".pt",
    ".pth",
    ".ckpt",
    ".h5",
    ".keras",
    ".msgpack",
    ".tflite",
    ".pb",
    ".nemo",
    ".npz",
    ".pdparams",
    ".distcp",
];

/// By default, it chooses everything.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    include: Vec<Pattern>,
    exclude: Vec<Pattern>,
    /// The extension of the first weights that were offered.
    weights: Option<&'static str>,
    includes_weights: bool,
    /// Some path was offered and not chosen.
    pub has_passed_over: bool,
}

impl Choice {
    pub fn new(include: &[String], exclude: &[String]) -> Result<Self, String> {
        let patterns = |globs: &[String]| -> Result<_, String> {
            globs.iter().map(|glob| pattern(glob)).collect()
        };
        Ok(Self {
            include: patterns(include)?,
            exclude: patterns(exclude)?,
            ..Self::default()
        })
    }

    /// Gives a glob with `*` for each `**`, or says why it cannot be used.
    pub fn check(glob: &str) -> Result<String, String> {
        pattern(glob).map(|_| with_single_stars(glob))
    }

    /// Says whether a relative path is chosen, and remembers it for [`Self::missed_weights`].
    pub fn offer(&mut self, path: &[u8]) -> bool {
        let is_included = self.include.is_empty() || matches(&self.include, path);
        if self.has_includes()
            && !self.includes_weights
            && let Some(extension) = weights_extension(path)
        {
            self.weights.get_or_insert(extension);
            self.includes_weights = is_included;
        }
        let is_chosen = is_included && !matches(&self.exclude, path);
        self.has_passed_over |= !is_chosen;
        is_chosen
    }

    /// Says so if `include` asks for weights, and those that were offered are all of another kind.
    pub fn missed_weights(&self) -> Option<String> {
        let extension = self.weights.filter(|_| !self.includes_weights)?;
        let mut globs = self.include.iter().map(Pattern::as_str);
        let glob = globs.find(|glob| WEIGHTS.iter().any(|weights| glob.ends_with(weights)))?;
        Some(format!(
            "`{glob}` in `include` matches no weights, and none are chosen; \
             they are `*{extension}` files, so download and include those"
        ))
    }

    pub fn has_includes(&self) -> bool {
        !self.include.is_empty()
    }

    /// Whether anything in a folder could be chosen. Its path ends with `/`.
    pub fn reaches_into(&self, folder: &str) -> bool {
        let reaches = |glob: &Pattern| match glob.as_str().split_once(['*', '?', '[']) {
            Some((start, _)) => start.starts_with(folder) || folder.starts_with(start),
            None => glob.as_str().starts_with(folder),
        };
        (self.include.is_empty() || self.include.iter().any(reaches))
            && !matches(&self.exclude, folder.as_bytes())
    }
}

fn matches(globs: &[Pattern], path: &[u8]) -> bool {
    let is_match = |glob: &Pattern| glob.matches(&String::from_utf8_lossy(path));
    globs.iter().any(is_match)
}

fn weights_extension(path: &[u8]) -> Option<&'static str> {
    let extension = WEIGHTS.into_iter().find(|it| path.ends_with(it.as_bytes()));
    // Transformers saves this beside weights of any kind.
    extension.filter(|_| !path.ends_with(b"training_args.bin"))
}

/// `*` also matches `/`, and `DIR/` is all that is in it.
fn pattern(glob: &str) -> Result<Pattern, String> {
    if glob.starts_with('/') {
        return Err("a glob is matched against relative paths; remove the leading `/`".into());
    }
    let braced = glob.split_once('{').map_or("", |(_, rest)| rest);
    if braced.contains(',') && braced.contains('}') {
        return Err("a glob has no `{a,b}`; list each alternative by itself".into());
    }
    let rest = if glob.ends_with('/') { "*" } else { "" };
    let glob = with_single_stars(glob.trim_start_matches("./")) + rest;
    Pattern::new(&glob).map_err(|error| {
        let cause = error.msg;
        format!("not a valid glob: {cause}; write `[[]` for a plain `[`")
    })
}

/// To the downloaders `**` is `*`, so `**/a` needs a folder. To the `glob` crate it would not.
fn with_single_stars(glob: &str) -> String {
    let mut characters: Vec<_> = glob.chars().collect();
    characters.dedup_by(|one, other| [*one, *other] == ['*'; 2]);
    characters.into_iter().collect()
}
