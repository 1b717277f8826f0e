//! From lines to records.

use std::io::{BufRead, BufReader, Read};

use super::MAX_LINE_BYTES;
use super::format::{Entry, Footer, Header};
use crate::{Error, Record, Result, invalid};

/// The parser's messages quote the input, which may be huge.
const MAX_MESSAGE_BYTES: usize = 200;

/// Reads one export, or several in a row.
pub(super) struct Reader<R> {
    input: BufReader<R>,
    buffer: Vec<u8>,
    line: u64,
    bytes: usize,
    place: Place,
}

#[derive(Clone, Copy)]
enum Place {
    Start,
    Inside { records: u64 },
    AfterFooter,
}

impl<R: Read> Reader<R> {
    pub(super) fn new(input: R) -> Self {
        Self {
            input: BufReader::with_capacity(64 << 10, input),
            buffer: Vec::new(),
            line: 0,
            bytes: 0,
            place: Place::Start,
        }
    }

    /// The number of the line that gave the last record or error, from 1.
    pub(super) fn line(&self) -> u64 {
        self.line
    }

    /// The length of that line.
    pub(super) fn line_bytes(&self) -> usize {
        self.bytes
    }

    /// The next key and record, or `None` at the end of a whole export.
    pub(super) fn next_record(&mut self) -> Result<Option<(String, Record)>> {
        while self.read_line()? {
            let text = str::from_utf8(&self.buffer).map_err(|_| {
                invalid("the text is not UTF-8; use the export as it was written, uncompressed")
            })?;
            let text = text.trim_start_matches('\u{feff}').trim_end();
            if !text.is_empty()
                && let Some(entry) = self.place.advance(text)?
            {
                return entry.into_record().map(Some);
            }
        }
        match self.place {
            Place::Start => Err(invalid("the input is empty")),
            Place::Inside { .. } => Err(cut_short()),
            Place::AfterFooter => Ok(None),
        }
    }

    fn read_line(&mut self) -> Result<bool> {
        self.buffer.clear();
        self.line += 1;
        let mut bounded = self.input.by_ref().take(MAX_LINE_BYTES as u64 + 1);
        self.bytes = bounded
            .read_until(b'\n', &mut self.buffer)
            .map_err(|error| {
                invalid(format!("the input cannot be read: {error}")).with_source(error)
            })?;
        if self.bytes > MAX_LINE_BYTES {
            let mebibytes = MAX_LINE_BYTES >> 20;
            return Err(invalid(format!("the line is longer than {mebibytes} MiB")));
        }
        Ok(self.bytes > 0)
    }
}

impl Place {
    /// Moves past one line, and returns its entry if it is one.
    fn advance(&mut self, line: &str) -> Result<Option<Entry>> {
        let Self::Inside { records } = self else {
            Header::parse(line).ok_or_else(|| self.no_header(line))??;
            *self = Self::Inside { records: 0 };
            return Ok(None);
        };
        let error = match serde_json::from_str(line) {
            Ok(entry) => {
                *records += 1;
                return Ok(Some(entry));
            }
            Err(error) => error,
        };
        match serde_json::from_str(line) {
            Ok(Footer { records: written }) if written == *records => {
                *self = Self::AfterFooter;
                Ok(None)
            }
            Ok(Footer { records: written }) => Err(invalid(format!(
                "the export was written with {written} records and now has {records}; \
                 lines were lost or added"
            ))),
            Err(other) if other.is_eof() || error.is_eof() => Err(invalid("the line is cut short")),
            Err(other) if other.is_syntax() => Err(invalid(explain(&other))),
            Err(_) if Header::parse(line).is_some() => Err(cut_short()),
            Err(_) => Err(invalid(explain(&error))),
        }
    }

    fn no_header(self, line: &str) -> Error {
        if let Self::AfterFooter = self {
            return invalid("there is more text after the export's last line");
        }
        let problem = match serde_json::from_str::<Header>(line) {
            Err(_) if line.contains('\r') => "the lines end in CR, and not in LF or CRLF".into(),
            Err(error) => explain(&error),
            Ok(_) => "it names another format".into(),
        };
        let expected = r#"{"format":"counterstore-export","version":1}"#;
        invalid(format!(
            "this is not a counterstore export, whose first line is {expected}: {problem}"
        ))
    }
}

fn cut_short() -> Error {
    invalid("the export is cut short: its last line, which counts the records, is missing")
}

fn explain(error: &serde_json::Error) -> String {
    // The parser saw this line alone, so the line number in its message is always 1.
    let message = error.to_string();
    let problem = message
        .rsplit_once(" at line ")
        .map_or(&*message, |(problem, _)| problem);
    let problem = &problem[..problem.floor_char_boundary(MAX_MESSAGE_BYTES)];
    format!("{problem} at column {}", error.column())
}
