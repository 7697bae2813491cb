//! A stream as the hub and a link read it. What either passes on must be XML to another parser.

#![no_main]

use std::time::Duration;

use bytes::BytesMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::codec::Decoder;
use xmpp_parsers::{minidom, ns};
use xmpp_wire::{Frame, Framer, Stanza};

fn frames(stream: &[u8], max_size: usize, piece_size: usize) -> Vec<Frame> {
    let (mut framer, mut buffer, mut frames) = (Framer::new(max_size), BytesMut::new(), Vec::new());
    for piece in stream.chunks(piece_size) {
        buffer.extend_from_slice(piece);
        loop {
            match framer.decode(&mut buffer) {
                Ok(Some(frame)) => frames.push(frame),
                Ok(None) => break,
                Err(_) => return frames,
            }
        }
    }
    frames
}

fn assert_xml(xml: &[u8]) {
    let prefixes = [(None, ns::JABBER_CLIENT), (Some("stream"), ns::STREAM)];
    let prefixes = prefixes.map(|(prefix, uri)| (prefix.map(String::from), uri.to_owned()));
    let parsed = minidom::Element::from_reader_with_prefixes(xml, std::collections::BTreeMap::from(prefixes));
    assert!(parsed.is_ok(), "{parsed:?}: {:?}", String::from_utf8_lossy(xml));
}

fn route(stream: &[u8]) {
    let whole = frames(stream, usize::MAX, usize::MAX);
    assert_eq!(whole, frames(stream, usize::MAX, 7));
    for frame in whole.into_iter().chain(frames(stream, 50, 16)) {
        match frame {
            Frame::Header(xml) | Frame::Refused { start_tag: xml, .. } => _ = Stanza::parse_start_tag(&xml),
            Frame::Stanza(xml) => {
                if let Ok(stanza) = Stanza::parse_root(&xml)
                    && stanza.root().is_stanza()
                {
                    assert_xml(stanza.root().stamped("a@b").as_bytes());
                }
            }
        }
    }
}

/// What a link writes in answer to `stream`.
async fn converse(stream: &[u8]) -> Vec<u8> {
    let (ours, mut theirs) = tokio::io::duplex(1 << 20);
    let talking = async {
        theirs.write_all(stream).await.unwrap();
        // The clock is paused, so this returns as soon as the link has nothing left to do.
        tokio::time::sleep(Duration::from_secs(10)).await;
        theirs.shutdown().await.unwrap();
        let mut answers = Vec::new();
        theirs.read_to_end(&mut answers).await.unwrap();
        answers
    };
    tokio::join!(biased; talking, xep0332::fuzzing::run(ours)).0
}

libfuzzer_sys::fuzz_target!(|stream: &[u8]| {
    route(stream);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let answers = runtime.block_on(converse(stream));
    assert!(answers.ends_with(b"</stream:stream>"));
    let answers = frames(&answers, usize::MAX, usize::MAX);
    for answer in answers {
        let Frame::Stanza(xml) = answer else { panic!("{answer:?}") };
        assert_xml(&xml);
    }
});
