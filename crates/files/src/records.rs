//! Splits a log of any length into its records, in constant memory.
//!
//! A log is lines of JSON or text, or JSON that wraps its records in a list. A wrapper may be gigabytes long, on one
//! line or on many, so its list is taken apart as it streams by. This only finds where a record ends. Whether it is
//! well-formed is for its parser to say.

use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use memchr::{memchr, memchr2_iter, memchr3};
use walkdir::WalkDir;

use crate::{FileError, compression, decoded};

/// How deep lists of records may lie in each other. Past that, a list is part of its record.
const MAX_LISTS: usize = 8;

/// The file itself or, for a folder, every file below it that is not hidden, in the order of their names.
pub fn list_logs(path: &Path) -> Result<Vec<PathBuf>, FileError> {
    match path.metadata() {
        Ok(found) if found.is_dir() => {}
        Ok(_) => return Ok(vec![path.to_owned()]),
        Err(source) => return Err(FileError::Read { name: path.display().to_string(), source }),
    }
    let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    let mut files = Vec::new();
    for entry in walk.filter_entry(|it| it.depth() == 0 || !it.file_name().as_encoded_bytes().starts_with(b".")) {
        let entry = entry?;
        files.extend(entry.file_type().is_file().then(|| entry.into_path()));
    }
    Ok(files)
}

/// One piece of a log, without the white space around it.
#[derive(Debug, PartialEq, Eq)]
pub enum Record<'a> {
    /// A JSON object, or any item of a list. It may be cut off.
    Json(&'a [u8]),
    /// An object that wrapped a list of records. Those have been returned already, so its list is empty here.
    Wrapper(&'a [u8]),
    /// A line that does not start as JSON does.
    Text(&'a [u8]),
    /// It was past the limit, and has been passed over.
    TooLong,
    /// The log ends inside a list.
    Unclosed,
}

/// The records of a file or stream.
pub struct Records {
    name: String,
    input: BufReader<Box<dyn Read>>,
    list_keys: &'static [&'static str],
    limit: usize,
    /// The record so far, up to one byte past the limit.
    record: Vec<u8>,
    /// For each list that is open, the start of the object that holds it. An array by itself has none.
    lists: Vec<Option<Vec<u8>>>,
    current_line: u64,
    /// Where the record starts.
    line: u64,
    /// An object has ended earlier on this line.
    follows_object: bool,
}

#[derive(Clone, Copy)]
enum Found {
    Json,
    Wrapper,
    Text,
    Unclosed,
}

/// Called before a read that may block, so that the caller can flush its output while it follows a live log.
type Waiting<'a> = &'a mut dyn FnMut();

impl Records {
    /// Reads a stream, which may be gzipped, with `name` for it in errors. An array under one of `list_keys` is a
    /// list of records, each of which may have `limit` bytes.
    pub fn new(
        name: &str,
        stream: impl Read + 'static,
        list_keys: &'static [&'static str],
        limit: usize,
    ) -> Result<Self, FileError> {
        let name = name.to_owned();
        let plain = match compression::unpacked(stream) {
            Ok(plain) => plain,
            Err(source) => return Err(FileError::Read { name, source }),
        };
        Ok(Self {
            name,
            input: BufReader::with_capacity(64 << 10, Box::new(decoded(plain))),
            list_keys,
            limit,
            record: Vec::new(),
            lists: Vec::new(),
            current_line: 1,
            line: 1,
            follows_object: false,
        })
    }

    /// The same for a file.
    pub fn open(path: &Path, list_keys: &'static [&'static str], limit: usize) -> Result<Self, FileError> {
        let name = path.display().to_string();
        match std::fs::File::open(path) {
            Ok(file) => Self::new(&name, file, list_keys, limit),
            Err(source) => Err(FileError::Read { name, source }),
        }
    }

    /// The name of the file or stream.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The line on which the last record starts.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// The next record. `waiting` is called before each read that may have to wait for more input.
    pub fn next(&mut self, waiting: Waiting<'_>) -> Result<Option<Record<'_>>, FileError> {
        let found = self.find(waiting).map_err(|source| FileError::Read { name: self.name.clone(), source })?;
        let bytes = self.record.trim_ascii();
        Ok(found.map(|found| match found {
            _ if self.record.len() > self.limit => Record::TooLong,
            Found::Json => Record::Json(bytes),
            Found::Wrapper => Record::Wrapper(bytes),
            Found::Text => Record::Text(bytes),
            Found::Unclosed => Record::Unclosed,
        }))
    }

    fn find(&mut self, waiting: Waiting<'_>) -> io::Result<Option<Found>> {
        loop {
            self.record.clear();
            let is_listed = !self.lists.is_empty();
            let first = self.skip(|byte| byte.is_ascii_whitespace() || (is_listed && byte == b','), waiting)?;
            self.line = self.current_line;
            let found = match first {
                None => {
                    self.lists.clear();
                    return Ok(is_listed.then_some(Found::Unclosed));
                }
                Some(b']') if is_listed => self.close_list(waiting)?,
                Some(_) if is_listed => self.value(Found::Json, waiting)?,
                Some(b'{') if self.take_plain_line() => Some(Found::Json),
                Some(b'{') => self.value(Found::Json, waiting)?,
                Some(b'[') => self.array_or_text(waiting)?,
                Some(_) => Some(self.text(waiting)?),
            };
            if found.is_some() {
                return Ok(found);
            }
        }
    }

    /// Takes a whole line at once if it plainly holds one object and no list of records, as most lines do.
    fn take_plain_line(&mut self) -> bool {
        let buffer = self.input.buffer();
        let Some(line) = memchr(b'\n', buffer).and_then(|end| buffer.get(..end)) else { return false };
        let line = line.trim_ascii_end();
        let is_plain = |at: usize| match line.split_at_checked(at) {
            Some((before, [b'[', ..])) => !self.is_before_list(before),
            Some((_, after)) => matches!(after, [_] | [_, b',' | b'}' | b']', ..]),
            None => false,
        };
        let is_taken = line.ends_with(b"}") && memchr2_iter(b'[', b'}', line).all(is_plain);
        if is_taken {
            self.keep(line.len());
        }
        is_taken
    }

    fn array_or_text(&mut self, waiting: Waiting<'_>) -> io::Result<Option<Found>> {
        self.keep(1);
        if matches!(self.skip(|byte| byte == b' ', waiting)?, Some(b'{' | b'[' | b']' | b'"' | b'\r' | b'\n')) {
            self.lists.push(None);
            return Ok(None);
        }
        self.text(waiting).map(Some)
    }

    /// The AWS CLI prints a list as one line with tabs, so text that follows an object ends at the next tab.
    fn text(&mut self, waiting: Waiting<'_>) -> io::Result<Found> {
        let end = if self.follows_object { b'\t' } else { b'\n' };
        self.keep_until([b'\n', end, end], waiting)?;
        Ok(Found::Text)
    }

    /// Goes on with the object that holds the list, if one does.
    fn close_list(&mut self, waiting: Waiting<'_>) -> io::Result<Option<Found>> {
        self.input.consume(1);
        let Some(start) = self.lists.pop().flatten() else { return Ok(None) };
        self.record = start;
        self.record.extend(b"[]");
        self.value(Found::Wrapper, waiting)
    }

    /// Reads to the end of a JSON value. It gives nothing if it comes upon a list of records first, which it opens.
    fn value(&mut self, found: Found, waiting: Waiting<'_>) -> io::Result<Option<Found>> {
        let is_wrapper = matches!(found, Found::Wrapper);
        let mut depth = usize::from(is_wrapper);
        // A line that is cut off must not swallow the next. So an object that stands alone goes on past its line only
        // if it is laid out that way from the start.
        let mut spans_lines = is_wrapper || !self.lists.is_empty();
        loop {
            let Some(byte) = self.peek(waiting)? else { return Ok(Some(self.cut_off())) };
            match byte {
                b'"' if !self.keep_string(waiting)? => return Ok(Some(self.cut_off())),
                b'"' if depth == 0 => return Ok(Some(found)),
                b'"' => {}
                b'\n' if spans_lines || self.record.trim_ascii_end() == b"{" => {
                    spans_lines = true;
                    self.keep(1);
                    self.current_line += 1;
                    self.skip(|byte| byte.is_ascii_whitespace(), waiting)?;
                }
                b'\n' => return Ok(Some(self.cut_off())),
                b'[' if depth == 1 && self.lists.len() < MAX_LISTS && self.is_before_list(&self.record) => {
                    self.input.consume(1);
                    self.lists.push(Some(std::mem::take(&mut self.record)));
                    return Ok(None);
                }
                b'{' | b'[' => {
                    depth += 1;
                    self.keep(1);
                }
                b',' | b']' if depth == 0 => return Ok(Some(found)),
                b'}' | b']' if depth <= 1 => {
                    self.keep(1);
                    self.follows_object = true;
                    if !spans_lines {
                        self.keep_trailing_text(waiting)?;
                    }
                    return Ok(Some(found));
                }
                b'}' | b']' => {
                    depth -= 1;
                    self.keep(1);
                }
                _ => self.keep(1),
            }
        }
    }

    /// Ends a truncated value. The lists around it are forgotten, since their closing brackets were lost with it.
    fn cut_off(&mut self) -> Found {
        self.lists.clear();
        Found::Json
    }

    /// What follows an object on its line is a fault of that line, unless it is another record.
    fn keep_trailing_text(&mut self, waiting: Waiting<'_>) -> io::Result<()> {
        if !matches!(self.skip(|byte| matches!(byte, b' ' | b'\r'), waiting)?, None | Some(b'\n' | b'\t' | b'{')) {
            self.keep_until([b'\n'; 3], waiting)?;
        }
        Ok(())
    }

    fn is_before_list(&self, text: &[u8]) -> bool {
        let before = text.trim_ascii_end().strip_suffix(b":").map(<[u8]>::trim_ascii_end);
        let Some(before) = before.and_then(|it| it.strip_suffix(b"\"")) else { return false };
        self.list_keys.iter().any(|key| before.strip_suffix(key.as_bytes()).is_some_and(|rest| rest.ends_with(b"\"")))
    }

    /// Appends a JSON string to the record. Returns false if the line ends before the string does.
    fn keep_string(&mut self, waiting: Waiting<'_>) -> io::Result<bool> {
        self.keep(1);
        loop {
            match self.keep_until([b'"', b'\\', b'\n'], waiting)? {
                Some(b'"') => {
                    self.keep(1);
                    return Ok(true);
                }
                Some(b'\\') => {
                    self.keep(1);
                    if self.peek(waiting)?.is_some_and(|escaped| escaped != b'\n') {
                        self.keep(1);
                    }
                }
                _ => return Ok(false),
            }
        }
    }

    /// Appends input to the record up to the first of these three bytes, and returns which one that is.
    fn keep_until(&mut self, [one, two, three]: [u8; 3], waiting: Waiting<'_>) -> io::Result<Option<u8>> {
        while self.peek(waiting)?.is_some() {
            let buffer = self.input.buffer();
            let length = memchr3(one, two, three, buffer).unwrap_or(buffer.len());
            let end = buffer.get(length).copied();
            self.keep(length);
            if end.is_some() {
                return Ok(end);
            }
        }
        Ok(None)
    }

    /// Moves bytes that are in the buffer to the record, as far as there is room.
    fn keep(&mut self, length: usize) {
        let room = (self.limit + 1).saturating_sub(self.record.len());
        self.record.extend_from_slice(self.input.buffer().get(..length.min(room)).unwrap_or_default());
        self.input.consume(length);
    }

    /// Skips the bytes for which `is_dropped` holds, and returns the next one without consuming it.
    fn skip(&mut self, is_dropped: impl Fn(u8) -> bool, waiting: Waiting<'_>) -> io::Result<Option<u8>> {
        loop {
            match self.peek(waiting)? {
                Some(byte) if is_dropped(byte) => {
                    self.current_line += u64::from(byte == b'\n');
                    self.follows_object &= byte != b'\n';
                    self.input.consume(1);
                }
                other => return Ok(other),
            }
        }
    }

    fn peek(&mut self, waiting: Waiting<'_>) -> io::Result<Option<u8>> {
        if self.input.buffer().is_empty() {
            waiting();
            self.input.fill_buf()?;
        }
        Ok(self.input.buffer().first().copied())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives one byte a read, so that no line is ever whole in the buffer.
    struct Trickle(io::Cursor<Vec<u8>>);

    impl Read for Trickle {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            (&mut self.0).take(1).read(buffer)
        }
    }

    fn all(stream: impl Read + 'static) -> Vec<String> {
        let (mut records, mut all) = (Records::new("in", stream, &["list"], 40).unwrap(), Vec::new());
        while let Some(record) = records.next(&mut || {}).unwrap() {
            let shown = match record {
                Record::Json(bytes) => String::from_utf8_lossy(bytes).into_owned(),
                Record::Wrapper(bytes) => format!("wrapper {}", String::from_utf8_lossy(bytes)),
                Record::Text(bytes) => format!("text {}", String::from_utf8_lossy(bytes)),
                other => format!("{other:?}"),
            };
            all.push(format!("{} {shown}", records.line()));
        }
        all
    }

    #[track_caller]
    fn split(text: &str) -> Vec<String> {
        let bytes = || io::Cursor::new(text.as_bytes().to_vec());
        assert_eq!(all(bytes()), all(Trickle(bytes())));
        all(bytes())
    }

    #[test]
    fn a_bad_line_is_one_record_and_the_next_is_read() {
        let long = format!("{{\"a\":\"{}\"}}", "x".repeat(40));
        assert_eq!(
            split(&format!("\u{feff}{{}}\r\n\r\n{{\"a\":\"cut\n{{\"a\":{{}}\n{long}\n{{}}x\n[x] y\n{{}}")),
            ["1 {}", "3 {\"a\":\"cut", "4 {\"a\":{}", "5 TooLong", "6 {}x", "7 text [x] y", "8 {}"]
        );
    }

    #[test]
    fn lists_are_taken_apart_however_they_are_laid_out() {
        assert_eq!(
            split(r#"{"a":1,"list":[{"b":"]}\""},"c",[2]],"d":[3]}{"list":[]}"#),
            [
                r#"1 {"b":"]}\""}"#,
                "1 \"c\"",
                "1 [2]",
                r#"1 wrapper {"a":1,"list":[],"d":[3]}"#,
                r#"1 wrapper {"list":[]}"#
            ]
        );
        assert_eq!(
            split("[\n {\n  \"list\" : [\n   {\n    \"a\": 1\n   }\n  ]\n }\n]\n{\n}"),
            ["4 {\n\"a\": 1\n}", "7 wrapper {\n\"list\" : []\n}", "10 {\n}"]
        );
        assert_eq!(split("{\"list\":[\"a\"]}\n"), ["1 \"a\"", "1 wrapper {\"list\":[]}"]);
        assert_eq!(split("{\"a\":{\"list\":[{}]}}\n"), ["1 {\"a\":{\"list\":[{}]}}"]);
        assert_eq!(split("{}\tword\t{}\na\t{}"), ["1 {}", "1 text word", "1 {}", "2 text a\t{}"]);
    }

    #[test]
    fn a_list_that_is_cut_off_says_so() {
        assert_eq!(split("{\"list\":[{},"), ["1 {}", "1 Unclosed"]);
        assert_eq!(split("{\"list\":[{},{\"a\n{}"), ["1 {}", "1 {\"a", "2 {}"]);
    }
}
