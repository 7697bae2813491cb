//! Framing and parsing, with rxml (through minidom) as a second opinion.

use bytes::BytesMut;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tokio_util::codec::Decoder;
use xmpp_parsers::{minidom, ns};
use xmpp_wire::{Element, Fault, Frame, Framer, Stanza, escape_attribute, escape_text, is_xml_text};

/// The frames of `input` when it arrives in pieces of the given sizes, how it ended, and the most that was buffered.
fn frames(input: &[u8], max_size: usize, piece_sizes: &[usize]) -> (Vec<Frame>, Option<String>, usize) {
    let (mut framer, mut buffer, mut frames) = (Framer::new(max_size), BytesMut::new(), Vec::new());
    let (mut rest, mut most) = (input, 0);
    for &size in piece_sizes.iter().cycle() {
        let Some(piece) = rest.split_off(..size.min(rest.len())).filter(|piece| !piece.is_empty()) else { break };
        buffer.extend_from_slice(piece);
        most = most.max(buffer.len());
        loop {
            match framer.decode(&mut buffer) {
                Ok(Some(frame)) => frames.push(frame),
                Ok(None) => break,
                Err(ending) => return (frames, Some(ending.to_string()), most),
            }
        }
    }
    (frames, None, most)
}

fn element() -> impl Strategy<Value = String> {
    // No CR comes straight after a bracket in CDATA, where rxml fails to normalise it.
    let text = r#"([a ü>'"/\n]|\r\n|&lt;|&#13;|&#x1F50C;|<!\[CDATA\[(<a>|&|\]|a\r\n){0,3}\]\]>){0,4}"#;
    let attributes = r#"( xmlns='urn:[ab]')?( a ?= ?'([a>/"\t]|&apos;|&#10;){0,4}')?( p:b="[>/']{0,3}")? ?"#;
    let content = text.prop_recursive(4, 20, 3, move |inner| {
        let child = ("(p:)?[ab]", attributes, prop::option::of(inner)).prop_map(|(name, attributes, inner)| {
            inner.map_or(format!("<{name}{attributes}/>"), |inner| format!("<{name}{attributes}>{inner}</{name} >"))
        });
        (text, prop::collection::vec(child, 0..3)).prop_map(|(text, children)| text + &children.concat())
    });
    (attributes, content).prop_map(|(attributes, inner)| format!("<iq xmlns:p='urn:p'{attributes}>{inner}</iq>"))
}

/// An element with a few bytes replaced by something that matters to XML.
fn damaged_element() -> impl Strategy<Value = Vec<u8>> {
    let insert = r#"[<>&'"/:=;#!?\] \x00\x0b\r\t\u{FFFF}a1]|\]\]>|&#0;| a=''| q:a=''| xmlns:p=''|xml:|<!---->|"#;
    let edits = prop::collection::vec((any::<prop::sample::Index>(), 0..3usize, insert), 1..3);
    (element(), edits).prop_map(|(xml, edits)| {
        let mut xml = xml.into_bytes();
        for (at, removed, inserted) in edits {
            let at = at.index(xml.len());
            xml.splice(at..(at + removed).min(xml.len()), inserted.bytes());
        }
        xml
    })
}

fn second_opinion(xml: &[u8]) -> Result<minidom::Element, minidom::Error> {
    minidom::Element::from_reader_with_prefixes(xml, Some(ns::JABBER_CLIENT.to_owned()))
}

fn assert_same(ours: Element, theirs: &minidom::Element) {
    let namespace = if ours.namespace().is_empty() { ns::JABBER_CLIENT } else { ours.namespace() };
    assert_eq!((ours.name(), namespace), (theirs.name(), theirs.ns().as_str()));
    assert_eq!(ours.attribute("a").as_deref(), theirs.attr("a"));
    assert_eq!(ours.text(), theirs.nodes().map_while(minidom::Node::as_text).collect::<String>());
    assert_eq!(ours.children().count(), theirs.children().count());
    ours.children().zip(theirs.children()).for_each(|(ours, theirs)| assert_same(ours, theirs));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(6120), failure_persistence: None, ..Config::default() })]

    #[test]
    fn stanzas_are_framed_or_skipped_however_the_stream_is_split(
        stanzas in prop::collection::vec(element(), 1..6),
        max_size in 30..400usize,
        pieces in prop::collection::vec(1..40usize, 1..5),
    ) {
        let stream = format!("<?xml version='1.0'?><stream:stream to='a'>{} </stream:stream>", stanzas.join("\n"));
        let (frames, ending, most) = frames(stream.as_bytes(), max_size, &pieces);
        prop_assert_eq!(ending.as_deref(), Some("the stream was closed"));
        prop_assert!(most <= max_size + 50);
        prop_assert_eq!(&frames[0], &Frame::Header("<stream:stream to='a'>".into()));
        prop_assert_eq!(frames.len(), 1 + stanzas.len());
        for (frame, stanza) in frames[1..].iter().zip(&stanzas) {
            match frame {
                Frame::Stanza(xml) => prop_assert!(xml == stanza && stanza.len() <= max_size),
                Frame::Refused { start_tag, .. } => {
                    prop_assert!(stanza.len() > max_size && stanza.as_bytes().starts_with(start_tag));
                }
                Frame::Header(_) => prop_assert!(false),
            }
        }
    }

    #[test]
    fn damaged_streams_are_framed_alike_however_they_are_split(
        stanzas in prop::collection::vec(damaged_element(), 1..4),
        pieces in prop::collection::vec(1..9usize, 1..5),
    ) {
        let (split, whole) = (frames(&stanzas.concat(), 9999, &pieces), frames(&stanzas.concat(), 9999, &[usize::MAX]));
        prop_assert_eq!((split.0, split.1), (whole.0, whole.1));
    }

    #[test]
    fn parsing_agrees_with_rxml(xml in element()) {
        assert_same(Stanza::parse(xml.as_bytes()).unwrap().root(), &second_opinion(xml.as_bytes()).unwrap());
    }

    #[test]
    fn whatever_would_be_forwarded_is_accepted_by_rxml(candidates in prop::collection::vec(damaged_element(), 8)) {
        for xml in candidates {
            if let Ok(stanza) = Stanza::parse_root(&xml) && stanza.root().is_stanza() {
                let forwarded = stanza.root().stamped("a@b");
                let theirs = second_opinion(forwarded.as_bytes());
                prop_assert!(theirs.is_ok(), "{forwarded:?}: {theirs:?}");
                prop_assert_eq!(frames(forwarded.as_bytes(), 9999, &[9999]).0, [Frame::Stanza(forwarded.into())]);
            }
        }
    }

    #[test]
    fn escaped_text_stays_text(text in r#"([<>&'"\r\n\t\]]|\PC){0,20}"#) {
        prop_assume!(is_xml_text(&text));
        let xml = format!("<a a='{}'>{}</a>", escape_attribute(&text), escape_text(&text));
        let theirs = second_opinion(xml.as_bytes()).unwrap();
        prop_assert_eq!((theirs.attr("a"), theirs.text()), (Some(text.as_str()), text.clone()));
        assert_same(Stanza::parse(xml.as_bytes()).unwrap().root(), &theirs);
    }
}

#[test]
fn what_another_parser_could_choke_on_is_refused() {
    let fault = |inner: &str| Stanza::parse_root(format!("<iq>{inner}</iq>").as_bytes()).err();
    for malformed in [
        "<a></b>",
        "<p:a/>",
        "<a p:b=''/>",
        "<a xmlns:p='u'/><p:a/>",
        "<a b='' b=''/>",
        "<a xmlns:p='u' xmlns:q='&#117;' p:b='' q:b=''/>",
        "<a b=''c=''/>",
        "<a b='<'/>",
        "<a:b:c/>",
        "&nbsp;",
        "&#1;",
        "&#xD800;",
        "&#+65;",
        "&#000000065;",
        "]]>",
        "\u{1}",
        "\u{FFFE}",
    ] {
        assert!(matches!(fault(malformed), Some(Fault::Malformed(_))), "{malformed}");
    }
    let many_attributes = format!("<a{}/>", (0..65).map(|number| format!(" a{number}=''")).collect::<String>());
    let long_value = |length| format!("<a b='{}'/>", "x".repeat(length));
    for past_a_limit in [
        "<a xmlns='u}v'/>",
        "<a xmlns:p=''/>",
        "<\u{2070}/>",
        "<xml:a/>",
        "<a b='\rc'/>",
        &many_attributes,
        &long_value(8001),
    ] {
        assert!(matches!(fault(past_a_limit), Some(Fault::Limit(_))), "{past_a_limit}");
    }
    assert_eq!(fault(&long_value(8000)), None);
}

#[test]
fn only_the_stanza_that_nests_too_deeply_is_skipped() {
    let nested = |depth: usize| format!("<iq id='1'>{}{}</iq>", "<a>".repeat(depth - 1), "</a>".repeat(depth - 1));
    let (frames, _, most) = frames((nested(20_000) + &nested(64)).as_bytes(), 1 << 20, &[1000]);
    let fault = Fault::Limit("elements are nested too deeply");
    assert_eq!(frames, [Frame::Refused { start_tag: "<iq id='1'>".into(), fault }, Frame::Stanza(nested(64).into())]);
    assert!(most < 2000);
}
