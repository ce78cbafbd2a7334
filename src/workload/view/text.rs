//! The JSON text of an object, which can be kept compressed while it is seldom read.

use std::borrow::Cow;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub enum Text {
    Plain(Arc<str>),
    /// With the length of the plain text.
    Compressed(Arc<[u8]>, u32),
}

impl Text {
    pub fn get(&self) -> Cow<'_, str> {
        match self {
            Self::Plain(text) => Cow::Borrowed(text),
            // Only `compress` makes these bytes, so neither step can fail.
            Self::Compressed(bytes, length) => {
                let plain =
                    lz4_flex::block::decompress(bytes, *length as usize).unwrap_or_default();
                Cow::Owned(String::from_utf8(plain).unwrap_or_default())
            }
        }
    }

    /// In bytes, as plain text.
    pub fn size(&self) -> usize {
        match self {
            Self::Plain(text) => text.len(),
            Self::Compressed(_, length) => *length as usize,
        }
    }

    pub fn compress(&mut self) {
        if let Self::Plain(text) = self
            && let Ok(length) = u32::try_from(text.len())
        {
            *self = Self::Compressed(lz4_flex::block::compress(text.as_bytes()).into(), length);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compressed_text_reads_as_before() {
        let plain = r#"{"name":"größe"},"#.repeat(100);
        let mut text = Text::Plain(plain.as_str().into());
        text.compress();
        text.compress();
        assert!(matches!(&text, Text::Compressed(bytes, _) if bytes.len() < 100));
        assert_eq!((&*text.get(), text.size()), (&*plain, plain.len()));
    }
}
