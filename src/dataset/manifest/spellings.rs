//! Remembers how names with a `\` were read, since the files that decide it may come later.

/// Each literal name, after a byte that says whether it was there, and before a NUL.
#[derive(Default)]
pub struct Spellings(Vec<u8>);

impl Spellings {
    pub fn note(&mut self, literal: &[u8], is_there: bool) {
        self.0.push(if is_there { b'+' } else { b'-' });
        self.0.extend_from_slice(literal);
        self.0.push(0);
    }

    pub fn memory(&self) -> usize {
        self.0.len()
    }

    pub fn have_changed(&self, mut exists: impl FnMut(&[u8]) -> bool) -> bool {
        let mut notes = self
            .0
            .split(|&byte| byte == 0)
            .filter_map(<[u8]>::split_first);
        notes.any(|(was_there, literal)| exists(literal) != (*was_there == b'+'))
    }
}
