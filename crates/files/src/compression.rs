//! Decompresses gzipped logs. The format is detected from the content, since stdin has no name and Firehose's files
//! have no `.gz`.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::MultiGzDecoder;

/// CloudWatch gzips what it exports, and Firehose may gzip that again on its way to S3.
const MAX_LAYERS: usize = 2;
/// The first byte of gzip, with which no text starts. Waiting for a second one could block on a pipe.
const GZIP: u8 = 0x1f;
const OTHER_FORMATS: [(&[u8], &str); 5] = [
    (b"PK\x03\x04", "zip"),
    (b"\x28\xb5\x2f\xfd", "zstd"),
    (b"\xfd7zXZ", "xz"),
    (b"BZh", "bzip2"),
    (b"Obj\x01", "Avro"),
];

/// The stream itself or, if it is gzipped, what all its members hold.
pub(crate) fn unpacked(stream: impl Read + 'static) -> io::Result<Box<dyn Read>> {
    let buffered = |stream: Box<dyn Read>| BufReader::with_capacity(32 << 10, stream);
    let mut stream = buffered(Box::new(stream));
    for _ in 0..MAX_LAYERS {
        if stream.fill_buf()?.first() == Some(&GZIP) {
            stream = buffered(Box::new(MultiGzDecoder::new(stream)));
        }
    }
    let start = stream.fill_buf()?;
    let other = OTHER_FORMATS.iter().find(|(mark, _)| start.starts_with(mark)).map(|(_, format)| *format);
    match other.or((start.first() == Some(&GZIP)).then_some("gzip, many times over")) {
        Some(format) => Err(io::Error::new(io::ErrorKind::InvalidData, format!("it is packed as {format}: unpack it"))),
        None => Ok(Box::new(stream)),
    }
}
